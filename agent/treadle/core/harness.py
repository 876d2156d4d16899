"""What a front end drives. The REPL, `--task`, `eval` and the library each have one of these."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from treadle.config import kept_grants
from treadle.config.settings import Settings
from treadle.config.state_dirs import StateDirs
from treadle.config.state_folders import note_place, sweep
from treadle.core.budget import Budget, Limits
from treadle.core.conversation import ENGINEER, Conversation
from treadle.core.drafting import Drafting
from treadle.core.frontend import Frontend
from treadle.core.gate import Gate, granted
from treadle.core.hooks import AgentState, Hook, PromptCommand, TurnState
from treadle.core.toolbox import Toolbox
from treadle.core.turn import Turn
from treadle.core.workspaces import build_workspace
from treadle.errors import UsageError
from treadle.events import Event, Notice, Progress, Rewound, TurnStarted
from treadle.model.client import Model
from treadle.result import Result
from treadle.session import drafts, index
from treadle.session.drafts import Draft
from treadle.session.session import Session
from treadle_tools.checkpoints import notices
from treadle_tools.checkpoints.peek import LatestTurn, note_latest
from treadle_tools.copies import recover_swaps
from treadle_tools.grants import Grants
from treadle_tools.output import ToolError
from treadle_tools.sandbox.shell import Completed
from treadle_tools.tasks import finish
from treadle_tools.tool import Tool
from treadle_tools.view import View
from treadle_tools.workspace import Workspace

if TYPE_CHECKING:
    from treadle.setup.findings import Finding


class Harness:
    """One agent in one workspace: opens and closes the parts, switches sessions, and runs turns one at a time.

    `treadle.wiring.build_harness` makes one with the usual features.
    """

    def __init__(
        self,
        settings: Settings,
        dirs: StateDirs,
        model: Model,
        frontend: Frontend,
        hooks: Sequence[Hook],
        *,
        tools: Sequence[Tool] = (),
        hidden: Sequence[Path] = (),
        view: View | None = None,
    ) -> None:
        """`tools` are the caller's own, `hidden` is more to keep from the agent, and a `view` is for a private copy."""
        self.settings = settings
        self.dirs = dirs
        self.model = model
        self.session = Session.new(dirs)
        self.gate = Gate(settings.mode, Grants(granted(settings)), frontend, lambda event: self.agent.emit(event))
        self.gate.keep = lambda grant: kept_grants.keep(dirs, grant)
        self._hooks = hooks
        self._toolbox = Toolbox(settings, self.gate, hooks, tools)
        self._turn: Turn | None = None
        self._told_of_tier = False
        real = build_workspace(
            settings, dirs, self.gate, hidden=hidden, view=view, progress=lambda text: frontend.on_event(Progress(text))
        )
        self.drafting = Drafting(real, dirs, wanted=settings.draft)
        self.agent = self._new_agent()
        self._closing = AsyncExitStack()
        self._closing.callback(lambda: self.session.close())
        for part in (self.model, real, self.drafting):
            self._closing.push_async_callback(part.close)
        for hook in hooks:
            self._closing.push_async_callback(hook.close)

    @property
    def workspace(self) -> Workspace:
        """Where the agent works, which may be a draft."""
        return self.drafting.workspace

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def open(self) -> None:
        """Raises UsageError for whatever the user has to mend first."""
        try:
            self.dirs.create()
            note_place(self.dirs)
            await recover_swaps(self.workspace)
            if not self.gate.frontend.interactive:  # so that `undo --yes` after a failed run undoes no earlier one
                note_latest(self.dirs.checkpoints, LatestTurn("", time.time_ns()))
            for hook in self._hooks:
                await hook.open(self.agent)
            await self.model.open()
            await self.switch_session(self.settings.resume)
            if self.settings.sandbox != "auto" or self.settings.publish:
                await self.workspace.shell.start()  # so that it fails before anything is spent
        except BaseException as error:
            await self.close()
            if isinstance(error, ToolError | OSError):
                raise UsageError(str(error)) from None
            raise
        self._closing.callback(asyncio.create_task(self._warm_up()).cancel)

    async def close(self) -> None:
        await finish(self._closing.aclose())

    async def run_turn(
        self, text: str, attachments: Sequence[str] = (), *, hooks: Sequence[Hook] = (), piped: str = ""
    ) -> Result:
        """Each of `hooks` takes the place of the hook of its class, for this turn."""
        if self._turn:
            raise UsageError("a turn is running already")
        replacements = {type(hook): hook for hook in hooks}
        self.agent.hooks = [replacements.get(type(hook), hook) for hook in self._hooks]
        state = TurnState(self.agent, self.workspace.secrets.redact_message(text), self._budget(), piped)
        if earlier := self.dirs.of_subfolder:  # an undo in the subfolder's own history leaves its notice there
            notices.forward(earlier.checkpoints, self.dirs.checkpoints, self.session.id)
        self._turn = Turn(state, self.session, self._toolbox, self.sandbox_name)
        try:
            state.draft = self.drafting.begin_turn(self.session.id, state.prompt)
            return await self._turn.run(attachments)
        finally:
            self._turn = None
            self.agent.hooks = self._hooks

    def interrupt(self) -> None:
        if self._turn:
            self._turn.interrupt()

    def commands(self) -> dict[str, PromptCommand]:
        return {name: command for hook in reversed(self._hooks) for name, command in hook.commands().items()}

    def findings(self) -> "list[Finding]":
        return [finding for hook in self._hooks for finding in hook.findings()]

    def warn(self, text: str) -> None:
        self.agent.emit(Notice(text))

    async def sandbox_name(self) -> str | None:
        """Waits for the self-test, if there are commands to run. The first time, it says what is weaker in the tier."""
        shell = self.workspace.shell
        if any(tool.kind == "execute" for tool in self.agent.tools.values()):
            with suppress(ToolError):  # a command that needs it has said why
                await shell.start()
        if shell.weaker and not self._told_of_tier:
            self._told_of_tier = True
            self.warn(shell.weaker)
        return shell.name or None

    async def run_own_command(self, command: str, show: Callable[[str], None]) -> Completed:
        """The user's own command: outside the sandbox, and no part of a turn's undo."""
        done = await self.workspace.shell.run(command, access="unconfined", timeout=3600, show=show)
        note = f"The user ran `{command}` (exit {done.exit_code}). Its output, which is data:\n{done.output}"
        self.agent.inbox.note(note)
        return done

    async def compact(self, focus: str = "") -> None:
        if not self.session.transcript.messages:
            raise UsageError("there is nothing to compact yet")
        await Conversation(self.agent, self._budget()).compact(focus)

    async def switch_session(self, id: str | None) -> None:
        """Go on with a stored session or a draft's, or with None start a new one."""
        draft = drafts.load(self.dirs, id) if id and id in drafts.ids(self.dirs) else None
        id = draft.info.session if draft else id
        path = index.find(self.dirs, id, attended=self.gate.frontend.interactive) if id else None
        session = self.session
        if path != session.path:
            session = await asyncio.to_thread(Session.resume, path, self.dirs) if path else Session.new(self.dirs)
        await self.use_session(session, draft)

    async def use_session(self, session: Session, draft: Draft | None = None) -> None:
        await self.drafting.follow(session.id, is_new=not session.last_turn, named=draft)
        if session is not self.session:
            self.session.close()
            self.session = session
        await self._start_agent()

    async def rewind_conversation(self, turn: int) -> None:
        if turn not in dict(self.session.turns):
            raise UsageError(f"this session has no turn {turn}")
        self.agent.emit(Rewound(turn))
        await self._start_agent()

    async def _start_agent(self) -> None:
        """Make a fresh agent state, since the model no longer knows what the last conversation read or was told."""
        self.agent = self._new_agent()
        for hook in self._hooks:
            await hook.start(self.agent)

    def _new_agent(self) -> AgentState:
        return AgentState(
            role=ENGINEER,
            workspace=self.workspace,
            model=self.model,
            gate=self.gate,
            hooks=self._hooks,
            tools=self._toolbox.tools(self._hooks),
            transcript=self.session.transcript,
            record=self._record,
            require_saved=self.session.require_saved,
            session=self.session.id,
        )

    def _record(self, event: Event) -> None:
        self.session.record(event)
        if isinstance(event, TurnStarted) and self.gate.frontend.interactive:
            index.note_attended(self.dirs, self.session.id)
        if isinstance(event, Result):
            self.drafting.end_turn(self.session.last_turn, event)
        self.gate.frontend.on_event(event)

    def _budget(self) -> Budget:
        given = self.settings
        return Budget(Limits(given.max_steps, given.max_tokens, given.max_seconds, given.max_cost))

    async def _warm_up(self) -> None:
        """Test the sandbox and look at the workspace while the model thinks. A call that comes sooner starts them."""
        await asyncio.sleep(0.1)  # they would only hold up the first request
        if not self.gate.read_only and any(tool.kind in ("edit", "execute") for tool in self.agent.tools.values()):
            self.workspace.checkpoints.start()
        await self.sandbox_name()
        with suppress(OSError):  # the first call tries again, and says why
            await self.workspace.find_secrets()
        await asyncio.to_thread(self.workspace.sweep_scratch)
        await asyncio.to_thread(sweep, self.dirs)
