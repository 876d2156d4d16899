"""Reads the system calls that change files, and puts them in a command's write log.

The command waits meanwhile, and a build makes thousands of such calls, so each system call here counts.
"""

import ctypes
import errno
import os
import re
import stat
import struct
import time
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
_OPEN_HOW = struct.Struct("3Q")  # openat2's flags, mode and rules for resolving
_BYTECODE = re.compile(rb"(/.*/__pycache__)/[^/]+\.pyc(\.\d+)?")  # a draft has a number after its name
_IN_ROOT = 0x10
_FOLDER_SECONDS = 0.05  # for how long a folder's real path is remembered, as others may change the links to it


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
    **dict.fromkeys(("utime", "utimes"), _Shape("time", (None, 0))),
    "futimesat": _Shape("time", (0, 1)),
    "utimensat": _Shape("time", (0, 1), flags=3),
}
NAMES = (*(name for name in _SHAPES if name != "utimensat"), seccomp.UTIMENSAT_BY_NAME, "openat2")


def proceed(call: Syscall) -> None:
    call.answer(proceed=True)


def logging_to(
    log: WriteLog, then: Handler = proceed, first: Callable[[Syscall, Write], bool] | None = None
) -> Handler:
    """A handler that logs the calls that write, and leaves the answer to `then` unless the log has one.

    `first` may answer a write instead, which is then not logged.
    """
    reader = _Reader()

    def handle(call: Syscall) -> None:
        if call.name == "openat2":
            _as_openat(call)
        if log.recording and call.name in _SHAPES:
            try:
                writes = [] if reader.caches and reader.is_more_bytecode(call) else reader.read(call)
            except PermissionError:  # a process can forbid others to read its memory
                log.complete = False
                writes = []
            except (OSError, OverflowError):  # it has ended, or the kernel will refuse the call too
                writes = []
            for write in writes:
                if first and write.kind != "time" and first(call, write):
                    return None
                if (answer := log.add(write)) is not None:
                    return _discard(call) if answer == DISCARD else call.answer(answer)
                if write.path.endswith(".pyc") and not write.refused:
                    reader.caches.add(os.fsencode(os.path.dirname(write.path)))
        return then(call)

    return handle


def _discard(call: Syscall) -> None:
    with open(os.devnull, "wb") as nowhere:
        call.answer_with(nowhere.fileno(), os.O_CLOEXEC)


def _as_openat(call: Syscall) -> None:
    """Have a call of openat2, whose flags are in a structure, look to every handler like the same call of openat."""
    try:
        flags, _, rules = _OPEN_HOW.unpack(call.memory(2, _OPEN_HOW.size).ljust(_OPEN_HOW.size, b"\0"))
    except PermissionError:  # programs fall back on openat, whose flags the filter itself can read
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS)) from None
    if rules & _IN_ROOT:
        call.real_path = _resolve_in_root(call)
    call.name = "openat"
    call.arguments[2] = flags


def _resolve_in_root(call: Syscall) -> bytes:
    """The real path of a name for which `..` and links stop at the call's folder. Only the kernel can follow those."""
    name = call.given_path(1)
    parent, last = os.path.split(name)
    how = _OPEN_HOW.pack(os.O_PATH | os.O_CLOEXEC, 0, _IN_ROOT)
    root = os.open(_start(call, 0), os.O_PATH)
    try:
        for existing, rest in ((name, b""), (parent or b".", b"/" + last)):
            if (found := ctypes.CDLL(None).syscall(call.number, root, existing, how, ctypes.c_size_t(len(how)))) >= 0:
                try:
                    return os.readlink(b"/proc/self/fd/%d" % found) + rest
                finally:
                    os.close(found)
    finally:
        os.close(root)
    return name.lstrip(b"/")


def _start(call: Syscall, folder_at: int | None) -> str:
    """The link in /proc to the folder that a relative path starts from, or to the file that a descriptor names."""
    folder = AT_FDCWD if folder_at is None else call.integer(folder_at)
    return f"/proc/{call.pid}/cwd" if folder == AT_FDCWD else f"/proc/{call.pid}/fd/{folder}"


