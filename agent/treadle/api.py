"""Treadle as a library: the same executor, behind one class."""

from __future__ import annotations

import asyncio
import inspect
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from treadle.config import layers
from treadle.config.modes import Mode
from treadle.config.roots import workspace_root
from treadle.config.settings import Settings
from treadle.core.budget import Limits
from treadle.core.frontend import Decision, Frontend, Question
from treadle.core.harness import Harness
from treadle.core.hooks import Hook
from treadle.errors import UsageError
from treadle.events import Emit, Event
from treadle.features.ask_user import OTHER
from treadle.features.submit import AnswerSchema, Submit
from treadle.features.verify.hook import Verify
from treadle.result import Result
from treadle.wiring import build_harness
from treadle_tools.grants import Proposal
from treadle_tools.tool import Tool

Approval = Callable[[Proposal], Decision | bool | Awaitable[Decision | bool]]
Answering = Callable[[str, list[str]], Awaitable[str | None] | str | None]  # given a question and suggested answers


class Agent:
    """A conversation with the model in one workspace. Use it with `async with`, or call `run` for a single turn.

    `tools` lists built-in tools by name and your own `@tool` functions; by default it is all the built-in ones.
    Other keywords are the command's options, such as `model` or `allow_host`. Config files are not read.
    """

    def __init__(
        self,
        workspace: str | os.PathLike[str] = ".",
        *,
        tools: Sequence[str | Tool] | None = None,
        mode: Mode = "ask",
        limits: Limits = Limits(),
        approve: Approval | None = None,
        ask: Answering | None = None,
        on_event: Emit | None = None,
        resume: str | None = None,
        **options: Any,
    ) -> None:
        tools = [tools] if isinstance(tools, str | Tool) else tools
        if wrong := [tool for tool in tools or () if not isinstance(tool, str | Tool)]:
            raise UsageError(f"Agent: {wrong[0]!r} is neither a tool's name nor a function declared with @tool")
        budgets = {f"max_{name}": value for name, value in vars(limits).items()}
        names = None if tools is None else [tool for tool in tools if isinstance(tool, str)]
        layer = layers.validated({**budgets, **options, "mode": mode, "tools": names}, "Agent")
        self._settings = layers.overlay(Settings(workspace_root(Path(workspace)), resume=resume), layer, Path())
        self._own = [tool for tool in tools or () if isinstance(tool, Tool)]
        self._caller = _Caller(approve, ask, on_event, self.interrupt)
        self._harness: Harness | None = None
        self._one_turn = asyncio.Lock()
        self._interrupted = False

    async def __aenter__(self) -> Self:
        if self._harness:
            raise UsageError("this Agent is open already. Give each concurrent run an Agent of its own")
        self._harness = build_harness(self._settings, self._caller, tools=self._own)
        try:
            await self._harness.open()
        except BaseException:
            self._harness = None
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        if harness := self._harness:
            self._harness = None
            await harness.close()

    async def run(self, task: str, *, answer: Any = None, verify: str | None = None) -> Result:
        """Run one turn. `answer` is the type of `Result.answer`: a pydantic model, or any type that pydantic knows."""
        return await self._run(task, answer, verify, None)

    async def stream(self, task: str, *, answer: Any = None, verify: str | None = None) -> AsyncIterator[Event]:
        """Run one turn and yield its events. The last is the Result."""
        queue: asyncio.Queue[Event | None] = asyncio.Queue()
        turn = asyncio.create_task(self._run(task, answer, verify, queue.put_nowait))
        turn.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while event := await queue.get():
                yield event
            turn.result()
        finally:
            turn.cancel()
            await asyncio.wait([turn])

    def interrupt(self) -> None:
        """End the running turn, whose result then has the status `interrupted`."""
        self._interrupted = True
        if self._harness:
            self._harness.interrupt()

    async def _run(self, task: str, answer: Any, verify: str | None, listener: Emit | None) -> Result:
        hooks: list[Hook] = []
        if verify:
            hooks.append(Verify(verify, allow_test_changes=self._settings.allow_test_changes))
        if answer is not None:
            hooks.append(Submit(AnswerSchema.of_type(answer)))
        async with self._one_turn, AsyncExitStack() as stack:
            self._interrupted = False
            stack.enter_context(self._caller.turn(listener))
            harness = self._harness or (await stack.enter_async_context(self))._harness
            assert harness
            if self._interrupted:  # while it was opening
                self._caller.on_event(result := Result("interrupted"))
                return result
            return await harness.run_turn(task, hooks=hooks)


class _Caller(Frontend):
    """The front end that is the caller's callbacks."""

    def __init__(
        self, approve: Approval | None, ask: Answering | None, on_event: Emit | None, interrupt: Callable[[], None]
    ) -> None:
        self.can_approve = approve is not None
        self.can_ask = ask is not None
        self._approve = approve
        self._ask = ask
        self._on_event = on_event
        self._interrupt = interrupt
        self._listener: Emit | None = None
        self._failure: Exception | None = None

    @contextmanager
    def turn(self, listener: Emit | None) -> Iterator[None]:
        """Give `listener` the events of one turn, and afterwards raise what a callback raised in it."""
        self._listener = listener
        self._failure = None
        try:
            yield
        finally:
            self._listener = None
        if self._failure:
            raise self._failure

    def on_event(self, event: Event) -> None:
        for listener in filter(None, (self._on_event, self._listener)):
            with self._callers_code():
                listener(event)

    async def approve(self, proposal: Proposal) -> Decision:
        decision = await self._call(self._approve, proposal)
        return decision if isinstance(decision, Decision) else Decision(decision is True)

    async def ask(self, question: Question) -> str | None:
        """Only the model's questions. Treadle's own, such as whether to go past a budget, have their defaults."""
        options = [option.label for option in question.options if option != OTHER]
        answer = await self._call(self._ask, question.text, options) if question.by_model else None
        return None if answer is None else str(answer)

    async def _call(self, callback: Callable[..., object] | None, *arguments: object) -> object:
        with self._callers_code():
            answer = callback and callback(*arguments)
            return await answer if inspect.isawaitable(answer) else answer
        return None

    @contextmanager
    def _callers_code(self) -> Iterator[None]:
        """An exception in a callback stops the turn in good order, and `run` then raises it."""
        try:
            yield
        except Exception as error:
            self._failure = self._failure or error
            self._interrupt()
