"""What one path holds at one moment, and reading and writing that without following links."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from treadle_tools.disk import safe_path
from treadle_tools.disk.atomic import copy_metadata
from treadle_tools.disk.diff import unified
from treadle_tools.disk.encoding import is_binary
from treadle_tools.text import escape_newlines

MAX_HELD = 8 << 20  # bytes; a larger file is known by its size and time, and is never merged by line
SCRATCH_NAME = ".treadle-merge.tmp"  # fixed, so that undo can be told of it in advance


@dataclass(frozen=True)
class Version:
    """A file, a link or a folder. A missing path has no version: None."""

    mode: int  # the kind, and a file's permissions
    data: bytes = b""  # a file's content, a link's target, or where it isn't `held` the size and time
    held: bool = True
    source: tuple[Path, str] | None = field(default=None, compare=False)  # where content that isn't held is

    @classmethod
    def stamped(cls, mode: int, size: int, mtime_ns: int, source: tuple[Path, str] | None = None) -> "Version":
        return cls(mode, b"%d %d" % (size, mtime_ns), False, source)

    @property
    def is_text(self) -> bool:
        return stat.S_ISREG(self.mode) and self.held and not is_binary(self.data)


FOLDER = Version(stat.S_IFDIR)
SPECIAL = Version(stat.S_IFIFO, held=False)  # a socket, pipe or device


@dataclass(frozen=True)
class FileChange:
    """One path, from one version to another."""

    path: str
    before: Version | None
    after: Version | None
    applied: Version | None = None  # what an earlier merge of the same work wrote

    @property
    def is_of_a_file(self) -> bool:
        """Or of a link, as against a folder alone."""
        return any(version not in (None, FOLDER) for version in (self.before, self.after))

    def diff(self, *, secret: bool = False) -> str:
        before = self.before
        after = self.after
        files = [version for version in (before, after) if version and version != FOLDER]
        remark = f"{'Created' if before is None else 'Changed' if after else 'Deleted'} {escape_newlines(self.path)}"
        if not files:
            return ""
        if secret or not all(version.held for version in files):
            return f"{remark}: {'a secret file, ' if secret else ''}not shown\n"
        modes = ""
        if before and after and before.mode != after.mode:
            modes = f"{remark}: mode {before.mode:o} to {after.mode:o}\n"
        return modes + unified(self.path, _shown(before), _shown(after))


def _shown(version: Version | None) -> bytes | None:
    if version is None or version == FOLDER:
        return None
    return b"link to %s\n" % version.data if stat.S_ISLNK(version.mode) else version.data


def read(root: Path, path: str, limit: int = MAX_HELD) -> Version | None:
    try:
        with safe_path.open_parent(root, path) as (folder, name):
            status = os.lstat(name, dir_fd=folder)
            if stat.S_ISLNK(status.st_mode):
                return Version(stat.S_IFLNK, os.fsencode(os.readlink(name, dir_fd=folder)))
            if not stat.S_ISREG(status.st_mode):
                return FOLDER if stat.S_ISDIR(status.st_mode) else SPECIAL
            if status.st_size > limit:
                return Version.stamped(status.st_mode, status.st_size, status.st_mtime_ns, (root, path))
            with safe_path.open_in(folder, name) as file:
                return Version(status.st_mode, file.read())
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return None
        raise


def read_like(root: Path, change: FileChange) -> Version | None:
    """What is at a change's path now, in a form that compares with its two versions."""
    stamps_only = all(not version.held for version in (change.before, change.after) if version)
    return read(root, change.path, -1 if stamps_only else MAX_HELD)


def write(root: Path, path: str, version: Version | None) -> None:
    """A file or link is replaced in one step. A folder is removed only if it is empty."""
    with safe_path.open_parent(root, path, create=version is not None) as (folder, name):
        is_folder = False
        with suppress(FileNotFoundError):
            is_folder = stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode)
        if is_folder:
            if version == FOLDER:
                return
            os.rmdir(name, dir_fd=folder)
        if version and version != FOLDER:
            _replace(folder, name, version)
            return
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder)
        if version:
            os.mkdir(name, dir_fd=folder)


def _replace(folder: int, name: str, version: Version) -> None:
    with suppress(FileNotFoundError):
        os.unlink(SCRATCH_NAME, dir_fd=folder)
    try:
        if stat.S_ISLNK(version.mode):
            os.symlink(version.data, SCRATCH_NAME, dir_fd=folder)
        else:
            _write_scratch(folder, name, version)
        os.rename(SCRATCH_NAME, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(SCRATCH_NAME, dir_fd=folder)


def _write_scratch(folder: int, name: str, version: Version) -> None:
    descriptor = os.open(SCRATCH_NAME, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    with open(descriptor, "wb") as file:
        if version.source:
            with safe_path.open_file(*version.source) as source:
                shutil.copyfileobj(source, file)
                file.flush()
                status = os.fstat(source.fileno())
            os.utime(descriptor, ns=(status.st_atime_ns, status.st_mtime_ns))
        else:
            file.write(version.data)
        with suppress(OSError), safe_path.open_in(folder, name) as old:
            copy_metadata(old.fileno(), descriptor)
        os.fchmod(descriptor, version.mode & 0o777)


def walk(root: Path) -> Iterator[tuple[str, int, list[os.DirEntry[str]]]]:
    """Each folder's path (empty, or ending in a slash), descriptor and entries. Remove an entry to stay out of it."""
    pending = [""]
    while pending:
        prefix = pending.pop()
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError), _opened(root, prefix) as listing:
            folder, entries = listing
            yield prefix, folder, entries
            pending += [f"{prefix}{entry.name}/" for entry in entries if entry.is_dir(follow_symlinks=False)]


@contextmanager
def _opened(root: Path, prefix: str) -> Iterator[tuple[int, list[os.DirEntry[str]]]]:
    with safe_path.open_parent(root, f"{prefix}.") as (folder, _):
        yield folder, list(os.scandir(folder))
