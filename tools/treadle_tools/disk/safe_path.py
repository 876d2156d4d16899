"""Opens a path one folder at a time, following no link, so that a swapped link can't redirect it.

Resolve a path and judge it first, then open the resolved name here. Callers get descriptors, never a name to reopen.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY  # non-blocking, or a FIFO would hang the open
_PASSAGE = FOLDER | getattr(os, "O_PATH", 0)  # enough for a folder that may be crossed but not listed


@contextmanager
def open_parent(root: Path, relative: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
    """Yield a descriptor of the folder that holds `relative`, and the last name. `create` makes missing folders.

    Raises OSError if a folder on the way is a link, or if `relative` is absolute or holds `..`.
    """
    *folders, name = parts = relative.split("/")
    if ".." in parts or "" in parts:
        raise OSError(errno.EINVAL, "Not a plain relative path", relative)
    folder = os.open(root, (_PASSAGE if folders else FOLDER) & ~os.O_NOFOLLOW)
    try:
        for depth, part in enumerate(folders, 1):
            if create:
                with suppress(FileExistsError):
                    os.mkdir(part, dir_fd=folder)
            outer, folder = folder, os.open(part, FOLDER if depth == len(folders) else _PASSAGE, dir_fd=folder)
            os.close(outer)
        yield folder, name
    finally:
        os.close(folder)


def open_file(root: Path, relative: str) -> BinaryIO:
    """Open a regular file for reading. Raises OSError for anything else."""
    with open_parent(root, relative) as (folder, name):
        return open_in(folder, name)


def open_in(folder: int | None, name: str) -> BinaryIO:
    """Open a regular file in a folder that is already open."""
    descriptor = os.open(name, FILE, dir_fd=folder)
    mode = os.fstat(descriptor).st_mode
    if stat.S_ISREG(mode):
        return open(descriptor, "rb")
    os.close(descriptor)
    if stat.S_ISDIR(mode):
        raise IsADirectoryError(errno.EISDIR, "Is a folder", name)
    raise OSError(errno.EINVAL, "Not a regular file", name)


def read_start(root: Path, relative: str, limit: int) -> bytes | None:
    """The first `limit` bytes of a regular file, or None if it can't be read."""
    try:
        with open_file(root, relative) as file:
            return file.read(min(limit, os.fstat(file.fileno()).st_size))
    except OSError:
        return None
