"""Keeps the store within its limits by dropping the oldest turns, and the content that only they needed."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from treadle_tools.checkpoints.changes import ChangeLog, LogEntry
from treadle_tools.checkpoints.state import CHUNKS, is_file, unpack
from treadle_tools.checkpoints.store import Store, digests

MAX_TURNS = 1000
MAX_DAYS = 30
_DAY_NS = 86_400 * 10**9
_HISTORY = "SELECT before FROM changes UNION ALL SELECT after FROM changes"
_PRESENT = "SELECT state FROM files"
_RECOVERABLE = "SELECT state FROM overwritten"
# The size without the database's overhead and the list of files, which dropping turns doesn't shrink.
_CONTENT = """SELECT (SELECT total(length(data)) FROM chunks)
    + total(length(path)) + total(length(before)) + total(length(after)) FROM changes"""

_Links = list[tuple[Path, os.stat_result]]


def tidy(store: Store, max_bytes: int) -> None:
    """Cheap when there is nothing to do. It drops more than it must, so that it seldom has to."""
    count, oldest = store.db.execute("SELECT count(*), min(ended) FROM turns").fetchone()
    (first_recovery,) = store.db.execute("SELECT min(at) FROM recoveries").fetchone()
    now = time.time_ns()
    expired = now - MAX_DAYS * _DAY_NS
    if count > MAX_TURNS or (count > 1 and oldest < expired):
        entries = _droppable(store)
        old = sum(entry.ended < now - MAX_DAYS * _DAY_NS * 3 // 4 for entry in entries)
        with store.transaction():
            _drop(store, entries[: max(old, count - MAX_TURNS * 3 // 4)])
    elif first_recovery and first_recovery < expired - _DAY_NS:
        with store.transaction():
            _drop(store, [])
    packs, large = _only_copies(store)
    if store.used() + packs > max_bytes:
        with store.transaction():
            make_room(store, max_bytes * 3 // 4, max_bytes)
        large = _only_copies(store)[1]
    _limit_large_files(store, large, max_bytes)


def make_room(store: Store, target: int, max_bytes: int) -> None:
    """Shrink to `target` bytes if that can be done while keeping the latest turn.

    History keeps an eighth of the store however heavy the rest is, as dropping all of it would gain next to nothing.
    """
    _drop(store, [])
    _mark_needed(store, f"{_PRESENT} UNION ALL {_RECOVERABLE}")
    (fixed,) = store.db.execute("SELECT total(length(data)) FROM chunks WHERE digest IN needed").fetchone()
    while entries := _droppable(store):
        packs, _ = _only_copies(store)
        if store.used() + packs <= target or store.db.execute(_CONTENT).fetchone()[0] + packs - fixed <= max_bytes // 8:
            return
        _drop(store, entries[: (len(entries) + 2) // 3])


def _droppable(store: Store) -> list[LogEntry]:
    """Everything before the latest turn. The undos and redos after it go with it."""
    return ChangeLog(store).entries("id < (SELECT max(id) FROM turns WHERE kind = 'turn')", undone=True)


def _only_copies(store: Store) -> tuple[int, _Links]:
    """The links that the workspace no longer shares: the bytes of git's packs, and the other large files."""
    links = [(path, status) for path in store.links.glob("*") if (status := os.lstat(path)).st_nlink == 1]
    packs = sum(status.st_size for path, status in links if path.name.count("-") == 1)  # no time is in their names
    return packs, [(path, status) for path, status in links if path.name.count("-") > 1]


def _limit_large_files(store: Store, files: _Links, max_bytes: int) -> None:
    """They have a limit of their own, so that deleting one doesn't cost the turns before it. The oldest go first."""
    total = sum(status.st_blocks * 512 for _, status in files)
    if total <= max_bytes or total <= (limit := (shutil.disk_usage(store.folder).free + total) // 4):
        return
    latest = "WHERE seq >= (SELECT max(first) FROM turns WHERE kind = 'turn')"
    staying = _mark_needed(store, f"{_RECOVERABLE} UNION ALL SELECT before FROM changes {latest}")
    for path, status in sorted(files, key=lambda file: file[1].st_ctime_ns):
        if total > limit and path not in staying:
            path.unlink()
            total -= status.st_blocks * 512


def _drop(store: Store, entries: list[LogEntry]) -> None:
    db = store.db
    for entry in entries:
        db.execute(
            "INSERT OR REPLACE INTO pruned SELECT session, number FROM turns WHERE id = ? AND kind = 'turn'",
            (entry.id,),
        )
        db.execute("DELETE FROM turns WHERE id = ?", (entry.id,))
    db.execute("DELETE FROM changes WHERE seq < (SELECT min(first) FROM turns)")
    db.execute("DELETE FROM uncovered WHERE turn NOT IN (SELECT id FROM turns)")

    expired = time.time_ns() - MAX_DAYS * _DAY_NS
    db.execute("DELETE FROM recoveries WHERE at < ?", (expired,))
    db.execute("DELETE FROM overwritten WHERE recovery NOT IN (SELECT id FROM recoveries)")
    for kept in (store.folder / "kept").glob("*"):
        with suppress(OSError):
            if kept.stat().st_mtime_ns < expired:
                shutil.rmtree(kept)

    links = _mark_needed(store, f"{_PRESENT} UNION ALL {_HISTORY} UNION ALL {_RECOVERABLE}")
    db.execute("DELETE FROM chunks WHERE digest NOT IN needed")
    for link in set(store.links.glob("*")) - links:
        link.unlink()


def _mark_needed(store: Store, states: str) -> set[Path]:
    """Fill the table `needed` with the chunks of the states that this query gives, and return their links."""
    db = store.db
    db.execute("CREATE TEMP TABLE IF NOT EXISTS needed (digest BLOB PRIMARY KEY) WITHOUT ROWID")
    db.execute("DELETE FROM needed")
    links = set()
    for (packed,) in db.execute(states):
        if (state := unpack(packed)) and is_file(state):
            if state.ref.startswith(CHUNKS):
                db.executemany("INSERT OR IGNORE INTO needed VALUES (?)", zip(digests(state.ref)))
            else:
                links.add(store.link_path(state.ref))
    return links
