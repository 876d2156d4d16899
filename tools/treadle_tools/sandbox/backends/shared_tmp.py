"""Lets commands use /tmp/NAME where no private folder can be mounted over /tmp.

Landlock keeps the real /tmp closed, but its rules follow a file that is moved. So each command starts with rules for
the session's own temporary files and for some blank ones. When it creates /tmp/NAME, Treadle moves a blank there.
Whenever no command runs, all of them go back to the session's folder, where the file tools look for them.
"""

import errno
import fcntl
import os
import re
import signal
import stat
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from treadle_tools.disk.safe_path import open_parent
from treadle_tools.sandbox.backends.listener import AT_FDCWD, Syscall
from treadle_tools.sandbox.launcher import kernel
from treadle_tools.sandbox.launcher.confine import PathRule
from treadle_tools.sandbox.policy import TMP, Policy
from treadle_tools.sandbox.writes import Write, WriteLog

BLANKS = {stat.S_IFREG: 48, stat.S_IFDIR: 16, stat.S_IFIFO: 2}  # how many of each one command can add
_MAX_LENT = 400  # each holds a descriptor
_PREFIX = f"{TMP}/"
_NO_REPLACE = 1
_REMOVE_FOLDER = 0x200
# The calls that create something, with the position of the mode.
_CREATING = {"open": 2, "openat": 3, "creat": 1, "mkdir": 1, "mkdirat": 2, "mknod": 1, "mknodat": 2}


class SharedTmp:
    """A session's entries in the real /tmp. Each command's listener calls it from a thread of its own."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.lent: dict[str, Path] = {}  # the names in /tmp, and the folder that each goes back to
        self._held: dict[str, int] = {}  # each of those, open, so that no other file can get its inode number
        self.in_tmpdir: set[str] = set()  # names that commands made in $TMPDIR itself, which stay there
        self.blanks: dict[tuple[bool, int], list[str]] = defaultdict(list)  # by write access and kind
        self.running = 0
        self.created = 0  # a spare sandbox that was set up meanwhile may have missed that blank

    def holds(self, path: Path | str) -> bool:
        with self.lock:
            return self.home_of(_top(str(path))) is not None

    def home_of(self, name: str) -> Path | None:
        """None unless /tmp/NAME is still the file that was lent. Another program may have removed or replaced it."""
        if name in self.lent:
            with suppress(OSError):
                if os.path.samestat(os.lstat(TMP / name), os.fstat(self._held[name])):
                    return self.lent[name]
            self.forget(name)
        return None

    def rules(self, policy: Policy) -> Iterator[PathRule]:
        if not _is_usable(policy):
            return
        with self.lock:
            if not self.blanks:
                os.makedirs(policy.scratch / "blanks", exist_ok=True)
            for kind, count in BLANKS.items():
                blanks = self.blanks[policy.writes, kind]
                while len(blanks) < count:
                    blanks.append(_new_blank(policy.scratch / "blanks", kind))
                yield from ((path, "write", 0) for path in blanks)
            for name, inode in self.entries(policy):
                # It may move either way while the launcher looks for it.
                home = str(policy.scratch / "tmp" / name)
                yield from (
                    (path, "write" if policy.writes else "read", inode) for path in (home, _PREFIX + name, home)
                )

    def entries(self, policy: Policy) -> list[tuple[str, int]]:
        """The session's files that commands find in /tmp, with their inodes."""
        home = policy.scratch / "tmp"
        found = []
        for name in sorted(filter(_may_lend, set(os.listdir(home)) - self.in_tmpdir))[:_MAX_LENT]:
            with suppress(OSError):
                status = os.lstat(TMP / name if self.home_of(name) == home else home / name)
                if stat.S_IFMT(status.st_mode) in BLANKS:
                    found.append((name, status.st_ino))
        return found

    def lend(self, source: Path | str, name: str, home: Path, flags: int = _NO_REPLACE) -> None:
        """Move it to /tmp, unless another program has that name. A link keeps $TMPDIR/NAME working."""
        held = os.open(source, os.O_PATH | os.O_NOFOLLOW)
        try:
            _rename(source, TMP / name, flags)
        except OSError:
            os.close(held)
            raise
        if name in self.lent:
            self.forget(name)
        self.lent[name], self._held[name] = home, held
        with suppress(OSError):
            os.symlink(TMP / name, home / name)

    def forget(self, name: str) -> Path:
        home = self.lent.pop(name)
        os.close(self._held.pop(name))
        with suppress(OSError):
            if os.readlink(home / name) == _PREFIX + name:
                os.unlink(home / name)
        return home

    def take_back(self, name: str) -> None:
        if not self.home_of(name):
            return
        home = self.forget(name)
        try:
            _rename(TMP / name, home / name)
        except OSError:  # a command has put something else there, so this is left to be deleted with the blanks
            with suppress(OSError):
                _rename(TMP / name, home.parent / "blanks" / os.urandom(8).hex())

    def close(self) -> None:
        with self.lock:
            self.blanks.clear()
            for name in list(self.lent):
                self.take_back(name)


