"""Reads the system calls that change files, and puts them in a command's write log."""

import os
import stat
from collections.abc import Callable
from typing import NamedTuple

from treadle_tools.sandbox.backends import seccomp
from treadle_tools.sandbox.backends.listener import AT_FDCWD, AT_SYMLINK_NOFOLLOW, Handler, Syscall
from treadle_tools.sandbox.writes import DISCARD, Write, WriteKind, WriteLog

_Place = tuple[int | None, int | None]  # the positions of a folder or descriptor, and of a path
_Found = tuple[str, os.stat_result | None]
_NOT_FILES = ("/dev/", "/proc/")
_MAX_LINKS = 40
_EXCHANGE = 2
_EXCLUSIVE = os.O_CREAT | os.O_EXCL


class _Shape(NamedTuple):
    """Where a call has its arguments."""

    kind: WriteKind
    target: _Place
    source: _Place | None = None
    flags: int | None = None
    mode: int | None = None


_SHAPES = {
    "open": _Shape("open", (None, 0), flags=1),
    "openat": _Shape("open", (0, 1), flags=2),
    "creat": _Shape("open", (None, 0)),
    **dict.fromkeys(("mkdir", "mknod"), _Shape("make", (None, 0))),
    **dict.fromkeys(("mkdirat", "mknodat"), _Shape("make", (0, 1))),
    "symlink": _Shape("make", (None, 1)),
    "symlinkat": _Shape("make", (1, 2)),
    "link": _Shape("make", (None, 1), (None, 0)),
    "linkat": _Shape("make", (2, 3), (0, 1)),
    **dict.fromkeys(("unlink", "rmdir"), _Shape("remove", (None, 0))),
    "unlinkat": _Shape("remove", (0, 1)),
    "rename": _Shape("move", (None, 1), (None, 0)),
    "renameat": _Shape("move", (2, 3), (0, 1)),
    "renameat2": _Shape("move", (2, 3), (0, 1), flags=4),
    "truncate": _Shape("alter", (None, 0)),
    "chmod": _Shape("alter", (None, 0), mode=1),
    "fchmod": _Shape("alter", (0, None), mode=1),
    "fchmodat": _Shape("alter", (0, 1), mode=2),
    "fchmodat2": _Shape("alter", (0, 1), flags=3, mode=2),
}
NAMES = tuple(_SHAPES)


def proceed(call: Syscall) -> None:
    call.answer(proceed=True)


def logging_to(
    log: WriteLog, then: Handler = proceed, first: Callable[[Syscall, Write], bool] | None = None
) -> Handler:
    """A handler that logs the calls that write, and leaves the answer to `then` unless the log has one.

    `first` may answer a write instead, which is then not logged.
    """

    def handle(call: Syscall) -> None:
        if log.recording and call.name in _SHAPES:
            try:
                writes = _read(call)
            except PermissionError:  # a process can forbid others to read its memory
                log.complete = False
                writes = []
            except (OSError, OverflowError):  # it has ended, or the kernel will refuse the call too
                writes = []
            for write in writes:
                if first and first(call, write):
                    return None
                if (answer := log.add(write)) is not None:
                    return _discard(call) if answer == DISCARD else call.answer(answer)
        return then(call)

    return handle


def _discard(call: Syscall) -> None:
    with open(os.devnull, "wb") as nowhere:
        call.answer_with(nowhere.fileno(), os.O_CLOEXEC)


def _read(call: Syscall) -> list[Write]:
    """What the call would change: nothing if it is bound to fail, and two paths if it swaps them."""
    kind, target, source, flags_at, mode_at = _SHAPES[call.name]
    flags = 0 if flags_at is None else call.arguments[flags_at]
    if kind == "open" and flags_at is not None and not flags & seccomp.WRITING_FLAGS:
        return []  # passed up only in case it is of a secret file
    exclusive = kind == "make" or (kind == "open" and flags & _EXCLUSIVE == _EXCLUSIVE)
    no_follow = os.O_NOFOLLOW if kind == "open" else AT_SYMLINK_NOFOLLOW
    path, found = _resolve(call, target, follow=kind in ("open", "alter") and not exclusive and not flags & no_follow)
    if not path or (exclusive if found else kind in ("remove", "alter")):
        return []
    if kind == "open" and found and not stat.S_ISREG(found.st_mode):
        return []  # a pipe, a device, or the folder of a file with no name
    write = Write(kind, path, found, call.pid)
    if mode_at is not None:
        write.mode = stat.S_IMODE(call.arguments[mode_at] & 0xFFFF)
    if source:
        write.source, write.source_found = _resolve(call, source, follow=False)
    if kind == "move" and not (write.source and write.source_found):
        return []
    if kind == "move" and flags & _EXCHANGE and write.source:
        return [write, Write(kind, write.source, write.source_found, call.pid, path, found)]
    return [write]


def _resolve(call: Syscall, place: _Place, *, follow: bool) -> _Found:
    """A path with no link in it, and what is there. The path is empty for devices, pipes and the like."""
    folder_at, path_at = place
    process = f"/proc/{call.pid}"
    folder = AT_FDCWD if folder_at is None else call.integer(folder_at)
    start = f"{process}/cwd" if folder == AT_FDCWD else f"{process}/fd/{folder}"
    name = "" if path_at is None else os.fsdecode(call.memory(path_at, 4096).partition(b"\0")[0])
    name = name or os.readlink(start)
    for _ in range(_MAX_LINKS):
        if name.startswith(("/proc/self/fd/", "/dev/fd/")):
            number, slash, rest = name.partition("/fd/")[2].partition("/")
            name = os.readlink(f"{process}/fd/{number}") + slash + rest
            if not name.startswith("/"):
                break
        if name.startswith(_NOT_FILES):
            break
        path, found = _look(f"{process}/root" if name.startswith("/") else start, name)
        if path.startswith(_NOT_FILES):
            break
        if not (follow and found and stat.S_ISLNK(found.st_mode)):
            return path, found
        name = os.path.join(os.path.dirname(path), os.readlink(f"{process}/root{path}"))
    return "", None


def _look(start: str, name: str) -> _Found:
    """`start` is a link in /proc, so the kernel resolves the rest among the command's own mounts."""
    parent, _, last = name.rstrip("/").rpartition("/")
    if last in (".", ".."):
        parent, last = name, "."
    elif name == last:  # the link itself names the folder
        return f"{os.readlink(start).rstrip('/')}/{name}", _status(f"{start}/{name}")
    try:
        folder = os.open(f"{start}/{parent}", os.O_PATH | os.O_DIRECTORY)
    except OSError:  # the call will fail, perhaps because the sandbox hides the folder
        return os.path.normpath(os.path.join(os.readlink(start), name)), None
    try:
        above = os.readlink(f"/proc/self/fd/{folder}")
        return above if last == "." else f"{above.rstrip('/')}/{last}", _status(last, folder)
    finally:
        os.close(folder)


def _status(name: str, folder: int | None = None) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=folder)
    except OSError:
        return None
