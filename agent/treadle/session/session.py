"""A saved conversation: its transcript in memory, kept in step with its log on disk."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from pathlib import Path

from treadle.config.state_dirs import StateDirs
from treadle.errors import UsageError
from treadle.event_file import read_events
from treadle.events import ASIDES, Delegated, Event, Replied, Rewound, TurnStarted, is_durable, to_json
from treadle.result import Result, Usage, add_cost
from treadle.session.index import note_use
from treadle.session.log import FORMAT, LogFile
from treadle.session.transcript import Transcript


class Session:
    """A saved conversation. Each event that is recorded goes to the log and to the transcript."""

    def __init__(self, path: Path, dirs: StateDirs) -> None:
        self.path = path
        self.id = path.stem
        self.transcript = Transcript()
        self.turns: list[tuple[int, str]] = []  # each one's number and prompt, less those rewound
        self.last_turn = 0  # numbers are never used twice, since checkpoints are filed under them
        self.last_done = 0  # the last turn that ended as `done`
        self.usage = Usage()
        self.cost_usd: float | None = 0.0
        self.keep_warm_usd = 0.0  # the part of that which kept the cache alive
        self.seconds = 0.0  # of its finished turns
        self._dirs = dirs
        self._log: LogFile | None = None

    @classmethod
    def new(cls, dirs: StateDirs) -> Session:
        """Nothing is written until the first turn."""
        return cls(dirs.sessions / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}.jsonl", dirs)

    @classmethod
    def resume(cls, path: Path, dirs: StateDirs) -> Session:
        session = cls(path, dirs)
        session._log = LogFile(path)
        try:
            stored = stored_events(path)
            session._fold(stored)
            session._log.drop_torn_line()
        except BaseException:
            session.close()
            raise
        for event in stored:
            session._count(event)
        for result in session.transcript.unanswered():
            session.record(result)
        return session

    def fork(self) -> Session:
        """A new session with the same conversation so far."""
        self.require_saved()
        path = Session.new(self._dirs).path
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as copy, self.path.open("rb") as log:
            shutil.copyfileobj(log, copy)
        os.replace(copy.name, path)
        return Session.resume(path, self._dirs)

    def begin(self, title: str) -> None:
        try:
            self._dirs.create()
            self._log = self._log or LogFile(self.path)
            note_use(self.path.parent, self.id)
        except OSError as error:
            advice = "XDG_STATE_HOME can point somewhere else"
            raise OSError(f"can't write the session log in {self.path.parent}: {error.strerror}. {advice}") from None
        self._log.start(title=" ".join(title[:500].split())[:100], workspace=str(self._dirs.workspace))

    def record(self, event: Event) -> None:
        if self._log is None or not is_durable(event):
            return
        self._log.append(to_json(event))
        self._count(event)
        if isinstance(event, Rewound):
            self._fold(stored_events(self.path))
        else:
            self._apply(event)

    def require_saved(self) -> None:
        """Raise OSError if the log is behind. Nothing may run that a resumed session wouldn't know of."""
        if self._log:
            self._log.flush()

    def events(self) -> list[Event]:
        """The conversation as it stands: what was rewound is left out."""
        return _standing(stored_events(self.path)) if self._log else []

    def close(self) -> None:
        if self._log:
            self._log.close()
            self._log = None

    def _fold(self, stored: list[Event]) -> None:
        self.transcript = Transcript()
        self.turns = []
        try:
            for event in _standing(stored):
                self._apply(event)
        except (LookupError, TypeError) as error:
            raise UsageError(f"{self.path} is damaged: its events don't fit together ({error!r})") from None

    def _apply(self, event: Event) -> None:
        self.transcript.apply(event)
        if isinstance(event, TurnStarted):
            self.turns.append((event.turn, event.text))

    def _count(self, event: Event) -> None:
        if isinstance(event, Delegated):
            self._count(event.event)
        elif isinstance(event, TurnStarted):
            self.last_turn = event.turn
        elif isinstance(event, Result):
            self.seconds += event.seconds
            self.last_done = self.last_turn if event.status == "done" else self.last_done
        elif isinstance(event, Replied):
            self.usage += event.usage
            self.cost_usd = add_cost(self.cost_usd, event.cost_usd)
            if event.stop_reason == ASIDES["keep_warm"]:
                self.keep_warm_usd += event.cost_usd or 0


def stored_events(path: Path) -> list[Event]:
    return read_events(path, "session", FORMAT, torn_end=True)[1]


def _standing(stored: list[Event]) -> list[Event]:
    standing: list[Event] = []
    starts: dict[int, int] = {}
    for event in stored:
        if isinstance(event, TurnStarted):
            starts[event.turn] = len(standing)
        if isinstance(event, Rewound):
            del standing[starts.get(event.turn, len(standing)) :]
        else:
            standing.append(event)
    return standing
