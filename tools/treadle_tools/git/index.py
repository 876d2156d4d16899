"""Finds a folder's repository and reads its index, without running git or anything that its config names."""

import hashlib
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile, zip_longest
from pathlib import Path
from typing import NamedTuple

from treadle_tools.disk.safe_path import read_start

MAX_INDEX_BYTES = 256 * 2**20
_HASHES = {20: "sha1", 32: "sha256"}  # by size; nothing in an index says which one its repository uses
_GITLINK = 0o160000
_EXTENDED = 0x4000
_NAME_LENGTH = 0xFFF


class IndexEntry(NamedTuple):
    """What is staged for a path, without the file times that git only caches."""

    path: bytes
    mode: int
    digest: bytes
    flags: int

    def holds(self, content: bytes) -> bool:
        return blob_name(content, _HASHES[len(self.digest)]) == self.digest.hex()


_Record = tuple[IndexEntry, bytes]  # with the bytes that come before its path


def blob_name(content: bytes, kind: str) -> str:
    return hashlib.new(kind, b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()


def repository_of(folder: Path) -> Path | None:
    """The top of the work tree that holds this folder."""
    return next((top for top in (folder, *folder.parents) if os.path.lexists(top / ".git")), None)


def staged(top: Path, wanted: Callable[[str], bool]) -> dict[str, IndexEntry]:
    """The wanted paths in a work tree's index. A damaged index has none."""
    pointer = read_start(top, ".git", 4096)  # in a linked work tree or a submodule
    git_dir = top / (os.fsdecode(pointer).removeprefix("gitdir:").strip(" \r\n\0") if pointer else ".git")
    try:
        status = os.stat(git_dir / "index")
    except (OSError, ValueError):
        return {}
    return _staged(git_dir, wanted, stamp=(status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=16)
def _staged(git_dir: Path, wanted: Callable[[str], bool], stamp: object) -> dict[str, IndexEntry]:
    index = read_start(git_dir, "index", MAX_INDEX_BYTES) or b""
    for size in _HASHES:
        with suppress(ValueError):
            entries = takewhile(lambda entry: len(entry.path) <= _NAME_LENGTH, _entries(index, size))
            return {path: entry for entry in entries if wanted(path := os.fsdecode(entry.path))}
    return {}


def same_staging(one: bytes, other: bytes) -> bool:
    """Whether two indexes differ by no more than a refresh."""
    for size in _HASHES:
        with suppress(ValueError):
            if all(a == b for a, b in zip_longest(_entries(one, size), _entries(other, size))):
                return True
    return False


def differences(one: bytes, other: bytes) -> set[bytes]:
    """The paths that two indexes stage differently. Raises ValueError if they can't be read."""
    old, new = _by_path(one), _by_path(other)
    return {path for path in old.keys() | new.keys() if _staging(old, path) != _staging(new, path)}


def revert(now: bytes, before: bytes, after: bytes) -> bytes:
    """`now`, less the changes from `before` to `after` that still stand. Raises ValueError as `differences` does."""
    merged, old, new = _by_path(now), _by_path(before), _by_path(after)
    for path in old.keys() | new.keys():
        if _staging(old, path) != _staging(new, path) == _staging(merged, path):
            merged[path] = old.get(path, [])
    rows = [row for path in sorted(merged) for row in merged[path]]
    version = 3 if any(entry.flags & _EXTENDED for entry, _ in rows) else 2
    body = bytearray(struct.pack(">4sII", b"DIRC", version, len(rows)))
    for entry, head in rows:
        # Git trusts a file's times only if they are older than the index. This one is new, so they are left out.
        record = bytes(24) + head[24:36] + bytes(4) + head[40:] + entry.path
        body += record + bytes(8 - len(record) % 8)
    kind = _HASHES[len(rows[0][0].digest)] if rows else "sha1"
    return bytes(body) + hashlib.new(kind, body, usedforsecurity=False).digest()


def _by_path(index: bytes) -> dict[bytes, list[_Record]]:
    """Each path's entries: one, or up to three in a conflict."""
    for size in _HASHES if index else ():
        with suppress(ValueError):
            found: dict[bytes, list[_Record]] = {}
            for record in _records(index, size, whole=True):
                found.setdefault(record[0].path, []).append(record)
            return found
    if index:
        raise ValueError("not an index that can be rewritten")
    return {}


def _staging(index: dict[bytes, list[_Record]], path: bytes) -> list[IndexEntry]:
    return [entry for entry, _ in index.get(path, ())]


def gitlinks(index: bytes) -> set[bytes]:
    """The paths of the nested repositories that git will look into, even if the index is damaged further on."""
    found: set[bytes] = set()
    if _GITLINK.to_bytes(4) in index:
        for size in _HASHES:
            with suppress(ValueError):
                found.update(entry.path for entry in _entries(index, size) if entry.mode & 0o170000 == _GITLINK)
    return found


def _entries(index: bytes, hash_size: int) -> Iterator[IndexEntry]:
    return (entry for entry, _ in _records(index, hash_size))


def _records(index: bytes, hash_size: int, *, whole: bool = False) -> Iterator[_Record]:
    """Versions 2 to 4 of the format that gitformat-index(5) describes. Raises ValueError for anything else.

    With `whole`, also for a split or sparse index, whose entries don't tell all.
    """
    head = struct.Struct(f">24xI12x{hash_size}sH")
    try:
        magic, version, count = struct.unpack_from(">4sII", index)
        if magic != b"DIRC" or version not in (2, 3, 4):
            raise ValueError("not a git index")
        start = 12
        path = b""
        for _ in range(count):
            mode, digest, flags = head.unpack_from(index, start)
            at = start + head.size
            if flags & _EXTENDED:
                flags |= int.from_bytes(index[at : at + 2]) << 16
                at += 2
            fields = index[start:at]
            kept = b""
            if version == 4:  # a path is the previous one less its last few bytes, plus a new ending
                drop = index[at] & 0x7F
                while index[at] & 0x80 and drop <= len(path):
                    at += 1
                    drop = (drop + 1) << 7 | index[at] & 0x7F
                kept = path[: len(path) - drop]
                at = at + 1
            end = index.index(b"\0", at)
            path = kept + index[at:end]
            if flags & _NAME_LENGTH != min(len(path), _NAME_LENGTH):
                raise ValueError("not this size of hash")
            start = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
            yield IndexEntry(path, mode, digest, flags), fields
        while whole and start < len(index) - hash_size:
            if not index[start : start + 1].isupper():  # an extension that a reader may not skip
                raise ValueError("a split or sparse index")
            start += 8 + int.from_bytes(index[start + 4 : start + 8])
    except (struct.error, IndexError):
        raise ValueError("a damaged git index") from None
