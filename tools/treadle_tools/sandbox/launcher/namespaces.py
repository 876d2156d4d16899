"""Makes the namespaces and mounts that bubblewrap would, without the cost of starting it."""

import _socket
import fcntl
import os
import stat

from treadle_tools.sandbox.launcher.kernel import call, is_administrator, words

_MOUNT, _IPC, _USER, _PID, _NET, _SIGCHLD = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000, 17
_REMOUNT = 32
_HERE, _RECURSIVE, _EMPTY_PATH = -100, 0x8000, 0x1000
_READ_ONLY, _NO_SUID_OR_DEVICES, _PRIVATE_TREE, _FOLLOWING_TREE = 1, 6, 0x44000, 0x84000


def enter_session(*, loopback: bool) -> None:
    if not is_administrator():
        user, group = os.geteuid(), os.getegid()
        call("unshare", _USER)
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            with open(f"/proc/self/{name}", "wb", buffering=0) as file:
                file.write(text.encode())
    call("unshare", _MOUNT)
    call("mount", 0, b"/", 0, _FOLLOWING_TREE)
    if loopback:
        _new_loopback()


def overlay(lower: bytes, upper: bytes, work: bytes, place: bytes, *between: bytes) -> int:
    """Mount an overlay for the whole session, and return its folder, open."""
    # As descriptors, since a comma or a colon in a name would be taken for a separator.
    layers = [os.open(path, os.O_PATH | os.O_DIRECTORY) for path in (upper, work, *between, lower)]
    try:
        top, scratch, *lowers = (f"/proc/self/fd/{layer}" for layer in layers)
        options = f"lowerdir={':'.join(lowers)},upperdir={top},workdir={scratch},userxattr"
        _mount("overlay", os.fsdecode(place), _NO_SUID_OR_DEVICES, options)
    finally:
        for layer in layers:
            os.close(layer)
    os.chmod(work + b"/work", 0o700)  # the kernel makes it with no rights at all, which stops `rm -r`
    return os.open(place, os.O_RDONLY | os.O_DIRECTORY)


def refresh(place: bytes) -> None:
    """Mounting it again empties its cache of names."""
    call("mount", 0, place, 0, _REMOUNT | _NO_SUID_OR_DEVICES)


def fork() -> int:
    """Like `os.fork`, but the child is the first process of new namespaces. Safe only as there is one thread."""
    return call("clone", _MOUNT | _IPC | _PID | _SIGCHLD)


def furnish(mounts: list[tuple[str, ...]], *, network: bool) -> None:
    if not network:
        _new_loopback()
    call("mount", 0, b"/", 0, _PRIVATE_TREE)
    # Sources are taken first, while all is still in sight and writable.
    sources = [_copy(paths[0]) if operation.endswith("bind") else -1 for operation, *paths in mounts[1:]]
    _seal(_HERE, "/", _RECURSIVE)
    for source, (operation, *paths) in zip(sources, mounts[1:], strict=True):
        place = paths[-1]
        if operation == "symlink":
            os.makedirs(os.path.dirname(place), exist_ok=True)
            os.symlink(paths[0], place)
        elif operation == "remount-ro":
            _seal(_HERE, place, 0)
        elif operation == "no-devices":
            _seal(_HERE, place, _RECURSIVE, _NO_SUID_OR_DEVICES)
        elif operation == "proc":
            _mount("proc", place, _NO_SUID_OR_DEVICES, "")
        elif operation == "dev":  # the host's other devices stay in sight, and Landlock closes them
            _mount("tmpfs", "/dev/shm", _NO_SUID_OR_DEVICES, "")
            _mount("devpts", "/dev/pts", 0, "newinstance,ptmxmode=666,mode=620")
            _attach(_copy("/dev/pts/ptmx"), os.path.realpath("/dev/ptmx"))
        elif operation == "tmpfs":
            os.makedirs(place, exist_ok=True)
            _mount("tmpfs", place, _NO_SUID_OR_DEVICES, "mode=755")
        else:
            attributes = _READ_ONLY if operation == "ro-bind" else 0
            if place != "/" and not f"{place}/".startswith("/dev/"):  # a project may hold a whole system's /dev
                attributes |= _NO_SUID_OR_DEVICES
            _seal(source, "", _RECURSIVE | _EMPTY_PATH, attributes)
            _attach(source, place)


def _new_loopback() -> None:
    call("unshare", _NET)
    handle = _socket.socket()
    fcntl.ioctl(handle, 0x8914, b"lo".ljust(16, b"\0") + words(1, 0, 0))  # SIOCSIFFLAGS: up
    handle.close()


def _mount(kind: str, place: str, flags: int, options: str) -> None:
    call("mount", kind.encode(), os.fsencode(place), kind.encode(), flags, options.encode())


def _copy(path: str) -> int:
    return call("open_tree", _HERE, os.fsencode(path), 1 | os.O_CLOEXEC | _RECURSIVE)


def _seal(start: int, path: str, flags: int, attributes: int = _READ_ONLY) -> None:
    call("mount_setattr", start, os.fsencode(path), flags, words(attributes, 0, 0, 0), 32)


def _attach(source: int, place: str) -> None:
    if not os.path.lexists(place):
        folder = stat.S_ISDIR(os.fstat(source).st_mode)
        os.makedirs(place if folder else os.path.dirname(place), exist_ok=True)
        if not folder:
            os.mknod(place)
    call("move_mount", source, b"", _HERE, os.fsencode(place), 4)
    if place == "/":  # a mount there takes effect only for a process that moves into it
        os.fchdir(source)
        os.chroot(".")
    os.close(source)
