"""Answers the system calls that Landlock can't judge, for a command that has no namespaces.

Treadle makes each TCP socket itself, tied to the loopback device, so that none can reach another machine. It then
makes each connection itself, and only to a server that a command started or that the user granted.
"""

import errno
import ipaddress
import os
import re
import socket
import threading
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from treadle_tools.disk.safe_path import FOLDER
from treadle_tools.sandbox.backends import seccomp
from treadle_tools.sandbox.backends.listener import AT_FDCWD, AT_SYMLINK_NOFOLLOW, Syscall, attempt
from treadle_tools.sandbox.backends.shared_tmp import CommandTmp
from treadle_tools.sandbox.backends.write_calls import proceed
from treadle_tools.sandbox.launcher import kernel
from treadle_tools.sandbox.network.servers import listeners
from treadle_tools.sandbox.policy import TMP, Policy

# The calls that change a file's attributes, and the positions of their folder or descriptor, path and flags.
METADATA: dict[str, tuple[int | None, int | None, int | None]] = {
    **dict.fromkeys(("chmod", "chown", "lchown", "utime", "utimes"), (None, 0, None)),
    **dict.fromkeys(("setxattr", "lsetxattr", "removexattr", "lremovexattr"), (None, 0, None)),
    **dict.fromkeys(("fchmod", "fchown", "fsetxattr", "fremovexattr"), (0, None, None)),
    **dict.fromkeys(("fchmodat", "futimesat"), (0, 1, None)),
    **dict.fromkeys(("setxattrat", "removexattrat"), (0, 1, 2)),
    **dict.fromkeys(("fchmodat2", "utimensat"), (0, 1, 3)),
    "fchownat": (0, 1, 4),
}
# Checking them all would slow every install, so a command that may write is checked on those that do harm.
OWNERSHIP = ("chmod", "chown", "lchown", "fchmodat", "fchmodat2", "fchownat")

_PROTOCOLS: dict[int, int] = {socket.SOCK_STREAM: socket.IPPROTO_TCP, socket.SOCK_DGRAM: socket.IPPROTO_UDP}


