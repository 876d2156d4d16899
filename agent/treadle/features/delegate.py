"""`delegate`: the same executor again, with a fresh history and tools that only read."""

import time
from collections.abc import Callable
from dataclasses import replace

from treadle.core import system_prompt
from treadle.core.budget import Budget
from treadle.core.conversation import Conversation
from treadle.core.dispatch import Dispatcher
from treadle.core.executor import Ending, Executor
from treadle.core.gate import Gate
from treadle.events import Delegated, Event, Framed, TurnStarted
from treadle.model.client import Model
from treadle.session.transcript import Transcript
from treadle_tools.context import Context
from treadle_tools.grants import Grants
from treadle_tools.output import Output, ToolError
from treadle_tools.tool import Tool, tool

READING_TOOLS = ("read_file", "list_files", "search", "run_shell", "recall")


def delegate_tool(model: Model, grants: Grants, turn: Callable[[], tuple[Dispatcher, Budget]]) -> Tool:
    """`turn` gives the tools and the budget of the turn that is running."""

    @tool(access="read")
    async def delegate(task: str, context: Context) -> Output:
        """Give a research task to a read-only agent, which sees only this text. Several can run at once."""
        if not task.strip():
            raise ToolError("Say what the agent should find out.")
        calls, budget = turn()
        transcript = Transcript()

        def emit(event: Event) -> None:
            transcript.apply(event)
            calls.emit(Delegated(context.call_id, event))

        tools = {name: tool for name, tool in calls.tools.items() if name in READING_TOOLS}
        own = replace(context, files=context.files.fork(), ask=Gate("read-only", grants, None, emit).ask)
        system = calls.clean(system_prompt.system_prompt(own.files, role=system_prompt.DELEGATE))
        transcript.apply(Framed(system, [tool.declaration for tool in tools.values()]))
        transcript.apply(TurnStarted(1, task, time.time()))
        conversation = Conversation(transcript, model.for_delegate(context.call_id), emit, _nothing_changed)
        own_calls = replace(calls, tools=tools, context=own, emit=emit)
        ending = await Executor(conversation, own_calls, budget.share(), _Research()).run()
        if ending.status != "done":
            raise ToolError(f"The agent stopped with no answer ({ending.status}: {ending.reason}).")
        return Output(ending.answer, summary="answered")

    return delegate


class _Research:
    async def before_step(self) -> None:
        pass

    async def judge(self, answer: str | None) -> Ending | None:
        return None if answer is None else Ending("done", answer=answer)


async def _nothing_changed() -> list[str]:
    return []
