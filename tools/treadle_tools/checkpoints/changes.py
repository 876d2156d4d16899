"""Every change to the workspace since the oldest turn that can be undone, in order, the user's included."""

import os
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from treadle_tools.checkpoints.state import How, State, pack, unpack
from treadle_tools.checkpoints.store import Store
from treadle_tools.checkpoints.turn_ref import TurnRef


class LogEntry(NamedTuple):
    """A turn that changed something, or an undo or a redo."""

    id: int
    session: str
    number: int
    prompt: str
    started: int
    ended: int
    first: int  # no change of its own comes before this `seq`
    key: str


@dataclass(slots=True)
class Change:
    path: str
    git_dir: str | None
    before: State | None
    after: State | None
    turn: int | None = None
    how: How | None = None
    seq: int = 0  # its place in the log

    @property
    def unclaimed(self) -> bool:
        """It is as likely the user's, and taking it back would destroy something. Bringing a file back never does."""
        return self.how in ("job", "late") and self.after is not None

    @property
    def doubtful(self) -> bool:
        """Taking it back could take some of the user's work along."""
        return self.unclaimed or self.how == "shared"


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
        if found := self.entries_of(turn):
            self.extend(turn)
            return found[0].id
        prompt = turn.prompt.encode(errors="replace").decode()
        values = (turn.key, turn.kind, turn.session, turn.number, prompt, turn.started, time.time_ns(), self.last() + 1)
        query = "INSERT INTO turns VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?)"
        return self._db.execute(query, (*values, turn.part_of, turn.finished)).lastrowid or 0

    def extend(self, turn: TurnRef) -> None:
        self._db.execute("UPDATE turns SET ended = ? WHERE key = ? AND undone_by IS NULL", (time.time_ns(), turn.key))

    def entries(self, where: str, *values: str | int, undone: bool = False) -> list[LogEntry]:
        """Oldest first, and without the undone ones unless asked."""
        standing = "" if undone else "AND undone_by IS NULL"
        query = f"SELECT {', '.join(LogEntry._fields)} FROM turns WHERE {where} {standing} ORDER BY id"
        return [LogEntry(*row) for row in self._db.execute(query, values)]

    def entries_of(self, turn: TurnRef) -> list[LogEntry]:
        return self.entries("key = ?", turn.key)

    def turns(self, session: str | None, *, undone: bool = False) -> list[LogEntry]:
        """Of one session, or of all."""
        if session is None:
            return self.entries("kind = 'turn'", undone=undone)
        return self.entries("kind = 'turn' AND session = ?", session, undone=undone)

    def mark_undone(self, entries: Iterable[LogEntry], by: int) -> None:
        """Undoing an undo makes its turns stand again."""
        for entry in entries:
            self._db.execute("UPDATE turns SET undone_by = NULL WHERE undone_by = ?", (entry.id,))
            self._db.execute("UPDATE turns SET undone_by = ? WHERE id = ?", (by, entry.id))

    def finish(self, entry: int) -> None:
        """An undo or redo has taken back all of its entries, so it is no longer a part of them."""
        self._db.execute("UPDATE turns SET finished = 1, part_of = NULL WHERE id = ?", (entry,))

    def unfinished(self, entries: list[LogEntry]) -> LogEntry | None:
        """An undo or redo of these that was killed, or ran out of room."""
        return next(iter(self.entries("part_of = ? AND NOT finished", entries[-1].id)), None)

    def ids_of(self, entries: list[LogEntry]) -> set[int]:
        """With those of the undos that have taken back a part of them."""
        ids = {entry.id for entry in entries}
        parts = self._db.execute("SELECT id, part_of FROM turns WHERE id > ? AND undone_by IS NULL", (entries[0].id,))
        return ids | {part for part, whole in parts if whole in ids}

    def first_changes(self, path: str, suffix: str) -> dict[str, Change]:
        """The first change to this path, and to each path with this suffix."""
        where = "path = ? OR substr(path, ?) = ? ORDER BY seq DESC"
        return {change.path: change for change in self._select(where, os.fsencode(path), -len(suffix), suffix.encode())}

    def by_turns(self, path: str) -> Iterator[Change]:
        """The agent's changes to a path, undone ones included."""
        return self._select("path = ? AND turn IN (SELECT id FROM turns WHERE kind = 'turn')", os.fsencode(path))

    def was_made_by_a_turn(self, path: str) -> bool:
        return any(change.after for change in self.by_turns(path))

    def add(self, change: Change) -> None:
        git_dir = change.git_dir and os.fsencode(change.git_dir)
        values = (change.turn, change.how, os.fsencode(change.path), git_dir, pack(change.before), pack(change.after))
        self._db.execute("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?)", values)

    def fill_in(self, path: str, unsaved: State, saved: State) -> None:
        """Content that found no room at first has been saved after all."""
        for column in ("before", "after"):
            query = f"UPDATE changes SET {column} = ? WHERE path = ? AND {column} = ?"
            self._db.execute(query, (pack(saved), os.fsencode(path), pack(unsaved)))

    def since(self, first: int, turns: Collection[int | None] | None = None) -> Iterator[Change]:
        return self._select("seq >= ? ORDER BY seq", first, turns=turns)

    def _select(self, where: str, *values: object, turns: Collection[int | None] | None = None) -> Iterator[Change]:
        query = f"SELECT seq, turn, how, path, git_dir, before, after FROM changes WHERE {where}"
        for seq, turn, how, path, git_dir, before, after in self._db.execute(query, values):
            if turns is None or turn in turns:
                folder = git_dir and os.fsdecode(git_dir)
                yield Change(os.fsdecode(path), folder, unpack(before), unpack(after), turn, how, seq)

    def of(self, entries: list[LogEntry], since: int = 0) -> Iterator[Change]:
        if entries:
            yield from self.since(max(since, entries[0].first), self.ids_of(entries))

    def outside(self) -> list[str]:
        """The folders outside the workspace in which turns have changed something."""
        query = """
            SELECT DISTINCT git_dir FROM changes WHERE substr(git_dir, 1, 1) = CAST('/' AS BLOB) AND turn NOT NULL
            UNION SELECT folder FROM added WHERE EXISTS (
                SELECT 1 FROM changes WHERE turn NOT NULL AND substr(path, 1, length(folder)) = folder)"""
        return [os.fsdecode(folder) for (folder,) in self._db.execute(query)]

    def note_added(self, folders: Iterable[str]) -> None:
        self._db.executemany("INSERT OR IGNORE INTO added VALUES (?)", zip(map(os.fsencode, folders)))

    def note_uncovered(self, entry: int, folders: Iterable[str]) -> None:
        rows = ((entry, os.fsencode(folder)) for folder in folders)
        self._db.executemany("INSERT OR IGNORE INTO uncovered VALUES (?, ?)", rows)

    def uncovered(self, entries: list[LogEntry]) -> list[str]:
        """The granted paths outside undo's reach that these turns wrote in."""
        ids = {entry.id for entry in entries}
        return sorted({os.fsdecode(path) for turn, path in self._db.execute("SELECT * FROM uncovered") if turn in ids})

    def pruned_through(self, session: str) -> int | None:
        """The last of a session's turns that has been dropped to make room."""
        row = self._db.execute("SELECT number FROM pruned WHERE session = ?", (session,)).fetchone()
        return int(row[0]) if row else None


def net(changes: Iterable[Change]) -> dict[str, Change]:
    """From each path's first state to its last, without the paths that ended as they began."""
    merged: dict[str, Change] = {}
    for change in changes:
        first = merged.setdefault(change.path, change)
        first.after = change.after
    return {path: change for path, change in merged.items() if change.before != change.after}
