"""What undo and the git guard have overwritten. It is kept for 30 days, whatever happens to the turns."""

import os
import time
from collections.abc import Iterable
from typing import NamedTuple

from treadle_tools.checkpoints.changes import Change
from treadle_tools.checkpoints.state import State, is_dir, pack, unpack
from treadle_tools.checkpoints.store import Store


class Recovery(NamedTuple):
    """The files that one undo, redo or revert replaced or removed."""

    id: int
    at: int  # nanoseconds since the epoch
    title: str
    paths: list[str]


def keep_overwritten(store: Store, title: str, steps: Iterable[Change]) -> int | None:
    """Call this before the steps are written. Returns the recovery's id, if they overwrite anything."""
    rows = [(os.fsencode(step.path), pack(step.before)) for step in steps if step.before and not is_dir(step.before)]
    if not rows:
        return None
    values = (time.time_ns(), title.encode(errors="replace").decode())
    recovery = store.db.execute("INSERT INTO recoveries VALUES (NULL, ?, ?)", values).lastrowid
    store.db.executemany("INSERT INTO overwritten VALUES (?, ?, ?)", ((recovery, *row) for row in rows))
    return recovery


def recoveries(store: Store) -> list[Recovery]:
    """Newest first."""
    rows = store.db.execute("SELECT id, at, title FROM recoveries ORDER BY id DESC")
    found = {id: Recovery(id, at, title, []) for id, at, title in rows}
    for recovery, path in store.db.execute("SELECT recovery, path FROM overwritten ORDER BY path"):
        found[recovery].paths.append(os.fsdecode(path))
    return list(found.values())


def overwritten(store: Store, recovery: int) -> dict[str, State]:
    rows = store.db.execute("SELECT path, state FROM overwritten WHERE recovery = ?", (recovery,))
    return {os.fsdecode(path): state for path, packed in rows if (state := unpack(packed))}
