"""Folders that commands read through to the user's copy, and write privately."""

import fcntl
import itertools
import os
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

from treadle_tools.disk import safe_path
from treadle_tools.sandbox.backend import Backend

_COPIED_BYTES = 1 << 16  # locks, indexes and other files that get rewritten are small


@dataclass(frozen=True)
class Overlay:
    """Commands find `lower` at `place`, and what they write there is kept in `layer`."""

    lower: Path
    layer: Path  # only one session may use it at a time
    place: Path
    between: tuple[Path, ...] = ()  # the upper folders of earlier layers, which are only read; newest first

    async def mount(self, backend: Backend) -> int:
        """Returns the merged folder, open. Raises OSError where the tier or the file system can't do it."""
        for folder in (self.layer / "upper", self.layer / "work", self.place, *self.between):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        return await backend.overlay(self.lower, self.layer / "upper", self.layer / "work", self.place, *self.between)


def claim_layers(parent: Path) -> tuple[Path, int]:
    """A folder of layers that no other session is using, and the descriptor that holds the claim."""
    for number in itertools.count():
        (folder := parent / str(number)).mkdir(0o700, parents=True, exist_ok=True)
        claim = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(claim)
            if not isinstance(error, BlockingIOError):
                raise
        else:
            break
    return folder, claim


@dataclass(frozen=True)
class Mirror:
    """What stands in for an overlay where there can be none: the same folders, with links to what is in them."""

    source: Path
    seen_at: Path  # where commands find the source
    depth: int  # at which a folder is linked to as a whole
    whole: Sequence[str] = ()  # as are those whose paths end like this

    def update(self, top: Path, name: str, stamp: Path) -> None:
        """The mirror is `name` in `top`, and keeps what commands have added. `stamp` dates the last update."""
        with suppress(OSError), safe_path.open_parent(top, f"{name}/.", create=True) as (folder, _):
            since = stamp.stat().st_mtime if stamp.exists() else 0
            began = time.time()
            self._fill(folder, "", since)
            stamp.touch()
            os.utime(stamp, (began, began))

    def _fill(self, folder: int, relative: str, since: float) -> None:
        """Goes by descriptors, as a command may have left a link anywhere in the mirror."""
        present = set(os.listdir(folder))
        for entry in list(os.scandir(f"{self.source}{relative}")):
            path = f"{relative}/{entry.name}"
            with suppress(OSError):
                if entry.is_dir(follow_symlinks=False) and not self._is_whole(path):
                    if entry.name not in present:
                        os.mkdir(entry.name, dir_fd=folder)
                    inner = os.open(entry.name, safe_path.FOLDER, dir_fd=folder)
                    try:
                        self._fill(inner, path, since)
                    finally:
                        os.close(inner)
                elif entry.name not in present:
                    self._add(folder, entry, path)
                elif entry.stat(follow_symlinks=False).st_ctime > since:  # the user has a newer one
                    os.unlink(entry.name, dir_fd=folder)
                    self._add(folder, entry, path)

    def _is_whole(self, path: str) -> bool:
        return path.count("/") >= self.depth or any(PurePath(path).match(ending) for ending in self.whole)

    def _add(self, folder: int, entry: os.DirEntry[str], path: str) -> None:
        if entry.is_symlink():
            os.symlink(os.readlink(entry), entry.name, dir_fd=folder)
        elif entry.is_file() and (status := entry.stat()).st_size <= _COPIED_BYTES:
            made = os.open(entry.name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, status.st_mode, dir_fd=folder)
            with open(made, "wb") as copy, open(entry, "rb") as original:
                shutil.copyfileobj(original, copy)
        else:
            os.symlink(f"{self.seen_at}{path}", entry.name, dir_fd=folder)