class Broker:
    """Answers the system calls that seccomp passes up for one command."""

    def __init__(
        self, policy: Policy, tmpdir: Path, in_tmp: CommandTmp, listening: set[int], admitted: set[int]
    ) -> None:
        """`listening` gathers the inodes of the sockets that commands listen on. `admitted` holds granted ports."""
        self._policy = policy
        self._tmpdir = tmpdir
        self._in_tmp = in_tmp
        self._listening = listening
        self._admitted = admitted
        self._handlers = {
            "socket": self._socket,
            "listen": self._listen,
            "connect": self._connect,
            **dict.fromkeys(seccomp.OPENS, self._open),
            **dict.fromkeys(watched(policy), self._metadata),
        }

    def handle(self, call: Syscall) -> None:
        self._handlers.get(call.name, proceed)(call)

    def _socket(self, call: Syscall) -> None:
        family, kind, protocol = map(call.integer, range(3))
        usual = _PROTOCOLS.get(kind & 0xF)
        if family not in (socket.AF_INET, socket.AF_INET6) or not usual or protocol not in (0, usual):
            raise _error(errno.EACCES)
        with socket.socket(family, kind & 0xF) as made:
            if usual == socket.IPPROTO_UDP:
                # Each datagram names its own address, so none may be sent. This holds, though it reports an error.
                with suppress(OSError):
                    made.shutdown(socket.SHUT_WR)
            made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")  # which takes a privilege to undo
            made.setblocking(not kind & socket.SOCK_NONBLOCK)
            call.answer_with(made.fileno(), kind)

    def _listen(self, call: Syscall) -> None:
        with suppress(OSError):
            self._listening.add(os.stat(f"/proc/{call.pid}/fd/{call.integer(0)}").st_ino)
        call.answer(proceed=True)

    def _connect(self, call: Syscall) -> None:
        address = call.memory(1, min(max(call.integer(2), 0), 128))
        with ExitStack() as stack:
            family = int.from_bytes(address[:2], "little")
            if family in (socket.AF_INET, socket.AF_INET6):
                self._check_tcp(
                    address[4:8] if family == socket.AF_INET else address[8:24], int.from_bytes(address[2:4])
                )
            elif family == socket.AF_UNIX and address[2:3] == b"\0":
                self._check_abstract(address[2:])
            elif family == socket.AF_UNIX:
                target = os.open(call.path(address[2:]), os.O_PATH)
                stack.callback(os.close, target)
                self._check_writable(os.readlink(f"/proc/self/fd/{target}"), errno.EACCES)
                address = address[:2] + f"/proc/self/fd/{target}\0".encode()
            try:
                theirs = call.borrow(0)
            except PermissionError:  # as in Docker. Its own call rereads the address, which a thread could swap.
                return call.answer(proceed=True)
            stack.callback(os.close, theirs)
            call.listener = os.dup(call.listener)
            stack.callback(os.close, call.listener)
            held = stack.pop_all()

        def connect(call: Syscall) -> None:
            kernel.call("connect", theirs, address, len(address))
            call.answer()

        def finish() -> None:
            with held:
                attempt(connect, call)

        return threading.Thread(target=finish, daemon=True).start() if os.get_blocking(theirs) else finish()

    def _check_tcp(self, packed: bytes, port: int) -> None:
        host = ipaddress.ip_address(packed)
        host = getattr(host, "ipv4_mapped", None) or host
        if not (host.is_loopback or host.is_unspecified):
            raise _error(errno.ENETUNREACH)
        if port not in self._admitted:
            servers = {inode for listened, inode in listeners() if listened == port}
            if not servers or not servers <= self._listening:
                raise _error(errno.ECONNREFUSED)

    def _check_abstract(self, name: bytes) -> None:
        with open("/proc/net/unix", "rb") as table:
            rows = [row.rstrip(b"\n").split(None, 7) for row in table]
        servers = {int(row[6]) for row in rows if row[7:] == [name.replace(b"\0", b"@")] and row[3] == b"00010000"}
        if not servers or not servers <= self._listening:
            raise _error(errno.ECONNREFUSED)

    def _open(self, call: Syscall) -> None:
        """Open what a Landlock rule can't allow without allowing more."""
        at = seccomp.OPENS[call.name]
        flags = call.integer(at)
        with suppress(OSError, OverflowError):  # the kernel will judge the call
            name = call.memory(at - 1, 4096).partition(b"\0")[0]
            if flags & os.O_DIRECTORY and not flags & seccomp.WRITING_FLAGS:
                status = os.stat(call.path(name, call.integer(0) if call.name == "openat" else AT_FDCWD))
                if folder := self._partly_closed.get((status.st_dev, status.st_ino)):
                    return _answer_with_open(call, folder, FOLDER, flags)
            elif (terminal := re.fullmatch(rb"/dev/pts/(\d+)", name)) and _made_terminal(call, terminal[1]):
                return _answer_with_open(call, name, flags & (os.O_ACCMODE | os.O_NONBLOCK) | os.O_NOCTTY, flags)
        return proceed(call)

    @cached_property
    def _partly_closed(self) -> dict[tuple[int, int], Path]:
        """The folders, such as / and /tmp, that a command may list though it may not list all beneath them."""
        policy = self._policy
        above = {parent for path, level in policy.rules.items() if level == "hidden" for parent in path.parents}
        folders = [TMP, *(path for path in above if policy.level(path) in ("read", "write") and path.is_dir())]
        return {(status.st_dev, status.st_ino): path for path in folders for status in [path.stat()]}

    def _metadata(self, call: Syscall) -> None:
        """This stops accidents, such as a stray `chmod -R`. A thread that swapped the path meanwhile would get by."""
        name = call.name
        folder_at, path_at, flags_at = METADATA[name]
        given = call.memory(path_at, 4096) if path_at is not None and call.arguments[path_at] else b""
        path = call.path(given, AT_FDCWD if folder_at is None else call.integer(folder_at))
        on_link = name.startswith("l") or (flags_at is not None and call.integer(flags_at) & AT_SYMLINK_NOFOLLOW)
        if given[:1].strip(b"\0") and os.path.islink(path) and (on_link or path.startswith(f"/proc/{call.pid}/fd/")):
            # The C library changes a link's own mode through /proc, which leads to the link and no further.
            path = os.path.realpath(os.path.dirname(path)) if on_link else os.readlink(path)
        else:
            path = os.path.realpath(path)
        if os.path.lexists(path) and not path.startswith("/dev/shm/"):
            self._check_writable(path, errno.EPERM)
        call.answer(proceed=True)

    def _check_writable(self, path: str, error: int) -> None:
        is_temporary = Path(path).is_relative_to(self._tmpdir) or self._in_tmp.can_write(path)
        if not is_temporary and self._policy.level(Path(path)) != "write":
            raise _error(error)


def _made_terminal(call: Syscall, number: bytes) -> bool:
    """Whether the caller holds the master of this pseudo-terminal."""
    for details in Path(f"/proc/{call.pid}/fdinfo").iterdir():
        with suppress(OSError):
            if b"\ntty-index:\t%b\n" % number in details.read_bytes():
                return True
    return False


def _answer_with_open(call: Syscall, path: Path | bytes, flags: int, asked: int) -> None:
    descriptor = os.open(path, flags)
    try:
        call.answer_with(descriptor, asked)
    finally:
        os.close(descriptor)


def watched(policy: Policy) -> tuple[str, ...]:
    """The calls on a file's attributes that the broker checks."""
    return OWNERSHIP if policy.writes else tuple(METADATA)


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))
