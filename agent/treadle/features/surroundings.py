"""Tells the model what it would otherwise spend its first steps on. It varies, so it is not in the system prompt."""

import asyncio
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from treadle.core.hooks import AgentState, Hook, TurnState
from treadle_tools.git.index import repository_of
from treadle_tools.git.status import status
from treadle_tools.output import ToolError
from treadle_tools.text import escape_newlines, listed

SOMEONE = "The user is here, and is asked about whatever needs approval."
NOBODY = "Nobody is here to approve anything."
_GIT_SECONDS = 1.0  # that the first request waits for git's status
_SECRETS_SECONDS = 0.1  # and for the search for secret files, whose result is otherwise told at a later step
_MAX_CHANGES = 15
_MAX_TWINS = 8
_MAX_LINE = 100
_COMMITS = 3


class Surroundings(Hook):
    """Opens a conversation with the place, the date, git's state, the secret files, and whether anyone is there."""

    async def start(self, agent: AgentState) -> None:
        self._told = False
        self._twins: asyncio.Task[str] | None = None

    def for_subagent(self) -> Hook:
        return Surroundings()

    async def before_step(self, turn: TurnState) -> None:
        if not self._told:
            await self._tell(turn.agent)
        elif twins := self._take_twins():
            turn.agent.inbox.note(twins)

    async def after_compaction(self, agent: AgentState) -> None:
        await self._tell(agent)

    async def _tell(self, agent: AgentState) -> None:
        root = agent.workspace.root
        self._twins = asyncio.create_task(_twins(agent))
        git, _ = await asyncio.gather(_git(root), asyncio.wait([self._twins], timeout=_SECRETS_SECONDS))
        place = escape_newlines(str(agent.workspace.shown_at))
        lines = [
            f"Workspace: {place} ({sys.platform}). Today is {time.strftime('%Y-%m-%d')}.",
            SOMEONE if agent.gate.frontend.can_approve else NOBODY,
            self._take_twins(),
            *git,
        ]
        agent.inbox.note("\n".join(filter(None, lines)))
        self._told = True

    def _take_twins(self) -> str:
        if not (self._twins and self._twins.done()):
            return ""
        found, self._twins = self._twins, None
        return "" if found.cancelled() else found.result()


async def _git(root: Path) -> list[str]:
    if not (top := repository_of(root)):
        return ["This is not a git repository."]
    where = f"Git repository: {escape_newlines(str(top))}"
    state = None
    with suppress(TimeoutError):
        async with asyncio.timeout(_GIT_SECONDS):
            state = await status(top, _COMMITS)
    if not state:
        return [where]
    left_out = len(state.changes) - _MAX_CHANGES
    rows = [
        f"Branch: {state.branch}",
        "Uncommitted at the start:" if state.changes else "Nothing is uncommitted.",
        *state.changes[:_MAX_CHANGES],
        f"… and {left_out:,} more" if left_out > 0 else "",
        "Latest commits:" if state.commits else "",
        *state.commits,
    ]
    return [where, *(escape_newlines(row)[:_MAX_LINE] for row in rows)]


async def _twins(agent: AgentState) -> str:
    workspace = agent.workspace
    try:
        await workspace.find_secrets()
        secret = sorted((await workspace.checkpoints.protected_paths()).hidden)
    except (OSError, ToolError):
        return ""  # the first call tries again, and says why
    names = (escape_newlines(os.path.relpath(path, workspace.root)) for path in secret[:_MAX_TWINS])
    return f"Secret files, of which commands see stand-ins: {listed(names, len(secret))}." if secret else ""
