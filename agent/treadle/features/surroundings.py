"""Tells the model what it would otherwise spend its first steps on. It varies, so it is not in the system prompt."""

import asyncio
import json
import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from treadle.core.hooks import AgentState, Hook, TurnState
from treadle.events import CallFinished, Event, Notice
from treadle_tools.git.index import repository_of
from treadle_tools.git.status import Status, status
from treadle_tools.output import ToolError
from treadle_tools.text import escape_newlines, listed
from treadle_tools.workspace import Workspace

SOMEONE = "The user is here, and is asked about whatever needs approval."
NOBODY = "Nobody is here to approve anything."
_GIT_SECONDS = 1.0  # that the first request waits for git's status
_FRESH_SECONDS = 3.0
_MAX_BYTES = 850  # of the opening note; its lists share what its sentences leave
_MAX_CHANGES = 15
_MAX_CANDIDATES = 500
_TWINS_BYTES = 150
_MAX_LINE = 80
_COMMITS = 3


class Surroundings(Hook):
    """Opens a conversation with the place, the date, git's state, the secret files, and whether anyone is there.

    A search of a large workspace for secrets would hold up the first request. So that names the secret files among
    those that git reports, and any others follow once the first call has had to find them.
    """

    def __init__(self) -> None:
        self._early: dict[Path, asyncio.Task[Status | None]] = {}
        self._stale_at = time.monotonic() + _FRESH_SECONDS

    async def open(self, agent: AgentState) -> None:
        """Ask git while the SDK loads, unless a person has yet to write the first message."""
        if not agent.gate.frontend.interactive and (top := repository_of(agent.workspace.root)):
            self._early[top] = asyncio.create_task(status(top, _COMMITS))

    async def close(self) -> None:
        for asking in self._early.values():
            asking.cancel()
        await asyncio.gather(*self._early.values(), return_exceptions=True)

    async def start(self, agent: AgentState) -> None:
        self._told = False
        self._named: list[str] | None = None  # the twins told so far, while there may be more
        self._has_called = False

    def for_subagent(self) -> Hook:
        return Surroundings()

    async def for_attempt(self, turn: TurnState) -> Hook:
        own = Surroundings()
        await own.start(turn.agent)
        return own

    def on_event(self, event: Event) -> None:
        self._has_called |= isinstance(event, CallFinished)

    async def before_turn(self, turn: TurnState) -> None:
        options = turn.agent.workspace.options
        if options.added and options.isolated and not turn.agent.call_id:
            names = listed((escape_newlines(str(folder)) for folder in options.added), len(options.added))
            turn.agent.emit(Notice(f"Drafts and attempts can read {names}, but change only the workspace."))

    async def before_step(self, turn: TurnState) -> None:
        if not self._told:
            await self._tell(turn.agent)
        elif self._has_called and (named := self._named) is not None:
            self._named = None
            with suppress(OSError, ToolError):  # the call has said why
                if others := [name for name in await turn.agent.workspace.twins() if name not in named]:
                    turn.agent.inbox.note(_about_twins(others, turn.agent.workspace))

    async def after_compaction(self, agent: AgentState) -> None:
        await self._tell(agent)

    async def _tell(self, agent: AgentState) -> None:
        workspace = agent.workspace
        lines = [
            f"Workspace: {escape_newlines(str(workspace.shown_at))} ({sys.platform}).",
            *_other_folders(workspace),
            f"Today is {time.strftime('%Y-%m-%d')}. {SOMEONE if agent.gate.frontend.can_approve else NOBODY}",
        ]
        top = repository_of(workspace.root)
        state = await self._status(top) if top else None
        candidates = [top / name for name in state.unsaved] if top and state else None
        self._named = await asyncio.to_thread(_twins_among, candidates, workspace)
        lines += [_about_twins(self._named, workspace)] if self._named else []
        if top:
            shown = workspace.shown_at if top == workspace.root else top
            lines.append(f"Git repository: {escape_newlines(str(shown))}")
            lines += _about_git(state, _MAX_BYTES - _size(lines)) if state else []
        else:
            lines.append("This is not a git repository.")
        agent.inbox.note("\n".join(lines))
        self._told = True

    async def _status(self, top: Path) -> Status | None:
        early = self._early.pop(top, None) if time.monotonic() < self._stale_at else None
        with suppress(TimeoutError):
            async with asyncio.timeout(_GIT_SECONDS):
                return await (early or status(top, _COMMITS))
        return None


def _other_folders(workspace: Workspace) -> list[str]:
    options = workspace.options
    start = escape_newlines(str(workspace.shown_at / options.subfolder))
    remark = f"Commands and relative paths start from {start}; git's paths, from the repository's root."
    lines = [remark] if options.subfolder.parts else []
    may = "read, but not change," if options.isolated else "work in"
    return lines + [f"You can also {may} {escape_newlines(str(folder))}." for folder in options.added]


def _about_git(state: Status, room: int) -> list[str]:
    """`room` is in bytes."""
    head = _lines(
        [f"Branch: {state.branch}", "Uncommitted at the start:" if state.changes else "Nothing is uncommitted."]
    )
    commits = _first(_lines(state.commits), (room - _size(head)) // (3 if state.changes else 1))
    commits = ["Latest commits:", *commits] if commits else []
    rest = f"… {len(state.changes):,} in all"
    changes = _first(_lines(state.changes[:_MAX_CHANGES]), room - _size([*head, *commits, rest]))
    return [*head, *changes, *([rest] if len(changes) < len(state.changes) else []), *commits]


def _lines(rows: Iterable[str]) -> list[str]:
    return [escape_newlines(row)[:_MAX_LINE] for row in rows]


def _first(rows: Iterable[str], room: int) -> list[str]:
    """As many as fit in so many bytes."""
    kept = []
    for row in rows:
        if (room := room - _size([row])) < 0:
            break
        kept.append(row)
    return kept


def _size(rows: Iterable[str]) -> int:
    """In a request, with their line ends."""
    return sum(len(json.dumps(row, ensure_ascii=False).encode(errors="replace")) for row in rows)


def _twins_among(paths: Iterable[Path] | None, workspace: Workspace) -> list[str]:
    """With no `paths`, among the files at the top of the workspace. Blocks."""
    root = workspace.root
    real = workspace.grants.values("secret")
    with suppress(OSError):
        inside = [path for path in (root.iterdir() if paths is None else paths) if root in path.parents]
        inside.sort(key=lambda path: (not path.name.startswith("."), path))
        secret = (path for path in inside[:_MAX_CANDIDATES] if path.is_file() and workspace.files.guard.is_secret(path))
        return [os.path.relpath(path, workspace.cwd) for path in secret if str(path) not in real]
    return []


def _about_twins(names: list[str], workspace: Workspace) -> str:
    shown = listed(_first(map(escape_newlines, names), _TWINS_BYTES) or _lines(names[:1]), len(names))
    if workspace.options.sandbox == "none":
        return f"Secret files, whose secrets are hidden from you: {shown}."
    if sys.platform == "darwin":  # Seatbelt can't show one file in place of another
        return f"Secret files, which commands can't open: {shown}."
    return f"Secret files, of which commands see a twin with placeholders for the secrets: {shown}."
