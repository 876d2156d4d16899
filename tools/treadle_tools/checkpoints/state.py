"""What undo knows about one path at one moment."""

import os
import stat
import struct
import time
from dataclasses import dataclass, field
from typing import Literal

# The first byte of a file's `ref` says where its content is.
CHUNKS = b"="  # in the store, under the digests that follow
LINKED = b"@"  # a hard link in the store, under the name that follows
UNSAVED = b"?"  # nowhere, unless it was linked under the inode, size and time that follow just before a write

# A folder's `ref` is empty, unless undo doesn't look inside it.
REBUILDABLE = b"~"
REPLACED = b"~replaced"  # what a rebuildable folder held before a reinstall
LOCKED = UNSAVED  # unreadable, or nested too deep

# How a change came to count as the agent's.
# tool: a file tool made it, or undo
# logged: the kernel saw a command make it
# shared: the kernel saw a command write the path, and someone else wrote it too
# command: it came during a command that has no write log
# approved: the same, in a command that the user let out of the sandbox, which the git guard leaves alone
# job: it came between steps, while such a command ran in the background
# late: it came after Treadle was killed in such a command
How = Literal["tool", "logged", "shared", "command", "approved", "job", "late"]

CLOCK_SLACK_NS = 20_000_000  # file times lag the clock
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
    return state is not None and is_dir(state) and state.ref.startswith(REBUILDABLE)


def is_unsaved(state: State | None) -> bool:
    return state is not None and not is_link(state) and state.ref.startswith(UNSAVED)


def identity(status: os.stat_result) -> bytes:
    """The `ref` of a file whose content is not in the database."""
    return UNSAVED + f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}".encode()


def state_of(status: os.stat_result, folder: int | None, name: str) -> State | None:
    """A path's state, without reading a file's content. Sockets and devices hold nothing, and have none."""
    ref = b""
    if stat.S_ISREG(status.st_mode):
        ref = identity(status)
    elif stat.S_ISLNK(status.st_mode):
        ref = os.fsencode(os.readlink(name, dir_fd=folder))
    elif not stat.S_ISDIR(status.st_mode) and not stat.S_ISFIFO(status.st_mode):
        return None
    return State(status.st_mode, ref, status.st_uid, status.st_gid)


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
    tick = 2_000_000_000 if changed % 1_000_000_000 == 0 else CLOCK_SLACK_NS
    if abs(time.time_ns() - changed) < tick:
        return 0
    return hash((status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, changed)) or 1
