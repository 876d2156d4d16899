"""Folders that commands read through to the user's copy, and write privately."""

import fcntl
import itertools
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from treadle_tools.disk import safe_path
from treadle_tools.sandbox.backend import Backend

_UNPACKING_SECONDS = 3  # in one session. What is left out is only downloaded again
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
    unpacked: str = ""  # a glob of the folders that never change, but that its tool won't take as links

    def update(self, top: Path, name: str, stamp: Path) -> None:
        """The mirror is `name` in `top`, and keeps what commands have added. `stamp` dates the last update."""
        with suppress(OSError), safe_path.open_parent(top, f"{name}/.", create=True) as (folder, _):
            since = stamp.stat().st_mtime if stamp.exists() else 0
            began = time.time()
            self._fill(folder, "", since, time.monotonic() + _UNPACKING_SECONDS)
            stamp.touch()
            os.utime(stamp, (began, began))

    def _fill(self, folder: int, relative: str, since: float, deadline: float) -> None:
        """Goes by descriptors, as a command may have left a link anywhere in the mirror."""
        present = set(os.listdir(folder))
        entries = [
            (entry.stat(follow_symlinks=False).st_ctime, entry) for entry in os.scandir(f"{self.source}{relative}")
        ]
        for changed, entry in sorted(entries, key=lambda pair: -pair[0]):
            path = f"{relative}/{entry.name}"
            with suppress(OSError):
                if not entry.is_dir(follow_symlinks=False) or path.count("/") >= self.depth:
                    if entry.name in present and changed > since:  # the user has a newer one
                        os.unlink(entry.name, dir_fd=folder)
                    if entry.name not in present or changed > since:
                        self._add(folder, entry, path)
                elif not (self.unpacked and fnmatchcase(path, f"/{self.unpacked}")):
                    with _made(folder, entry.name) as inner:
                        self._fill(inner, path, since, deadline)
                elif entry.name not in present and time.monotonic() < deadline:
                    with _made(folder, draft := f".{entry.name}") as inner:  # half of one would be taken for the whole
                        self._link_all(inner, path)
                    os.rename(draft, entry.name, src_dir_fd=folder, dst_dir_fd=folder)

    def _link_all(self, folder: int, relative: str) -> None:
        for entry in list(os.scandir(f"{self.source}{relative}")):
            if entry.is_dir(follow_symlinks=False):
                with _made(folder, entry.name) as inner:
                    self._link_all(inner, f"{relative}/{entry.name}")
            else:
                with suppress(FileExistsError):
                    os.symlink(f"{self.seen_at}{relative}/{entry.name}", entry.name, dir_fd=folder)

    def _add(self, folder: int, entry: os.DirEntry[str], path: str) -> None:
        if entry.is_symlink():
            os.symlink(os.readlink(entry), entry.name, dir_fd=folder)
        elif entry.is_file() and (status := entry.stat()).st_size <= _COPIED_BYTES:
            made = os.open(entry.name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, status.st_mode, dir_fd=folder)
            with open(made, "wb") as copy, open(entry, "rb") as original:
                shutil.copyfileobj(original, copy)
        else:
            os.symlink(f"{self.seen_at}{path}", entry.name, dir_fd=folder)


@contextmanager
def _made(parent: int, name: str) -> Iterator[int]:
    """A folder, open, which is made if it isn't there."""
    with suppress(FileExistsError):
        os.mkdir(name, dir_fd=parent)
    folder = os.open(name, safe_path.FOLDER, dir_fd=parent)
    try:
        yield folder
    finally:
        os.close(folder)
