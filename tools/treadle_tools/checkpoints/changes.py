"""Every change to the workspace since the oldest turn that can be undone, in order, the user's included."""

import os
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from treadle_tools.checkpoints.claims import How, TurnRef
from treadle_tools.checkpoints.state import State, pack, unpack
from treadle_tools.checkpoints.store import Store


class LogEntry(NamedTuple):
    """A turn that changed something, or an undo or a redo."""

    id: int
    session: str
    number: int
    prompt: str
    started: int
    ended: int
    first: int  # no change of its own comes before this `seq`


@dataclass(slots=True)
class Change:
    path: str
    git_dir: str | None
    before: State | None
    after: State | None
    turn: int | None = None
    how: How | None = None

    @property
    def doubtful(self) -> bool:
        """It may be the user's, and taking it back would destroy something. Bringing a file back never does."""
        return self.how in ("job", "late") and self.after is not None


class ChangeLog:
    """The stored list of changes, grouped into entries: one for each turn, undo or redo."""

    def __init__(self, store: Store) -> None:
        self._db = store.db

    def last(self) -> int:
        row = self._db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'changes'").fetchone()
        return int(row[0]) if row else 0

    def is_empty(self) -> bool:
        return self._db.execute("SELECT 1 FROM turns LIMIT 1").fetchone() is None

    def entry_for(self, turn: TurnRef) -> int:
        """The id to record a turn's changes under. A turn that goes on after being undone gets a new one."""
        if found := self.entries("key = ?", turn.key):
            self.extend(turn)
            return found[0].id
        prompt = turn.prompt.encode(errors="replace").decode()
        values = (turn.key, turn.kind, turn.session, turn.number, prompt, turn.started, time.time_ns(), self.last() + 1)
        return self._db.execute("INSERT INTO turns VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL)", values).lastrowid or 0

    def extend(self, turn: TurnRef) -> None:
        self._db.execute("UPDATE turns SET ended = ? WHERE key = ? AND undone_by IS NULL", (time.time_ns(), turn.key))

    def entries(self, where: str, *values: str | int, undone: bool = False) -> list[LogEntry]:
        """Oldest first, and without the undone ones unless asked."""
        standing = "" if undone else "AND undone_by IS NULL"
        query = f"SELECT {', '.join(LogEntry._fields)} FROM turns WHERE {where} {standing} ORDER BY id"
        return [LogEntry(*row) for row in self._db.execute(query, values)]

    def mark_undone(self, entries: Iterable[LogEntry], by: int) -> None:
        """Undoing an undo makes its turns stand again."""
        for entry in entries:
            self._db.execute("UPDATE turns SET undone_by = NULL WHERE undone_by = ?", (entry.id,))
            self._db.execute("UPDATE turns SET undone_by = ? WHERE id = ?", (by, entry.id))

    def add(self, change: Change) -> None:
        git_dir = change.git_dir and os.fsencode(change.git_dir)
        values = (change.turn, change.how, os.fsencode(change.path), git_dir, pack(change.before), pack(change.after))
        self._db.execute("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?)", values)

    def fill_in(self, path: str, unsaved: State, saved: State) -> None:
        """Content that found no room at first has been saved after all."""
        for column in ("before", "after"):
            query = f"UPDATE changes SET {column} = ? WHERE path = ? AND {column} = ?"
            self._db.execute(query, (pack(saved), os.fsencode(path), pack(unsaved)))

    def since(self, first: int, turns: Collection[int] | None = None) -> Iterator[Change]:
        query = "SELECT turn, how, path, git_dir, before, after FROM changes WHERE seq >= ? ORDER BY seq"
        for turn, how, path, git_dir, before, after in self._db.execute(query, (first,)):
            if turns is None or turn in turns:
                folder = git_dir and os.fsdecode(git_dir)
                yield Change(os.fsdecode(path), folder, unpack(before), unpack(after), turn, how)

    def of(self, entries: list[LogEntry], since: int = 0) -> Iterator[Change]:
        if entries:
            yield from self.since(max(since, entries[0].first), {entry.id for entry in entries})

    def outer_git_dirs(self) -> list[str]:
        query = "SELECT DISTINCT git_dir FROM changes WHERE substr(git_dir, 1, 1) = CAST('/' AS BLOB)"
        return [os.fsdecode(git_dir) for (git_dir,) in self._db.execute(query)]

    def pruned_through(self, session: str) -> int | None:
        """The last of a session's turns that has been dropped to make room."""
        row = self._db.execute("SELECT number FROM pruned WHERE session = ?", (session,)).fetchone()
        return int(row[0]) if row else None


def net(changes: Iterable[Change]) -> dict[str, Change]:
    """From each path's first state to its last, without the paths that ended as they began."""
    merged: dict[str, Change] = {}
    for change in changes:
        merged.setdefault(change.path, change).after = change.after
    return {path: change for path, change in merged.items() if change.before != change.after}
