"""What undo knows about one path at one moment."""

import os
import stat
import struct
import time
from dataclasses import dataclass, field

# The first byte of a file's `ref` says where its content is.
CHUNKS = b"="  # in the store, under the digests that follow
LINKED = b"@"  # a hard link in the store, under the name that follows
UNSAVED = b"?"  # nowhere; the inode, size and time that follow only tell versions apart

# A folder's `ref` is empty, unless undo doesn't look inside it.
REBUILDABLE = b"~"
LOCKED = UNSAVED  # unreadable, or nested too deep

_HEAD = struct.Struct("<HII")


@dataclass(frozen=True, slots=True)
class State:
    """A missing path has no state: None. A symbolic link's `ref` is its target."""

    mode: int
    ref: bytes = b""
    # Only root can put these back, so a difference in them is not a change.
    uid: int = field(default=0, compare=False)
    gid: int = field(default=0, compare=False)


def is_dir(state: State | None) -> bool:
    return state is not None and stat.S_ISDIR(state.mode)


def is_file(state: State | None) -> bool:
    return state is not None and stat.S_ISREG(state.mode)


def is_link(state: State | None) -> bool:
    return state is not None and stat.S_ISLNK(state.mode)


def is_rebuildable(state: State | None) -> bool:
    return state is not None and is_dir(state) and state.ref == REBUILDABLE


def is_unsaved(state: State | None) -> bool:
    return state is not None and not is_link(state) and state.ref.startswith(UNSAVED)


def pack(state: State | None) -> bytes | None:
    return None if state is None else _HEAD.pack(state.mode, state.uid, state.gid) + state.ref


def unpack(data: bytes | None) -> State | None:
    if data is None:
        return None
    mode, uid, gid = _HEAD.unpack_from(data)
    return State(mode, data[_HEAD.size :], uid, gid)


def stamp(status: os.stat_result) -> int:
    """A number that differs once a path has changed, or 0 if it changed too recently to tell.

    File times tick coarsely, so a second write within the same tick would leave them as they are.
    """
    changed = status.st_ctime_ns
    tick = 2_000_000_000 if changed % 1_000_000_000 == 0 else 20_000_000
    if abs(time.time_ns() - changed) < tick:
        return 0
    return hash((status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, changed)) or 1