class CommandTmp:
    """One command's use of /tmp. It makes the calls that need a right over /tmp itself, which the command lacks."""

    def __init__(self, shared: SharedTmp, log: WriteLog, tmpdir: Path) -> None:
        self.rules = list(shared.rules(log.policy))
        self._shared = shared
        self._log = log
        self._policy = log.policy
        self._tmpdir = tmpdir
        self._own_prefix = f"{tmpdir}/"
        self._blanks = {path for path, _, inode in self.rules if not inode}
        self._taken: dict[int, str] = {}  # where each blank that it has used came from, by inode
        self._began = False

    def begin(self, command: str) -> None:
        shared, home = self._shared, self._policy.scratch / "tmp"
        with shared.lock:
            self._began = True
            shared.running += 1
            for name, _ in shared.entries(self._policy) if self.rules else ():
                # A command that names it in $TMPDIR should find the file there, and not a link to it.
                if name not in shared.lent and not re.search(rf"TMPDIR\W*/{re.escape(name)}", command):
                    with suppress(OSError):
                        shared.lend(home / name, name, home)

    def end(self) -> None:
        shared = self._shared
        with shared.lock:
            shared.running -= self._began
            self._log.in_tmp = set(shared.lent)
            for name, home in list(shared.lent.items()):
                if not shared.running or (home == self._tmpdir and not self._policy.writes):
                    shared.take_back(name)

    def can_write(self, path: str) -> bool:
        with self._shared.lock:
            return self._shared.home_of(_top(path)) == self._tmpdir

    def answer(self, call: Syscall, write: Write) -> bool:
        """Answer a write if it concerns this session's part of /tmp. Returns whether it did."""
        if write.path.startswith(self._own_prefix) and not write.found and self._policy.writes:
            self._shared.in_tmpdir.add(write.path.removeprefix(self._own_prefix).partition("/")[0])
        if not self.rules or not (_top(write.path) or _top(write.source or "")):
            return False
        with self._shared.lock:
            name = _top(write.path)
            at_top = write.path == _PREFIX + name
            is_new = at_top and _may_lend(name) and not os.path.lexists(write.path)
            reaches = is_new or self.can_write(write.path)
            if write.source and reaches != self.can_write(write.source):
                call.answer(errno.EXDEV)  # as if /tmp were another disk, so `mv` copies
            elif write.kind == "move" and write.source and reaches:
                self._move(call, write.source, write.path)
            elif is_new and call.name in _CREATING:
                return self._create(call, name)
            elif not reaches or is_new:
                return False
            elif at_top and write.kind == "remove":
                is_folder = call.name == "rmdir" or (call.name == "unlinkat" and call.integer(2) & _REMOVE_FOLDER)
                if not self._reuse(write.path, stat.S_IFDIR if is_folder else stat.S_IFREG):
                    (os.rmdir if is_folder else os.unlink)(write.path)
                self._shared.forget(name)
                call.answer()
            else:
                call.answer(proceed=True)
        return True

    def _create(self, call: Syscall, name: str) -> bool:
        at = _CREATING[call.name]
        mode = call.integer(at)
        flags = call.integer(at - 1) if call.name.startswith("open") else os.O_WRONLY | os.O_CREAT
        kind = stat.S_IFDIR if call.name.startswith("mkdir") else stat.S_IFREG
        if call.name.startswith("mknod"):
            kind = stat.S_IFMT(mode) or kind
        blanks = self._shared.blanks[self._policy.writes, kind]
        if not flags & os.O_CREAT or not (blank := next((path for path in blanks if path in self._blanks), "")):
            return False
        blanks.remove(blank)
        self._shared.created += 1
        self._taken[os.stat(blank).st_ino] = blank
        with ExitStack() as stack:
            if opens := call.name.startswith(("open", "creat")):
                stack.callback(os.close, file := os.open(blank, flags & ~(os.O_CREAT | os.O_EXCL)))
            os.utime(blank)
            os.chmod(blank, mode & 0o777 & ~int(call.status("Umask"), 8))
            self._shared.lend(blank, name, self._tmpdir)
            self._shared.in_tmpdir.discard(name)
            call.answer_with(file, flags) if opens else call.answer()
        return True

    def _reuse(self, path: str, kind: int) -> bool:
        """Make a blank again of what is being deleted. SQLite, for one, makes a new journal for each transaction."""
        with suppress(OSError, KeyError):
            status = os.lstat(path)
            blank = self._taken[status.st_ino]
            if stat.S_IFMT(status.st_mode) == kind and _is_unused(path, status):
                _rename(path, Path(blank), _NO_REPLACE)
                os.chmod(blank, 0o700)
                if kind == stat.S_IFREG:
                    os.truncate(blank, 0)
                self._shared.blanks[self._policy.writes, kind].append(blank)
                return True
        return False

    def _move(self, call: Syscall, source: str, target: str) -> None:
        old, new = source.removeprefix(_PREFIX), target.removeprefix(_PREFIX)
        if "/" in old:  # it has no rule of its own, so it can't leave the folders that do
            return call.answer(proceed=True) if "/" in new else call.answer(errno.EXDEV)
        flags = call.integer(4) if call.name == "renameat2" else 0
        if flags & ~_NO_REPLACE:
            return call.answer(errno.EINVAL)
        if "/" not in new:
            self._shared.lend(source, new, self._tmpdir, flags if self.can_write(target) else _NO_REPLACE)
            self._shared.in_tmpdir.discard(new)
        else:
            with open_parent(TMP, new) as (folder, name):
                kernel.call("renameat2", AT_FDCWD, os.fsencode(source), folder, os.fsencode(name), flags)
        self._shared.home_of(old)  # which forgets the name, now that its file has gone
        return call.answer()


