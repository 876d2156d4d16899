"""Copies a workspace's source, and picks the heavy trees that are shared with it instead. Everything here blocks."""

import os
import shutil
import stat
from collections.abc import Callable, Collection
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from treadle_tools.checkpoints.keys import contents
from treadle_tools.checkpoints.rebuildable import CACHES, is_rebuildable_folder, may_be_rebuildable
from treadle_tools.copies import versions
from treadle_tools.copies.base import PACK, Base, Entry
from treadle_tools.disk import safe_path
from treadle_tools.git.ignore import Ignores
from treadle_tools.output import ToolError

MAX_FILES = 500_000
MAX_BYTES = 16 << 30
_HEAVY_FILES = 2000  # an ignored folder with more than either of these is shared
_HEAVY_BYTES = 64 << 20
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


def is_heavy(root: Path, path: str) -> bool:
    """Whether a folder holds dependencies, build output or git's objects."""
    above, _, name = path.rpartition("/")
    if name in ("objects", "lfs"):
        return ".git" in above.split("/") and os.path.isfile(root / above / "HEAD")
    if name.endswith("env") and os.path.isfile(root / path / "pyvenv.cfg"):
        return True
    return name not in CACHES and may_be_rebuildable(name) and is_rebuildable_folder(str(root / path))


def heavy_trees(root: Path) -> list[str]:
    """A workspace's dependencies and build output, for a copy whose source comes from elsewhere."""
    found = []
    for prefix, _, entries in versions.walk(root):
        folders = [entry for entry in entries if entry.is_dir(follow_symlinks=False) and entry.name != ".git"]
        entries[:] = [entry for entry in folders if not is_heavy(root, prefix + entry.name)]
        found += [prefix + entry.name for entry in folders if entry not in entries]
    return found


class Copier:
    """Makes one copy. `heavy` starts with the trees already known to be so, and ends with all of them."""

    def __init__(
        self,
        source: Path,
        folder: Path,
        tree: Path,
        *,
        heavy: Collection[str],
        skip: Collection[Path],
        guarded: Collection[Path],
    ) -> None:
        """`skip` is left out. No guard reaches under an overlay, so a folder with a `guarded` path is not shared."""
        self.heavy = set(heavy)
        self._source = source
        self._folder = folder
        self._tree = tree
        self._skip = {str(path.relative_to(source)) for path in skip if path.is_relative_to(source)}
        self._guarded = set(guarded)
        self._holds_guarded = {above for path in guarded for above in path.parents}
        self._ignored: set[str] = set()  # folders that were entered all the same
        self._entries: dict[str, Entry] = {}
        self._rules = {"": Ignores.above(source, source) or Ignores()}  # what each folder inherits
        self._bytes = 0
        self._umask = ~tree.stat().st_mode & 0o777  # read off the new folder, as asking for it would change it

    def run(self, stop_if_abandoned: Callable[[], None]) -> Base:
        with (self._folder / PACK).open("wb", buffering=1 << 20) as pack:
            for prefix, source, entries in versions.walk(self._source):
                stop_if_abandoned()
                self._copy_folder(prefix, source, entries, pack)
        return Base.seal(self._folder, self._entries)

    def _copy_folder(self, prefix: str, source: int, entries: list[os.DirEntry[str]], pack: BinaryIO) -> None:
        rules = self._rules.pop(prefix)
        if any(entry.name == ".gitignore" for entry in entries):
            rules = rules.adding(self._source / prefix)
        target = os.open(f"{self._tree}/{prefix}", safe_path.FOLDER)
        entered = []
        try:
            for entry in entries:
                path = prefix + entry.name
                if path in self._skip or entry.name in CACHES:
                    continue
                try:
                    if entry.is_file(follow_symlinks=False):
                        self._entries[path] = self._copy_file(entry.name, source, target, pack)
                    elif entry.is_symlink():
                        link = os.fsencode(os.readlink(entry.name, dir_fd=source))
                        os.symlink(link, entry.name, dir_fd=target)
                        self._entries[path] = Entry(stat.S_IFLNK, len(link), 0, pack.tell())
                        pack.write(link)
                    elif entry.is_dir() and self._is_heavy(path, rules):
                        self.heavy.update([] if self._source / path in self._guarded else [path])
                    elif entry.is_dir():
                        os.mkdir(entry.name, dir_fd=target)
                        self._entries[path] = Entry(stat.S_IFDIR)
                        self._rules[f"{path}/"] = rules
                        entered.append(entry)
                except (FileNotFoundError, PermissionError):
                    continue  # gone meanwhile, or closed to the user
        finally:
            os.close(target)
        entries[:] = entered

    def _copy_file(self, name: str, source: int, target: int, pack: BinaryIO) -> Entry:
        reading = os.open(name, safe_path.FILE, dir_fd=source)
        try:
            status = os.fstat(reading)
            self._bytes += status.st_size
            if self._bytes > MAX_BYTES or len(self._entries) > MAX_FILES:
                raise ToolError(
                    f"The workspace is too large for a private copy: over {MAX_FILES:,} files or {MAX_BYTES >> 30} GB. "
                    "A large folder that git ignores is shared, and doesn't count."
                )
            entry = Entry(status.st_mode & ~0o7000, status.st_size, status.st_mtime_ns)
            writing = os.open(name, _CREATE, entry.mode & 0o777, dir_fd=target)
            try:
                if status.st_size > versions.MAX_HELD:
                    _copy_large(reading, writing)
                else:
                    content = os.read(reading, status.st_size)
                    entry = Entry(entry.mode, len(content), entry.mtime_ns, pack.tell())
                    pack.write(content)
                    while content:
                        content = content[os.write(writing, content) :]
                if entry.mode & self._umask:  # seldom, which saves a tenth of the time
                    os.fchmod(writing, entry.mode)
                os.utime(writing, ns=(status.st_atime_ns, status.st_mtime_ns))  # or make would build it all again
            finally:
                os.close(writing)
        finally:
            os.close(reading)
        return entry

    def _is_heavy(self, path: str, rules: Ignores) -> bool:
        if path in self.heavy:
            return True
        known = is_heavy(self._source, path)
        if not (known or path.rpartition("/")[0] in self._ignored or rules.ignore(f"{self._source}/{path}/")):
            return False
        self._ignored.add(path)
        folder = self._source / path
        return (folder in self._guarded or folder not in self._holds_guarded) and (known or _is_large(folder))


def _copy_large(reading: int, writing: int) -> None:
    with open(reading, "rb", closefd=False) as source, open(writing, "wb", closefd=False) as target:
        shutil.copyfileobj(source, target, 1 << 20)


def _is_large(folder: Path) -> bool:
    sizes = [status.st_size for _, status in islice(contents(folder), _HEAVY_FILES + 1)]
    return len(sizes) > _HEAVY_FILES or sum(sizes) > _HEAVY_BYTES
