"""Finds the processes that have a file open, so that it isn't replaced under them."""

import fcntl
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_SQLITE_FILES = ("-wal", "-shm", "-journal")
_COMPANIONS = (*_SQLITE_FILES, ".wal", "-lock")  # also DuckDB's and LMDB's


class Holder(NamedTuple):
    """A process with a file open."""

    path: str
    pid: int
    writing: bool


def main_file(path: str) -> str:
    """The database that a journal belongs to. Any other path is its own."""
    if path.endswith(_COMPANIONS):
        return next(path.removesuffix(suffix) for suffix in _COMPANIONS if path.endswith(suffix))
    return path


def holders(paths: Collection[str], pids: Iterable[int] | None = None) -> Iterator[Holder]:
    """Among the given processes, or all that this user may look into. Only Linux tells."""
    names = set(map(os.path.basename, paths))
    inodes: dict[tuple[int, int], str] | None = None
    for pid in () if not paths else _every_process() if pids is None else pids:
        for link, target in descriptors(pid):
            # By inode, since a container has other paths. The name comes first, as a remote file is slow to ask.
            if os.path.basename(target) in names:
                with suppress(OSError):
                    inodes = _inodes(paths) if inodes is None else inodes
                    status = os.stat(link)
                    if path := inodes.get((status.st_dev, status.st_ino)):
                        yield Holder(path, pid, _is_for_writing(link))


def is_fed_by_pipeline(descriptor: int) -> bool:
    """Whether an earlier command of this process's pipeline can still write to it. A parent doesn't count."""
    parents = [os.getpid()]
    with suppress(OSError):
        while True:
            parents.append(int(Path(f"/proc/{parents[-1]}/status").read_bytes().partition(b"\nPPid:")[2].split()[0]))
    pipe = f"pipe:[{os.fstat(descriptor).st_ino}]"
    for pid in set(_every_process()) - set(parents):
        with suppress(OSError):
            writes = (target == pipe and _is_for_writing(link) for link, target in descriptors(pid))
            if os.getpgid(pid) == os.getpgrp() and any(writes):
                return True
    return False


def is_locked(path: Path) -> bool:
    """Whether another process holds a lock on it, as a database does. This works for any user, and on macOS."""
    with suppress(OSError), open(path, "rb+", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW)) as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return True
    return False


def sandboxed_processes() -> set[int]:
    """Those of this process's descendants that are under a seccomp filter which it is not under."""
    own = _filters(os.getpid())
    return {pid for pid in descendants(os.getpid()) if _filters(pid) > own}


def descendants(pid: int) -> list[int]:
    found = [pid]
    for parent in found:  # grows
        for thread in _listing(f"/proc/{parent}/task"):
            with suppress(OSError):
                found += map(int, Path(f"/proc/{parent}/task/{thread}/children").read_bytes().split())
    return found[1:]


def descriptors(pid: int) -> Iterator[tuple[str, str]]:
    """Each one's link in /proc, and what that leads to."""
    for link in (f"/proc/{pid}/fd/{number}" for number in _listing(f"/proc/{pid}/fd")):
        with suppress(OSError):
            yield link, os.readlink(link)


def _is_for_writing(link: str) -> bool:
    return bool(os.lstat(link).st_mode & 0o200)


def _filters(pid: int) -> int:
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{pid}/status").read_bytes()
        count = status.partition(b"\nSeccomp_filters:")[2] or status.partition(b"\nSeccomp:")[2]  # before Linux 5.9
        return int(count.split()[0])
    return 0


def _every_process() -> list[int]:
    return [int(name) for name in _listing("/proc") if name.isdigit()]


def _listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _inodes(paths: Iterable[str]) -> dict[tuple[int, int], str]:
    inodes = {}
    for path in paths:
        with suppress(OSError):
            status = os.lstat(path)
            inodes[status.st_dev, status.st_ino] = path
    return inodes