class _Reader:
    """Works out what one command's calls would change."""

    def __init__(self) -> None:
        self._folders: dict[str, str] = {}  # the real path of each that was named lately
        self._expiry = 0.0
        self.caches: set[bytes] = set()  # the folders in which the command has been let write bytecode

    def is_more_bytecode(self, call: Syscall) -> bool:
        """Whether Python is adding to one of its `caches`. That is most of a test run's writes, and needs no log."""
        kind, target, source, flags_at, _ = _SHAPES[call.name]
        creates = kind == "open" and flags_at is not None and call.arguments[flags_at] & _EXCLUSIVE == _EXCLUSIVE
        if not creates and kind != "move":
            return False
        for _, path_at in filter(None, (target, source)):
            if not (named := _BYTECODE.fullmatch(call.given_path(path_at or 0))) or named[1] not in self.caches:
                return False
        return True

    def _forget_folders(self) -> None:
        self._folders.clear()
        self.caches.clear()

    def read(self, call: Syscall) -> list[Write]:
        """Nothing if the call is bound to fail, and two paths if it swaps them."""
        kind, target, source, flags_at, mode_at = _SHAPES[call.name]
        flags = 0 if flags_at is None else call.arguments[flags_at]
        if kind == "open":
            if flags_at is not None and not flags & seccomp.WRITING_FLAGS:
                return []  # passed up only in case it is of a secret file
            exclusive = flags & _EXCLUSIVE == _EXCLUSIVE
            follow = not exclusive and not flags & os.O_NOFOLLOW
        elif target[1] is None and os.lstat(_start(call, target[0])).st_mode & stat.S_IWUSR:
            return []  # the descriptor is open for writing, which was logged
        else:
            exclusive = kind == "make"
            follow = kind in ("alter", "time") and not flags & AT_SYMLINK_NOFOLLOW
        path, found = self._resolve(call, target, follow)
        if not path or (exclusive if found else kind in ("remove", "alter", "time")):
            return []
        write = Write(kind, path, found, call.pid)
        if found and not stat.S_ISREG(found.st_mode):
            if kind == "open":
                return []  # a pipe, a device, or the folder of a file with no name
            if kind == "remove":
                self._forget_folders()
        if mode_at is not None:
            write.mode = stat.S_IMODE(call.arguments[mode_at] & 0xFFFF)
        if source:
            write.source, write.source_found = self._resolve(call, source, False)
        if kind == "move":
            if not (write.source and write.source_found):
                return []
            if not all(stat.S_ISREG(status.st_mode) for status in (found, write.source_found) if status):
                self._forget_folders()
            if flags & _EXCHANGE:
                return [write, Write(kind, write.source, write.source_found, call.pid, path, found)]
        return [write]

    def _resolve(self, call: Syscall, place: _Place, follow: bool) -> _Found:
        """A path with no link in it, and what is there. The path is empty for devices, pipes and the like."""
        folder_at, path_at = place
        name = "" if path_at is None else os.fsdecode(call.given_path(path_at))
        name = name or os.readlink(_start(call, folder_at))
        for _ in range(_MAX_LINKS):
            if name.startswith(_NOT_FILES):
                if not name.startswith(("/proc/self/fd/", "/dev/fd/")):
                    break
                number, slash, rest = name.partition("/fd/")[2].partition("/")
                name = os.readlink(f"/proc/{call.pid}/fd/{number}") + slash + rest
                if not name.startswith("/") or name.startswith(_NOT_FILES):
                    break
            path, found = self._look(f"/proc/{call.pid}/root" if name[0] == "/" else _start(call, folder_at), name)
            if path.startswith(_NOT_FILES):
                break
            if not (follow and found and stat.S_ISLNK(found.st_mode)):
                return path, found
            name = os.path.join(os.path.dirname(path), os.readlink(f"/proc/{call.pid}/root{path}"))
        return "", None

    def _look(self, start: str, name: str) -> _Found:
        """`start` is a link in /proc, so the kernel resolves the rest among the command's own mounts."""
        parent, slash, last = name.rstrip("/").rpartition("/")
        if last in (".", ".."):
            parent, slash, last = name, "/", "."
        folder = parent if name[0] == "/" else f"{os.readlink(start).rstrip('/')}{slash}{parent}"
        if parent:
            if (now := time.monotonic()) > self._expiry:
                self._expiry = now + _FOLDER_SECONDS
                self._folders.clear()
            if folder not in self._folders:
                try:
                    self._folders[folder] = _real_path(f"{start}/{parent}").rstrip("/")
                except OSError:  # the call will fail, perhaps because the sandbox hides the folder
                    return os.path.normpath(f"{folder}/{last}"), None
            folder = self._folders[folder]
        path = folder or "/" if last == "." else f"{folder}/{last}"
        try:
            return path, os.lstat(f"{start}/{parent}/{last}")
        except OSError:
            return path, None


def _real_path(folder: str) -> str:
    descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    try:
        return os.readlink(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)
