"""Keeps the store within its limits by dropping the oldest turns, and the content that only they needed."""

import os
import shutil
import time
from pathlib import Path

from treadle_tools.checkpoints.changes import ChangeLog, LogEntry
from treadle_tools.checkpoints.state import CHUNKS, LINKED, is_file, unpack
from treadle_tools.checkpoints.store import Store, digests

MAX_TURNS = 1000
MAX_DAYS = 30
_DAY_NS = 86_400 * 10**9


def tidy(store: Store, max_bytes: int) -> None:
    """Cheap when there is nothing to do. It drops more than it must, so that it seldom has to."""
    count, oldest = store.db.execute("SELECT count(*), min(ended) FROM turns").fetchone()
    now = time.time_ns()
    if count > MAX_TURNS or (count > 1 and oldest < now - MAX_DAYS * _DAY_NS):
        entries = _droppable(store)
        old = sum(entry.ended < now - MAX_DAYS * _DAY_NS * 3 // 4 for entry in entries)
        with store.transaction():
            _drop(store, entries[: max(old, count - MAX_TURNS * 3 // 4)])
    if _size(store) > max_bytes:
        with store.transaction():
            make_room(store, max_bytes * 3 // 4)


def make_room(store: Store, target: int) -> None:
    """Shrink to `target` bytes if that can be done while keeping the latest turn."""
    _drop(store, [])
    while _size(store) > target and (entries := _droppable(store)):
        _drop(store, entries[: (len(entries) + 2) // 3])


def _droppable(store: Store) -> list[LogEntry]:
    """Everything before the latest turn. The undos and redos after it go with it."""
    return ChangeLog(store).entries("id < (SELECT max(id) FROM turns WHERE kind = 'turn')", undone=True)


def _size(store: Store) -> int:
    beside = (
        Path(folder, name)
        for top in ("links", "kept")
        for folder, _, names in os.walk(store.folder / top)
        for name in names
    )
    # A link costs nothing while the workspace has the file too.
    return store.used() + sum(status.st_size for status in map(os.lstat, beside) if status.st_nlink == 1)


def _drop(store: Store, entries: list[LogEntry]) -> None:
    db = store.db
    for entry in entries:
        db.execute(
            "INSERT OR REPLACE INTO pruned SELECT session, number FROM turns WHERE id = ? AND kind = 'turn'",
            (entry.id,),
        )
        db.execute("DELETE FROM turns WHERE id = ?", (entry.id,))
        shutil.rmtree(store.folder / "kept" / str(entry.id), ignore_errors=True)
    db.execute("DELETE FROM changes WHERE seq < (SELECT min(first) FROM turns)")

    links = set()
    db.execute("CREATE TEMP TABLE IF NOT EXISTS needed (digest BLOB PRIMARY KEY) WITHOUT ROWID")
    states = "SELECT state FROM files UNION ALL SELECT before FROM changes UNION ALL SELECT after FROM changes"
    for (packed,) in db.execute(states):
        if (state := unpack(packed)) and is_file(state):
            if state.ref.startswith(CHUNKS):
                db.executemany("INSERT OR IGNORE INTO needed VALUES (?)", zip(digests(state.ref)))
            elif state.ref.startswith(LINKED):
                links.add(store.link_path(state.ref))
    db.execute("DELETE FROM chunks WHERE digest NOT IN needed")
    db.execute("DELETE FROM needed")
    for link in set(store.links.glob("*")) - links:
        link.unlink()
