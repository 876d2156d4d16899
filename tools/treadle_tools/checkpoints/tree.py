"""The workspace's folders as last seen, in memory: which of them changed, and the few paths that need guarding."""

import errno
import os
import stat
import sys
import threading
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from treadle_tools.checkpoints.git_dirs import GIT_DIR_PARTS, git_dir_around, is_git_dir, outer_git_dirs
from treadle_tools.checkpoints.keys import ROOT, join, key_of, lineage, parents_first, split, within
from treadle_tools.checkpoints.rebuildable import TELLTALES, is_rebuildable_folder, may_be_rebuildable
from treadle_tools.checkpoints.state import LOCKED, REBUILDABLE, stamp
from treadle_tools.checkpoints.watch import Watch
from treadle_tools.secrets.secrets import Secrets

MAX_FILE_BYTES = 100 * 2**20
_SMALL_PATHS = 5000
_MAX_PATH = (4096 if sys.platform == "linux" else 1024) - 257  # leaves room for any name


class Stopped(Exception):
    """The checkpoints were closed in the middle of some long piece of work."""


@dataclass
class Pending:
    """Where the snapshot may be out of date."""

    whole: dict[str, int] = field(default_factory=dict)  # folders, each with the sum of its stamps, or 0 if unsure
    named: dict[str, set[str]] = field(default_factory=dict)  # single names, by folder

    def __bool__(self) -> bool:
        return bool(self.whole or self.named)

    def name(self, *keys: str) -> None:
        for folder, name in map(split, keys):
            self.named.setdefault(folder, set()).add(name)

    def take_back(self, older: "Pending") -> None:
        self.whole = older.whole | self.whole
        for folder, names in older.named.items():
            self.named.setdefault(folder, set()).update(names)


@dataclass(slots=True)
class _Folder:
    inode: int = 0
    mark: int = 0
    size: int = 0
    files: int = 0
    inner: set[str] = field(default_factory=set)  # the keys of its subfolders and of its noted files


