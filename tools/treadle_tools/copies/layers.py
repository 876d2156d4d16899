"""Reads an overlay's upper folder as changes to the heavy tree beneath it. Everything here blocks."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from treadle_tools.checkpoints.rebuildable import CACHES, SCRATCH, is_installed, may_be_rebuildable
from treadle_tools.copies import versions
from treadle_tools.copies.versions import FOLDER, SPECIAL, FileChange, Version

_CACHES = CACHES | SCRATCH


def is_build_output(top: str) -> bool:
    name = top.rpartition("/")[2]
    return may_be_rebuildable(name) and not is_installed(name)


def changes(origin: Path, top: str, upper: Path, since_ns: int) -> Iterator[FileChange]:
    """Caches are left out. A file that the user has changed after `since_ns` has no known base."""

    def change(name: str, after: Version | None) -> FileChange:
        before = versions.read(origin, f"{top}/{name}", -1)
        if before not in (None, FOLDER) and os.lstat(origin / top / name).st_mtime_ns > since_ns:
            before = SPECIAL
        return FileChange(f"{top}/{name}", before, after)

    def removed(name: str) -> Iterator[FileChange]:
        if (gone := change(name, None)).before:
            yield gone
        if gone.before == FOLDER:
            for child in os.listdir(origin / top / name):
                yield from removed(f"{name}/{child}")

    opaque: list[str] = []  # folders that were made anew, so that nothing beneath shows through
    for prefix, folder, entries in versions.walk(upper):
        if prefix.startswith(tuple(opaque)) or _is_opaque(folder):
            opaque.append(prefix)
            if versions.read(origin, f"{top}/{prefix}".rstrip("/"), -1) == FOLDER:
                for name in set(os.listdir(origin / top / prefix)) - {entry.name for entry in entries}:
                    yield from removed(prefix + name)
        entries[:] = [entry for entry in entries if entry.name not in _CACHES]
        for entry in entries:
            name = prefix + entry.name
            if stat.S_ISCHR(entry.stat(follow_symlinks=False).st_mode):  # a whiteout
                yield from removed(name)
                continue
            made = change(name, versions.read(upper, name, -1))
            if made.before == FOLDER != made.after:
                yield from list(removed(name))[1:]
            if made.after not in (made.before, SPECIAL):
                yield made


def _is_opaque(folder: int) -> bool:
    if sys.platform == "linux":
        for name in ("user.overlay.opaque", "trusted.overlay.opaque"):
            with suppress(OSError):
                return os.getxattr(folder, name) == b"y"
    return False
