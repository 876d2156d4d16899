"""Long-term memory: `remember` and `recall`, over a workspace's notes and past turns in one SQLite full-text index."""

from __future__ import annotations

import asyncio
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from treadle.core.hooks import AgentState, Hook, TurnState
from treadle.result import Result
from treadle_tools.context import Context
from treadle_tools.frozen import frozen
from treadle_tools.grants import Grant, Proposal
from treadle_tools.output import Output, ToolError
from treadle_tools.text import clip
from treadle_tools.tool import tool

FORMAT = 1
MAX_NOTE = 4000
MAX_TERMS = 32

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE VIRTUAL TABLE IF NOT EXISTS notes USING fts5(text, time UNINDEXED, tokenize='porter unicode61');
CREATE VIRTUAL TABLE IF NOT EXISTS turns USING fts5(text, time UNINDEXED, tokenize='porter unicode61');
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# They match nearly every row, which costs time and ranks nothing.
_COMMON = re.compile(r"an?|and|are|as|at|be|did|do|for|how|i|in|is|it|of|on|or|that|the|this|to|was|we|what|with", re.I)


class Memory(Hook):
    """Offers `remember` and `recall`, and stores each turn's prompt and outcome for later sessions to find."""

    def __init__(self, notes: Notes, earlier: Path | None = None) -> None:
        """`earlier` is the notes of the subfolder that Treadle started in, from when that was a workspace."""
        self._earlier = earlier
        self._notes = notes
        self.tools = [tool(self.remember), tool(access="read")(self.recall)]

    async def open(self, agent: AgentState) -> None:
        if self._earlier and self._earlier.exists():
            await asyncio.to_thread(self._notes.take_in, self._earlier)

    def system_prompt(self, agent: AgentState) -> str:
        if "recall" in agent.tools and self._notes.any():
            return "You saved notes on this project earlier. Use recall when they could help."
        return ""

    async def after_turn(self, turn: TurnState, result: Result) -> Result:
        if result.steps:
            outcome = str(result.answer or result.status) + "".join(f"\nChanged {path}" for path in result.changed[:50])
            await asyncio.to_thread(self._notes.add_turn, turn.prompt, turn.agent.workspace.secrets.redact(outcome))
        return result

    async def remember(self, text: str, context: Context) -> Output:
        """Save a lasting fact about this project for later sessions."""
        proposal = Proposal("remember", "write", "Save a note", Grant("tool", "remember"), text, editable=text)
        edited = await context.ask(proposal)
        await asyncio.to_thread(self._notes.add, text if edited is None else edited)
        if edited is None:
            return Output("Saved.", summary="saved")
        return Output(f"The user changed it. Saved: {edited}", summary="saved", ran_with={"text": edited})

    def recall(self, query: str) -> Output:
        """Search saved notes and past turns, in plain words."""
        saved, turns = self._notes.search(query)
        found = [_line("Note", note) for note in saved] + [_line("Past turn", turn) for turn in turns]
        return Output("\n\n".join(found) or "Nothing matches. Try other words.", summary=f"{len(found)} found")


@frozen
class Note:
    id: int
    text: str
    time: float


class Notes:
    """The stored notes and turns. Each method opens the database afresh, so any thread or process may call it."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def add(self, text: str) -> None:
        with self._open() as db:
            if not db.execute("SELECT 1 FROM notes WHERE text = ?", [_checked(text)]).fetchone():
                db.execute("INSERT INTO notes VALUES (?, ?)", [_checked(text), time.time()])

    def add_turn(self, prompt: str, outcome: str) -> None:
        with self._open() as db:
            text = f"User: {clip(prompt, 8000)}\nOutcome: {clip(outcome, 8000)}"
            db.execute("INSERT INTO turns VALUES (?, ?)", [text, time.time()])

    def take_in(self, other: Path) -> None:
        """Copy what another workspace has stored since the last time. It keeps its own."""
        taken = other.with_name(f"taken-by-{self._path.parent.name}")
        since = taken.stat().st_mtime if taken.exists() else 0
        with Notes(other)._open() as theirs, self._open() as ours:
            for table in ("notes", "turns"):
                rows = theirs.execute(f"SELECT text, time FROM {table} WHERE time > ?", [since])
                ours.executemany(f"INSERT INTO {table} VALUES (?, ?)", rows)
        taken.touch()

    def all(self) -> list[Note]:
        if not self._path.exists():
            return []
        with self._open() as db:
            return [Note(*row) for row in db.execute("SELECT rowid, text, time FROM notes ORDER BY rowid")]

    def any(self) -> bool:
        try:
            return bool(self.all())
        except ToolError:
            return False  # the session can go on without its notes, and `recall` names the fault

    def edit(self, id: int, text: str) -> None:
        self._change("UPDATE notes SET text = ? WHERE rowid = ?", _checked(text), id)

    def delete(self, id: int) -> None:
        self._change("DELETE FROM notes WHERE rowid = ?", id)

    def search(self, query: str, limit: int = 6) -> tuple[list[Note], list[Note]]:
        """The best notes, and passages of the best past turns."""
        words = list(dict.fromkeys(re.findall(r"[^\W_]+", query)))
        telling = [word for word in words if not _COMMON.fullmatch(word)] or words
        if not telling:
            return [], []
        match = " OR ".join(f'"{word}"' for word in telling[:MAX_TERMS])  # quoted, so that no word is syntax
        with self._open() as db:

            def best(table: str, text: str) -> list[Note]:
                sql = f"SELECT rowid, {text}, time FROM {table} WHERE {table} MATCH ? ORDER BY rank LIMIT ?"
                return [Note(*row) for row in db.execute(sql, [match, limit])]

            return best("notes", "text"), best("turns", "snippet(turns, 0, '', '', '…', 64)")

    def _change(self, sql: str, *values: object) -> None:
        with self._open() as db:
            if not db.execute(sql, values).rowcount:
                raise ToolError(f"There is no note {values[-1]}.")

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.touch(mode=0o600)
            with closing(sqlite3.connect(self._path, timeout=10)) as db, db:
                version = db.execute("PRAGMA user_version").fetchone()[0]
                if version > FORMAT:
                    raise ToolError(f"{self._path} has format version {version}; this Treadle reads version {FORMAT}.")
                db.execute("PRAGMA synchronous = OFF")  # still safe from a crash of the program
                if not version:
                    db.executescript(_SCHEMA)
                yield db
        except (sqlite3.Error, OSError) as error:
            raise ToolError(f"Can't use the notes in {self._path}: {error}") from None


def _line(kind: str, note: Note) -> str:
    return f"[{kind}, {time.strftime('%Y-%m-%d', time.localtime(note.time))}] {note.text}"


def _checked(text: str) -> str:
    if not 0 < len(text.strip()) <= MAX_NOTE:
        raise ToolError(f"A note takes from 1 to {MAX_NOTE} characters.")
    return text.strip()
