"""Wires the parts together. The REPL, `--task`, `eval` and the library each drive one of these."""

from __future__ import annotations

import asyncio
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from treadle.config.settings import Effort, Mode, Settings
from treadle.config.state_dirs import StateDirs
from treadle.core import system_prompt
from treadle.core.briefing import Briefing
from treadle.core.budget import Budget, Extend, Limits
from treadle.core.conversation import Conversation
from treadle.core.dispatch import Dispatcher
from treadle.core.gate import Approve, Decision, Gate, grant_of, granted
from treadle.core.inbox import Inbox
from treadle.core.toolbox import Toolbox
from treadle.core.turn import Turn
from treadle.errors import UsageError
from treadle.events import Compacted, Delegated, Emit, Event, Notice, Progress, Repaired, Retrying, Rewound
from treadle.features.delegate import delegate_tool
from treadle.features.memory import Notes
from treadle.features.memory_tools import memory_tools
from treadle.features.skills import Skill, find_skills
from treadle.features.submit import SubmitTool
from treadle.model.client import Model
from treadle.result import Result
from treadle.session import index
from treadle.session.session import Session
from treadle_tools.checkpoints.checkpoints import Checkpoints
from treadle_tools.context import Context
from treadle_tools.files.files import Files
from treadle_tools.grants import Grant, Grants, Proposal
from treadle_tools.output import ToolError
from treadle_tools.sandbox.protected import ProtectedPaths
from treadle_tools.sandbox.shell import Completed, Shell
from treadle_tools.tasks import finish
from treadle_tools.tool import Tool


