"""Names for tracked paths. A key is relative to the workspace, or absolute outside it."""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from treadle_tools.disk.safe_path import open_parent

ROOT = "."


def split(key: str) -> tuple[str, str]:
    """The folder and the name. The workspace's own folder is the empty string."""
    if key == ROOT:
        return "", ROOT
    folder, slash, name = key.rpartition("/")
    return folder or slash or ROOT, name


def join(folder: str, name: str) -> str:
    return name if folder in (ROOT, "") else f"{folder.rstrip('/')}/{name}"


def lineage(key: str) -> Iterator[str]:
    """The key, then each folder above it."""
    while key not in ("", "/"):
        yield key
        folder, slash, _ = key.rpartition("/")  # as `split` does, but this runs many times for each changed path
        key = folder or slash or ("" if key == ROOT else ROOT)


def within(key: str, folders: Collection[str]) -> bool:
    if folders:
        for above in lineage(key):
            if above in folders:
                return True
    return False


def parents_first(key: str) -> str:
    """A sort key."""
    return "" if key == ROOT else key


def key_of(root: Path, path: str | Path) -> str:
    text = os.path.normpath(path)
    top = str(root)
    return ROOT if text == top else text.removeprefix(top + "/")


def parent_of(root: Path, key: str, *, create: bool = False) -> AbstractContextManager[tuple[int | None, str]]:
    """The open folder that holds the key, and the name in it, reached without following a link."""
    if key == ROOT:
        return nullcontext((None, str(root)))
    if key.startswith("/"):
        return open_parent(Path("/"), key[1:], create=create)
    return open_parent(root, key, create=create)


def contents(top: str | Path, *, strict: bool = False) -> Iterator[tuple[str, os.stat_result]]:
    """Everything below a folder, by its path from there. Unless `strict`, what can't be read is passed over."""
    folders = [""]
    while folders:
        folder = folders.pop()
        with nullcontext() if strict else suppress(OSError), os.scandir(f"{top}/{folder}") as entries:
            for entry in entries:
                status = entry.stat(follow_symlinks=False)
                yield join(folder, entry.name), status
                if stat.S_ISDIR(status.st_mode):
                    folders.append(join(folder, entry.name))
