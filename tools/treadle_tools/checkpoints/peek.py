"""Quick looks at a store, for choosing among several. They take no lock, and change nothing."""

import json
import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from treadle_tools.checkpoints.state import stamp

DATABASE = "store.db"
_LATEST = "latest"
_SAMPLE = 200


class LatestTurn(NamedTuple):
    """The turn that began last, which the database knows nothing of unless it changed something."""

    session: str
    started: int


def note_latest(store: Path, turn: LatestTurn | None) -> None:
    with suppress(OSError):
        if turn is None:
            (store / _LATEST).unlink()
        else:
            store.mkdir(0o700, parents=True, exist_ok=True)
            (store / _LATEST).write_text(json.dumps(turn))


def latest(store: Path) -> LatestTurn | None:
    with suppress(OSError, ValueError, TypeError):
        return LatestTurn(*json.loads((store / _LATEST).read_bytes()))
    return None


def last_worked(store: Path, *, undone: bool = False, idle: bool = False) -> int:
    """When the last turn that still stands ended, or with `undone` the last undo. 0 if there is none.

    With `idle`, a latest turn that changed nothing counts too.
    """
    query = "SELECT max(ended) FROM turns WHERE kind = ? AND undone_by IS NULL"
    times = [ended or 0 for (ended,) in _ask(store, query, "undo" if undone else "turn")]
    turn = latest(store) if idle else None
    return max([*times, turn.started if turn else 0])


def has_seen(store: Path, root: Path) -> bool:
    """Whether a folder holds one of the very files that the store last saw, as it would after a rename."""
    for folder, name, mark in _ask(store, "SELECT folder, name, stamp FROM files WHERE stamp LIMIT ?", _SAMPLE):
        with suppress(OSError):
            if not folder.startswith(b"/") and stamp(os.lstat(os.path.join(bytes(root), folder, name))) == mark:
                return True
    return False


def _ask(store: Path, query: str, *values: object) -> list[Any]:
    try:
        with closing(sqlite3.connect(f"{(store / DATABASE).absolute().as_uri()}?mode=rw", uri=True, timeout=1)) as db:
            return db.execute(query, values).fetchall()
    except sqlite3.Error:
        return []