class Harness:
    briefing: Briefing  # once open

    def __init__(
        self,
        settings: Settings,
        *,
        emit: Emit = lambda _: None,
        approve: Approve | None = None,
        extend: Extend | None = None,
        tools: Sequence[Tool] = (),
        model: Model | None = None,
        home: Path | None = None,
        hidden: Sequence[Path] = (),
    ) -> None:
        """`tools` are the caller's own. `home` keeps the run apart from the user's state, notes and skills."""
        self.settings = settings
        self.model = model or Model(settings)
        self.dirs = StateDirs(root := settings.workspace, home)
        self.notes = Notes(self.dirs.notes)
        self.session = Session.new(self.dirs.sessions, root)
        self.skills: dict[str, Skill] = {}
        self._listener, self._approve, self._extend = emit, approve, extend
        self._user_home = None if home else Path.home()
        self._turn: Turn | None = None
        self._told_of_tier = False
        self._closing = AsyncExitStack()

        grants = Grants(granted(settings))
        delegate = delegate_tool(self.model, grants, self._running)
        self.toolbox = Toolbox(settings, [*memory_tools(self.notes), delegate], tools)
        self.gate = Gate(settings.mode, grants, approve and self._approve_off_the_clock, self.emit)
        self._answer = SubmitTool.from_file(settings.schema) if settings.schema else None

        self._scratch = tempfile.TemporaryDirectory(prefix="treadle-", ignore_cleanup_errors=True)
        self._closing.callback(self._scratch.cleanup)
        scratch, hidden = Path(self._scratch.name).resolve(), [*self.dirs.private, *hidden]
        self.files = Files(root, grants, readable=[scratch / "output"], hidden=hidden)
        self.inbox = Inbox(self.files, self.emit)
        self.checkpoints = Checkpoints(
            root,
            self.dirs.checkpoints,
            grants,
            skip=[*hidden, scratch],
            obeyed=[settings.mcp_config] if settings.mcp_config else [],
            progress=lambda text: emit(Progress(text)),
        )
        self.shell = Shell(
            root,
            grants,
            guards=self._guards,
            ask=self._ask,
            scratch=scratch,
            cache=self.dirs.packages,
            backend=settings.sandbox,
            hidden=hidden,
            env=settings.allow_env,
            publish=settings.publish,
        )
        self.context = Context(self.files, self.checkpoints, self.shell, self._ask, lambda _: None)

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def open(self) -> None:
        """Raises UsageError for whatever the user has to mend first."""
        self._closing.callback(lambda: self.session.close())
        for part in (self.model, self.checkpoints, self.shell, self.toolbox):
            self._closing.push_async_callback(part.close)
        try:
            self.dirs.create()
            await self.toolbox.open(Path(self._scratch.name), self._warn)
            await self.model.open()
            await self.switch_session(self.settings.resume)
            if self.settings.sandbox != "auto" or self.settings.publish or self.settings.verify:
                await self.shell.start()  # so that it fails before anything is spent
            if self.settings.verify and self.shell.name == "unavailable":
                raise UsageError("--verify needs a sandbox, and none works here. See `treadle doctor`")
        except BaseException as error:
            await self.close()
            if isinstance(error, ToolError | OSError):
                raise UsageError(str(error)) from None
            raise
        self._closing.callback(asyncio.create_task(self._warm_up()).cancel)

    async def sandbox_name(self) -> str | None:
        """Waits for the trial, if there are commands to run. The first time, it says what is weaker in the tier."""
        if "run_shell" in self.toolbox.local:
            with suppress(ToolError):  # a command that needs it has said why
                await self.shell.start()
        if self.shell.weaker and not self._told_of_tier:
            self._told_of_tier = True
            self._warn(self.shell.weaker)
        return self.shell.name or None

    async def close(self) -> None:
        await finish(asyncio.create_task(self._closing.aclose()))

    def emit(self, event: Event) -> None:
        event = self._without_secrets(event)
        self.session.record(event)
        self.inbox.see(event)
        self._listener(event)
        if isinstance(event, Compacted):
            self.briefing.restate(self.gate.mode == "read-only")

    async def run_turn(
        self, text: str, attachments: Sequence[str] = (), *, answer: SubmitTool | None = None, verify: str | None = None
    ) -> Result:
        if self._turn:
            raise UsageError("a turn is running already")
        self._turn = Turn(self, self._budget(), verify or self.settings.verify, answer or self._answer)
        try:
            return await self._turn.run(text, attachments)
        finally:
            self._turn = None

    def interrupt(self) -> None:
        if self._turn:
            self._turn.interrupt()

    def steer(self, text: str, attachments: Sequence[str] = ()) -> None:
        self.inbox.message(text, attachments)

    def take_unsent(self) -> list[str]:
        return self.inbox.take_messages()

    async def run_own_command(self, command: str, show: Callable[[str], None]) -> Completed:
        """The user's own command: outside the sandbox, and no part of a turn's undo."""
        done = await self.shell.run(command, access="unconfined", timeout=3600, show=show)
        self.inbox.note(f"The user ran `{command}` (exit {done.exit_code}). Its output, which is data:\n{done.output}")
        return done

    def set_mode(self, mode: Mode) -> None:
        was_read_only, self.gate.mode = self.gate.mode == "read-only", mode
        if was_read_only != (mode == "read-only"):
            self.inbox.note(system_prompt.READ_ONLY if mode == "read-only" else system_prompt.WRITABLE)

    def set_model(self, name: str) -> None:
        self.model.switch(name)

    def set_effort(self, effort: Effort | None) -> None:
        self.model.effort = effort

    def allow(self, kind: str, value: str) -> Grant:
        self.gate.grants.add(grant := grant_of(kind, value, self.files.root))
        return grant

    def skill_prompt(self, name: str, arguments: str) -> str:
        return self.skills[name].prompt(arguments)

    def context_used(self) -> tuple[int, int]:
        return self.session.transcript.tokens, self.model.info.window

    def context_parts(self) -> dict[str, int]:
        return self.session.transcript.parts()

    async def compact(self, focus: str = "") -> None:
        if not self.session.transcript.messages:
            raise UsageError("there is nothing to compact yet")
        await self.conversation().compact(self._budget(), focus)

    async def switch_session(self, id: str | None) -> None:
        """Go on with a stored session, or with None start a new one."""
        root = self.files.root
        path = index.find(self.dirs, id) if id else None
        if path != self.session.path:
            session = await asyncio.to_thread(Session.resume, path, root) if path else None
            self.session.close()
            self.session = session or Session.new(self.dirs.sessions, root)
        self.skills = find_skills(self.files, self._user_home, self._warn)
        for skill in self.skills.values():
            if skill.path.is_absolute():
                self.gate.grants.add(Grant("read", str(skill.path.parent.resolve())))
        self._start_afresh()

    async def rewind_conversation(self, turn: int) -> None:
        if turn not in dict(self.session.turns):
            raise UsageError(f"this session has no turn {turn}")
        self.emit(Rewound(turn))
        self._start_afresh()

    def conversation(self) -> Conversation:
        return Conversation(self.session.transcript, self.model, self.emit, self._changed_files)

    async def _warm_up(self) -> None:
        """Try the sandbox and take the first snapshot while the model thinks. A call that comes sooner starts them."""
        await asyncio.sleep(0.1)  # they would only hold up the first request
        if self.gate.mode != "read-only" and self.toolbox.can_write:
            self.checkpoints.start()
        await self.sandbox_name()

    def _without_secrets(self, event: Event) -> Event:
        """A server's complaint can quote the key, to a delegate too."""
        match event:
            case Delegated():
                return replace(event, event=self._without_secrets(event.event))
            case Retrying() | Repaired():
                return replace(event, reason=self.inbox.clean(event.reason))
            case Notice():
                return Notice(self.inbox.clean(event.text))
        return event

    def _start_afresh(self) -> None:
        """The model no longer knows what the last conversation read, or was told."""
        self.context = replace(self.context, files=self.files.fork())
        self.files = self.context.files
        self.inbox = Inbox(self.files, self.emit)
        self.briefing = Briefing(self.session.transcript, self.inbox, self.emit, self._system_prompt)
        self.briefing.mention_mode(self.gate.mode == "read-only")

    def _system_prompt(self) -> str:
        has_notes = "recall" in self.toolbox.local and self.notes.any()
        return self.inbox.clean(system_prompt.system_prompt(self.files, self.skills.values(), has_notes))

    def _budget(self) -> Budget:
        given = self.settings
        return Budget(Limits(given.max_steps, given.max_tokens, given.max_seconds, given.max_cost), self._extend)

    def _running(self) -> tuple[Dispatcher, Budget]:
        assert self._turn
        return self._turn.calls, self._turn.budget

    def _warn(self, text: str) -> None:
        self.emit(Notice(text))

    async def _changed_files(self) -> list[str]:
        return await self.checkpoints.changed(self.session.id)

    async def _approve_off_the_clock(self, proposal: Proposal) -> Decision:
        assert self._approve
        with self._turn.budget.paused() if self._turn else nullcontext():
            return await self._approve(proposal)

    async def _ask(self, proposal: Proposal) -> str | None:
        edited = await self.gate.ask(proposal)
        if proposal.tool.startswith("mcp__"):
            await self._guards()
        return edited

    async def _guards(self) -> ProtectedPaths:
        """A program is about to run. It may come upon a secret's value, so those are scrubbed from here on."""
        guards = await self.checkpoints.guards()
        self.files.redact("", guards.hidden)
        return guards