class FileTree:
    """The workspace's folders as last listed, kept current by a `Watch`. Hold `lock` to use it."""

    def __init__(self, root: Path, skip: Sequence[Path], stop: threading.Event, secrets: Secrets) -> None:
        self.root = root
        self.lock = threading.RLock()
        self.outer: list[str] = []  # the git folders outside the workspace that it belongs to
        self.added: list[str] = []  # the other folders that the agent works in
        self.granted: set[str] = set()  # those of them that are open only for as long as a grant says so
        self.closed: dict[str, bytes] = {}  # folders not looked into, and why
        self.git_dirs: set[str] = set()
        self.pointers: set[str] = set()  # each `.git` that is not a folder
        self.secrets: set[str] = set()
        self.large: set[str] = set()
        self.version = 0  # goes up when any of those changes, or a heeded path does
        self.pending = Pending()
        self._skip = {key_of(root, path) for path in skip} - {ROOT}
        self._stop = stop
        self._is_secret = secrets.is_secret
        self._tops = [ROOT]
        self._folders: dict[str, _Folder] = {}
        self._heeded: Collection[str] = ()
        self._above_heeded: set[str] = set()
        self.watch = Watch()
        self._complete = False
        # Files with other names, which change along with them and raise no event, and their inodes.
        self._shared: dict[str, int] = {}
        self._met_shared = False

    def quiet(self) -> bool:
        """Whether `refresh` would surely find nothing. Takes microseconds, and needs no lock."""
        if not self.lock.acquire(blocking=False):
            return False
        try:
            return self._complete and self.watch.quiet()
        finally:
            self.lock.release()

    def refresh(self) -> None:
        if self._stop.is_set():
            raise Stopped
        if not self.watch.started:
            self._skip |= {key_of(self.root, os.path.realpath(self.root / key)) for key in self._skip} - {ROOT}
            self.watch.start()
            self.outer += outer_git_dirs(self.root)
            self.include(self.outer)
        changes = self.watch.changes()
        complete, self._complete = self._complete, False
        self._met_shared = False
        if changes is not None and complete:
            self._follow(changes)
        if changes is None or not complete or self._met_shared:
            for top in self._tops:
                self._walk(top)
        self._complete = ROOT in self._folders  # nothing would tell of its return

    def include(self, outer: Iterable[str]) -> None:
        """Cover these folders outside the workspace too."""
        for key in sorted(outer):
            if not within(key, self._tops):
                self._tops.append(key)
                if self.root.is_relative_to(key):
                    self._skip.add(str(self.root))  # it has keys of its own
                self._complete = False

    def add_folder(self, folder: Path, *, granted: bool = False) -> None:
        """Cover another folder to work in, and unless it is only `granted` the repository that it is in."""
        if (key := key_of(self.root, folder)).startswith("/") and not self.covers(key):
            found = [] if granted else outer_git_dirs(folder)
            outer = [git_dir for git_dir in found if not Path(git_dir).is_relative_to(self.root)]
            self.added.append(key)
            self.granted.update([key] if granted else [])
            self.outer += outer
            self.include([key, *outer])
            self.version += 1

    def knows(self, folder: str) -> bool:
        """Whether a listing has shown this folder, under this very spelling."""
        return folder in self._folders

    def is_recorded(self, folder: str) -> bool:
        """Whether the last checkpoint saw this very folder here, and not another or none. Needs no lock."""
        known = self._folders.get(folder)
        with suppress(OSError):
            if known and not (self.watch.active and folder in self.pending.whole):
                return known.inode == os.lstat(self._path(folder)).st_ino
        return False

    def names_of(self, inode: int) -> list[str]:
        """The files that had this inode and other names too, when last seen. Needs no lock."""
        return [key for key, other in list(self._shared.items()) if other == inode]

    def covers(self, key: str) -> bool:
        return within(key, self._tops) and not self.is_own(key)

    def is_own(self, key: str) -> bool:
        """Whether it is in one of Treadle's own folders."""
        return within(key, self._skip)

    def skips(self, key: str) -> bool:
        return key in self._skip

    def heed(self, keys: Collection[str]) -> None:
        """Raise `version` whenever one of these, or a name in one, changes."""
        self._heeded, self._above_heeded = keys, {above for key in keys for above in lineage(key)}

    def size(self, folder: str) -> int:
        """The bytes of the files right in a folder, when it was last read whole."""
        return self._folders[folder].size if folder in self._folders else 0

    def is_small(self) -> bool:
        """Whether a walk is over too soon for anyone to notice."""
        with self.lock:
            return len(self._folders) + sum(folder.files for folder in self._folders.values()) <= _SMALL_PATHS

    def distrust(self) -> None:
        """Have the next refresh walk everything, for the few changes that raise no event."""
        with self.lock:
            self._complete = False

    def forget_all(self) -> None:
        for top in self._tops:
            self._forget(top)
        self._complete = False

    def close(self) -> None:
        with self.lock:
            self.watch.close()

    def _follow(self, changes: dict[str, set[str]]) -> None:
        walked: set[str] = set()
        for folder in sorted(changes, key=parents_first):
            names = changes[folder]
            if folder in self._folders and (not walked or not within(folder, walked)):
                if ("" in names and folder in self._tops) or (names & TELLTALES and self._is_rebuildable(folder)):
                    self._forget(folder)
                    self._walk(folder)
                    walked.add(folder)
                else:
                    for name in names - {""}:
                        self._follow_name(folder, join(folder, name), walked)
                    if names & GIT_DIR_PARTS:
                        self._set(self.git_dirs, folder, is_git_dir(self._path(folder)))
            if names := names - {""}:
                self.pending.named.setdefault(folder, set()).update(names)

    def _follow_name(self, folder: str, key: str, walked: set[str]) -> None:
        if key in self._above_heeded or folder in self._heeded:
            self.version += 1
        inner = self._folders[folder].inner
        if key in inner:
            inner.remove(key)
            self._forget(key)
        try:
            status = os.lstat(self._path(key))
        except OSError:
            return
        if not stat.S_ISDIR(status.st_mode):
            if self._note(key, status):
                inner.add(key)
        elif key not in self._skip:
            inner.add(key)
            walked.add(key)
            self._walk(key)

    def _walk(self, top: str) -> None:
        stack = [top]
        while stack:
            if self._stop.is_set():
                raise Stopped
            key = stack.pop()
            try:
                if self._is_rebuildable(key):
                    self._shut(key, REBUILDABLE)
                else:
                    stack += self._read(key)
            except (FileNotFoundError, NotADirectoryError):
                self._forget(key)
                self.pending.name(key)
            except OSError:
                self._shut(key, LOCKED)

    def _read(self, key: str) -> list[str]:
        """Read one folder, and return its subfolders."""
        path = self._path(key)
        own = os.lstat(path)
        if not stat.S_ISDIR(own.st_mode):
            raise NotADirectoryError(path)
        if len(os.fsencode(path)) > _MAX_PATH:
            raise OSError(errno.ENAMETOOLONG, "nested too deep")
        if key not in self._folders:
            self._forget(key)  # it may have been a file, or closed
        self.watch.add(key, path, own.st_dev)
        folder = _Folder(own.st_ino, stamp(own))
        subfolders = []
        sure = folder.mark != 0
        git = key.lower().endswith(".git")
        with os.scandir(path) as entries:
            for entry in entries:
                inner = join(key, entry.name)
                try:
                    status = entry.stat(follow_symlinks=False)
                except FileNotFoundError:
                    continue
                git = git or entry.name in GIT_DIR_PARTS
                if not stat.S_ISDIR(status.st_mode):
                    mark = stamp(status)
                    sure = sure and mark != 0
                    folder.mark += mark
                    folder.size += status.st_size
                    folder.files += 1
                    if self._note(inner, status):
                        folder.inner.add(inner)
                elif inner not in self._skip:
                    subfolders.append(inner)
        folder.mark = hash(folder.mark) if sure else 0
        folder.inner.update(subfolders)
        old = self._folders.get(key, _Folder())
        for gone in old.inner - folder.inner:
            self._forget(gone)
        self._folders[key] = folder
        self._set(self.git_dirs, key, git and is_git_dir(path))
        if not sure or folder.mark != old.mark:
            self.pending.whole[key] = folder.mark
            self.version += key in self._above_heeded
        return subfolders

    def _is_rebuildable(self, key: str) -> bool:
        if self.closed.get(key) == REBUILDABLE:
            return os.path.isdir(self._path(key))
        return (
            may_be_rebuildable(split(key)[1])
            and key not in self._above_heeded
            and not git_dir_around(key, self.git_dirs)
            and is_rebuildable_folder(self._path(key))
        )

    def _note(self, key: str, status: os.stat_result) -> bool:
        """Put a file in the sets that it belongs to, if any."""
        if key in self._folders or key in self.closed:
            self._forget(key)
        pointer = key[-5:].lower() in (".git", "/.git")
        large = status.st_size > MAX_FILE_BYTES and not git_dir_around(key, self.git_dirs)
        readable = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
        secret = readable and self._is_secret_here(key)
        if pointer or large or secret or key in self.large or key in self.secrets:
            self._set(self.pointers, key, pointer)
            self._set(self.large, key, large)
            self._set(self.secrets, key, secret)
        if shared := status.st_nlink > 1 and not git_dir_around(key, self.git_dirs):
            self._shared[key] = status.st_ino
            self._met_shared = True
        return pointer or large or secret or shared

    def _is_secret_here(self, key: str) -> bool:
        if key[0] != "/":
            return self._is_secret(self.root, key)
        top = next((top for top in self.added if key.startswith(f"{top}/")), None)
        return top is not None and self._is_secret(Path(top), key[len(top) + 1 :])

    def _shut(self, key: str, why: bytes) -> None:
        if self.closed.get(key) != why:
            self._forget(key)
            self.closed[key] = why
            self.pending.whole[key] = 0

    def _forget(self, top: str) -> None:
        stack = [top]
        while stack:
            key = stack.pop()
            for keys in (self.git_dirs, self.pointers, self.secrets, self.large):
                self._set(keys, key, False)
            self._met_shared |= key in self._shared
            self._shared.pop(key, None)
            self.closed.pop(key, None)
            if folder := self._folders.pop(key, None):
                self.watch.remove(key)
                self.pending.whole.pop(key, None)
                stack += folder.inner

    def _set(self, keys: set[str], key: str, member: bool) -> None:
        if member != (key in keys):
            keys ^= {key}
            self.version += 1

    def _path(self, key: str) -> str:
        return str(self.root) if key == ROOT else os.path.join(self.root, key)
