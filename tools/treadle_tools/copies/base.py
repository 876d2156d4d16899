"""The source as it was copied, which tells what has changed since, and is the base of every merge.

`base.pack` is the content of the files, one after another. `base.json` says where each path is in it.
"""

import json
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from treadle_tools.checkpoints.rebuildable import CACHES
from treadle_tools.copies import versions
from treadle_tools.copies.versions import FOLDER, SPECIAL, FileChange, Version
from treadle_tools.disk.records import read_record

PACK = "base.pack"
INDEX = "base.json"
NOT_HELD = -1


class Entry(NamedTuple):
    """One path. The copy of a file has the same mode, size and time."""

    mode: int
    size: int = 0
    mtime_ns: int = 0
    offset: int = NOT_HELD


class Base:
    """One copy's base. Everything here blocks."""

    def __init__(self, folder: Path, entries: dict[str, Entry], sealed_ns: int) -> None:
        """A file of the copy whose status changed after `sealed_ns` is compared by content."""
        self.entries = entries
        self.sealed_ns = sealed_ns
        self._folder = folder

    @classmethod
    def seal(cls, folder: Path, entries: dict[str, Entry]) -> "Base":
        (folder / INDEX).write_text(json.dumps(entries, separators=(",", ":")))
        return cls(folder, entries, (folder / INDEX).stat().st_mtime_ns)

    @classmethod
    def load(cls, folder: Path) -> "Base":
        """Raises ValueError if it is damaged, as a merge from a wrong base would change the wrong lines."""
        entries = read_record(folder / INDEX, dict[str, Entry])
        packed = (folder / PACK).stat().st_size
        for path, (mode, size, _, offset) in entries.items():
            is_held = 0 <= offset <= offset + size <= packed
            if "\0" in path or mode >> 16 or not (is_held or offset == NOT_HELD):
                raise ValueError(path)
        return cls(folder, entries, (folder / INDEX).stat().st_mtime_ns)

    def version(self, path: str) -> Version | None:
        if not (entry := self.entries.get(path)):
            return None
        if stat.S_ISDIR(entry.mode):
            return FOLDER
        if entry.offset == NOT_HELD:
            return Version.stamped(entry.mode, entry.size, entry.mtime_ns)
        with (self._folder / PACK).open("rb", buffering=0) as pack:
            return Version(entry.mode, os.pread(pack.fileno(), entry.size, entry.offset))

    def changes(self, root: Path, skip: Callable[[str], bool]) -> Iterator[FileChange]:
        """How a tree differs from the base: the copy, or the workspace that it was made from."""
        missing = dict.fromkeys(self.entries)
        for prefix, _, entries in versions.walk(root):
            entries[:] = [entry for entry in entries if entry.name not in CACHES and not skip(prefix + entry.name)]
            for entry in entries:
                path = prefix + entry.name
                missing.pop(path, None)
                if not self._is_untouched(path, entry):
                    change = FileChange(path, self.version(path), versions.read(root, path))
                    if change.after not in (change.before, SPECIAL):
                        yield change
        gone = (path for path in missing if not skip(path) and versions.read(root, path, -1) is None)
        yield from (FileChange(path, self.version(path), None) for path in gone)

    def _is_untouched(self, path: str, found: os.DirEntry[str]) -> bool:
        if not (entry := self.entries.get(path)):
            return False
        if found.is_dir(follow_symlinks=False):
            return stat.S_ISDIR(entry.mode)
        try:
            status = found.stat(follow_symlinks=False)
        except FileNotFoundError:
            return False
        return (status.st_mode, status.st_size, status.st_mtime_ns) == entry[:3] and status.st_ctime_ns < self.sealed_ns
