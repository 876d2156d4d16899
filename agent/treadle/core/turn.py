"""A user's turn, from the prompt to the result: what is said between steps, and what counts as done."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from treadle.core.budget import Budget
from treadle.core.dispatch import Dispatcher
from treadle.core.executor import Ending, Executor
from treadle.errors import UsageError
from treadle.events import Checked, Notice, Told, TurnStarted
from treadle.features.submit import HOW, SubmitTool
from treadle.features.verify import changed_tests, failure_note, run_check
from treadle.result import Check, Result
from treadle.session.transcript import estimate
from treadle_tools.output import ToolError
from treadle_tools.tasks import finish

if TYPE_CHECKING:
    from treadle.core.harness import Harness

MAX_CHECKS = 4  # the first, and three more after handing a failure back
MAX_PROMPT = 0.45  # of the window, so that compaction can always carry it over whole


class Turn:
    calls: Dispatcher

    def __init__(self, harness: Harness, budget: Budget, verify: str | None, answer: SubmitTool | None) -> None:
        self.budget = budget
        self._harness = harness
        self._verify = verify
        self._answer = answer
        self._check: Check | None = None
        self._checks = 0
        self._reminded = False
        self._work: asyncio.Task[Ending] | None = None

    async def run(self, text: str, attachments: Sequence[str]) -> Result:
        """Raises UsageError for a prompt that can't be sent. Every other end is a result."""
        text = self._harness.inbox.clean(text)
        if not text.strip():
            raise UsageError("the task is empty")
        if estimate(text) > (most := int(self._harness.model.info.window * MAX_PROMPT)):
            raise UsageError(f"the message is too long ({estimate(text):,} tokens; at most {most:,}). Put it in a file")
        self._harness.gate.begin_turn()
        self._work = asyncio.create_task(self._execute(text, attachments))
        concluding = asyncio.create_task(self._conclude(text, self._work))
        try:
            await asyncio.wait([concluding])
        except asyncio.CancelledError:
            self.interrupt()
            await finish(concluding)  # the commands end, and the log gets its result
            raise
        return concluding.result()

    def interrupt(self) -> None:
        if self._work and not self._work.cancelling():  # a second one would cut the clean-up short
            self._work.cancel()

    async def before_step(self) -> None:
        harness = self._harness
        if not harness.files.root.is_dir():
            raise FileNotFoundError(f"the workspace {harness.files.root} is gone")
        harness.session.require_saved()
        await harness.inbox.deliver()

    async def judge(self, answer: str | None) -> Ending | None:
        value: object = answer
        if self._answer and self._answer.submitted:
            value = self._answer.submitted[-1]
            self._answer.submitted.clear()
        elif answer is None or self._harness.inbox.has_messages:
            return None
        elif self._answer:
            return self._without_submission()
        if self._verify:
            return await self._checked(self._verify, value)
        return self._hindered(value) or Ending("done", answer=value)

    async def _execute(self, text: str, paths: Sequence[str]) -> Ending:
        harness, session = self._harness, self._harness.session
        tools = harness.toolbox.local
        async with self.budget.clock():
            tools = await harness.toolbox.tools()
        tools = tools | ({"submit": self._answer.tool} if self._answer else {})
        attachments = await harness.inbox.attach(paths)
        for notice in await harness.checkpoints.take_notices(session.id):
            harness.inbox.note(notice)

        harness.dirs.create()
        session.begin(text)
        harness.briefing.frame(tools)
        harness.inbox.deliver_notes()
        harness.emit(TurnStarted(session.last_turn + 1, text, time.time(), attachments))
        harness.checkpoints.begin_turn(session.id, session.last_turn, text)
        if self._answer:
            self._answer.submitted.clear()
            harness.inbox.note(HOW)

        self.calls = Dispatcher(tools, harness.context, harness.emit, harness.inbox.clean, session.require_saved)
        return await Executor(harness.conversation(), self.calls, self.budget, self).run()

    def _without_submission(self) -> Ending | None:
        if self._reminded:
            return self._hindered(None) or Ending("unverified", "no answer that fits the schema was submitted")
        self._reminded = True
        self._harness.emit(Told(HOW))
        return None

    async def _checked(self, command: str, value: object) -> Ending | None:
        harness = self._harness
        read_only = harness.gate.mode == "read-only"
        try:
            self._check = await run_check(command, harness.context, harness.inbox.clean, read_only=read_only)
        except asyncio.CancelledError:
            self._check = Check(command, False, None, "")
            harness.inbox.note("The check was stopped before it had finished, so your answer is not yet accepted.")
            raise
        self._checks += 1
        harness.emit(Checked(self._check))
        if self._check.passed:
            return Ending("done", answer=value)
        if self._checks >= MAX_CHECKS:
            return self._hindered(value) or Ending("unverified", "the check still fails", value)
        harness.emit(Told(failure_note(self._check) + ("\n\nThen submit again." if self._answer else "")))
        return None

    def _hindered(self, value: object) -> Ending | None:
        """The model may well finish after its work was stopped, but that is no success."""
        if failure := self._harness.checkpoints.failure:
            return Ending("error", failure)
        if not self._harness.gate.blocked:
            return None
        read_only = self._harness.gate.mode == "read-only"
        return Ending("blocked", "the session is read-only" if read_only else "a call needed approval", value)

    async def _conclude(self, text: str, work: asyncio.Task[Ending]) -> Result:
        await asyncio.wait([work])
        harness, spent, ending, changed = self._harness, self.budget.spent, _ending(work), []
        try:
            effect = await harness.checkpoints.end_turn()
            changed = effect.paths
            if note := effect.note():
                harness.emit(Notice(note))
            if spent.steps:
                outcome = str(ending.answer or ending.status) + "".join(f"\nChanged {path}" for path in changed[:50])
                await asyncio.to_thread(harness.notes.add_turn, text, harness.inbox.clean(outcome))
        except (ToolError, OSError) as error:
            harness.emit(Notice(str(error)))
        check = self._check and replace(self._check, changed_tests=changed_tests(self._check.command, changed))
        result = Result(
            status=ending.status,
            reason=ending.reason and harness.inbox.clean(ending.reason),
            answer=ending.answer,
            steps=spent.steps,
            seconds=round(spent.seconds, 3),
            cost_usd=None if spent.cost is None or not harness.model.info.price else round(spent.cost, 6),
            usage=spent.usage,
            changed=list(changed),
            denied=list(harness.gate.denied),
            sandbox=await harness.sandbox_name(),
            session=harness.session.id,
            verify=check,
        )
        harness.emit(result)
        return result


def _ending(work: asyncio.Task[Ending]) -> Ending:
    if work.cancelled():
        return Ending("interrupted")
    if not (error := work.exception()):
        return work.result()
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    expected = isinstance(error, OSError | ToolError | UsageError)
    return Ending("error", str(error) if expected else f"{type(error).__name__}: {error}")