def _new_blank(folder: Path, kind: int) -> str:
    path = f"{folder}/{os.urandom(8).hex()}"
    if kind == stat.S_IFDIR:
        os.mkdir(path, 0o700)
    else:
        os.mknod(path, kind | 0o600)
    return path


def _is_unused(path: str, status: os.stat_result) -> bool:
    """Whether a folder is empty, or a file has no other name. Raises OSError if a program has the file open."""
    if stat.S_ISDIR(status.st_mode):
        return not os.listdir(path)
    with open(path, "rb") as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the lease's usual signal would end Treadle
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    return status.st_nlink == 1


def _rename(source: Path | str, target: Path, flags: int = 0) -> None:
    mode = os.lstat(source).st_mode
    if is_locked := stat.S_ISDIR(mode) and not mode & stat.S_IWUSR:  # a folder must be writable to change parents
        os.chmod(source, mode | stat.S_IWUSR)
    kernel.call("renameat2", AT_FDCWD, os.fsencode(source), AT_FDCWD, os.fsencode(target), flags)
    if is_locked:
        os.chmod(target, mode)


def _is_usable(policy: Policy) -> bool:
    return policy.rules.get(TMP) == "hidden" and os.stat(TMP).st_dev == os.stat(policy.scratch).st_dev


def _may_lend(name: str) -> bool:
    """Not a dot-file, such as /tmp/.git, which the user's own programs might obey."""
    return not name.startswith(".")


def _top(path: str) -> str:
    """The entry of /tmp that holds this path, if one does."""
    return path[len(_PREFIX) :].partition("/")[0] if path.startswith(_PREFIX) else ""
