"""Runs the calls of one step. Each gets exactly one result, whatever goes wrong in it."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

from treadle.core.hooks import Adjust, AgentState, Deny, TurnState
from treadle.events import Block, CallFinished, CallOutcome, CallOutput, CallStarted, appended
from treadle.session.transcript import INTERRUPTED
from treadle_tools.context import Context
from treadle_tools.grants import Denied, Grant, Grants, Proposal
from treadle_tools.output import Arguments, Output, Skipped, ToolError
from treadle_tools.text import clip
from treadle_tools.tool import Tool

MAX_AT_ONCE = 8
MAX_RESULT = 64_000  # characters; the built-in tools keep below this by themselves
MIN_RESULT = 1000
MALFORMED = "Not run: the arguments were not a valid JSON object ({}). Send the call again."


class Dispatcher:
    """Takes a turn's calls through the hooks to their tools, and redacts and bounds what comes back."""

    def __init__(self, turn: TurnState) -> None:
        self._turn = turn
        self._agent = turn.agent

    async def run(self, calls: list[Block], malformed: Mapping[int, str], room: int) -> list[CallFinished]:
        """Calls that only read overlap with their neighbours. The others run alone, in order.

        `room` is how many characters the results may take together.
        """
        limit = max(MIN_RESULT, min(MAX_RESULT, room // max(1, len(calls))))
        skipped = (self.skip([calls[index]], MALFORMED.format(fault))[0] for index, fault in malformed.items())
        results = {result.id: result for result in skipped}
        slots = asyncio.Semaphore(MAX_AT_ONCE)

        async def run_one(call: Block) -> None:
            async with slots:
                results[call["id"]] = await self._run(call, limit)

        for reads_only, group in groupby([call for call in calls if call["id"] not in results], self._reads_only):
            batch = list(group)
            if reads_only and len(batch) > 1:
                async with asyncio.TaskGroup() as tasks:
                    for call in batch:
                        tasks.create_task(run_one(call))
            else:
                for call in batch:
                    await run_one(call)
        return [results[call["id"]] for call in calls]

    def skip(self, calls: list[Block], why: str) -> list[CallFinished]:
        results = [
            CallFinished(call["id"], call["name"], why, True, summary="not run", outcome="skipped") for call in calls
        ]
        for result in results:
            self._agent.emit(result)
        return results

    def _reads_only(self, call: Block) -> bool:
        tool = self._agent.tools.get(call["name"])
        return bool(tool and tool.reads_only and tool.reads_only(call["input"]))

    async def _run(self, block: Block, limit: int) -> CallFinished:
        agent = self._agent
        tool = agent.tools.get(block["name"])
        call = CallStarted(block["id"], block["name"], block["input"], tool.kind if tool else "other")
        running = _RunningCall(agent, call, time.monotonic())
        agent.emit(call)
        agent.require_saved()
        context = Context(
            agent.workspace, agent.files, running.ask, running.show, call.id, running.would_refuse, running.leave
        )
        try:
            output, outcome = await self._call(running, context)
        except asyncio.CancelledError:
            if running.partial:  # otherwise the transcript has the words for it
                text = f"{INTERRUPTED} Its output so far:\n{running.partial}"
                agent.emit(running.result(Output(text, True, summary="interrupted"), "interrupted", limit))
            raise
        if outcome in ("ok", "failed"):
            for hook in agent.hooks:
                output = await hook.after_call(self._turn, running.call, output)
            outcome = "failed" if output.is_error else "ok"
        result = running.result(output, outcome, limit)
        agent.emit(result)
        return result

    async def _call(self, running: "_RunningCall", context: Context) -> tuple[Output, CallOutcome]:
        call = running.call
        tools = self._agent.tools
        if call.name not in tools:
            return Output(f"There is no tool {call.name!r}. The tools are: {', '.join(tools)}.", True), "failed"
        try:
            await context.workspace.find_secrets()
            tool = await self._put_to_hooks(running, tools[call.name])
            context = replace(context, recheck=partial(self._recheck, running, tool))
            return await tool.run(running.call.arguments, context), "ok"
        except Denied as error:
            return Output(str(error), True, summary="denied"), "denied"
        except ToolError as error:
            return Output(str(error), True), "skipped" if isinstance(error, Skipped) else "failed"
        except Exception as error:  # a fault in one tool, the user's own included, must not end the turn
            return Output(f"{call.name} failed: {type(error).__name__}: {error}", True), "failed"

    async def _recheck(self, running: "_RunningCall", tool: Tool, arguments: Arguments) -> Arguments:
        call = running.call
        running.call = replace(call, arguments=arguments)
        try:
            await self._put_to_hooks(running, tool)
            return running.call.arguments
        finally:
            running.call = call

    async def _put_to_hooks(self, running: "_RunningCall", tool: Tool) -> Tool:
        """Returns the tool to run. Nobody is asked about a call that any hook denies."""
        questions = []
        for hook in self._agent.hooks:
            match await hook.before_call(self._turn, running.call):
                case Deny(reason):
                    raise Denied(reason)
                case Adjust() as adjust:
                    tool = adjust.tool or tool
                    arguments = running.call.arguments if adjust.arguments is None else adjust.arguments
                    running.call = replace(running.call, name=tool.name, arguments=arguments)
                    questions += [adjust.confirm] if adjust.confirm else []
                    for grant in adjust.grants:
                        running.grants.add(grant)
        for question in questions:
            await running.ask(question)
            running.grants.add(Grant("tool", tool.name))
        return tool


@dataclass
class _RunningCall:
    """One call between its start and its result."""

    agent: AgentState
    call: CallStarted
    started: float
    edited: bool = False
    partial: str = ""  # its output up to an interrupt
    grants: Grants = field(default_factory=Grants)  # for this call alone

    def would_refuse(self, proposal: Proposal) -> bool:
        gate = self.agent.gate.deciding(proposal)
        return not gate.allows(proposal, self.grants) and gate.would_refuse(proposal)

    async def ask(self, proposal: Proposal) -> str | None:
        gate = self.agent.gate.deciding(proposal)
        if gate.allows(proposal, self.grants):
            return None
        if self.agent.name and not gate.would_refuse(proposal):
            proposal = replace(proposal, title=f"{proposal.title} (for {self.agent.name})")
        asked = time.monotonic()
        try:
            edit = await gate.ask(replace(proposal, call_id=self.call.id))
        finally:
            self.started += time.monotonic() - asked  # the call's time is its own, not the person's
        self.edited |= edit is not None
        return edit

    def leave(self, text: str) -> None:
        self.partial = text.rstrip()

    def show(self, text: str) -> None:
        self.agent.emit(CallOutput(self.call.id, self.agent.workspace.secrets.redact(text)))

    def result(self, output: Output, outcome: CallOutcome, limit: int) -> CallFinished:
        redact = self.agent.workspace.secrets.redact
        text = clip(redact(output.text), limit)
        notes = tuple(map(redact, self.agent.workspace.checkpoints.take_notes()))
        edits = output.edits if len(output.diff) <= MAX_RESULT else ()
        ran_with = output.ran_with and {
            name: redact(value) if isinstance(value, str) else value for name, value in output.ran_with.items()
        }
        return CallFinished(
            self.call.id,
            self.call.name,
            (text if text.strip() else "(no output)") + appended(notes),
            output.is_error,
            time.monotonic() - self.started,
            summary=redact(output.summary),
            diff=clip(redact(output.diff), MAX_RESULT),
            images=() if output.is_error else output.images,
            outcome=outcome,
            kind=self.call.kind,
            edits=tuple(replace(edit, old=redact(edit.old), new=redact(edit.new)) for edit in edits),
            edited=self.edited,
            ran_with=ran_with,
            footer=output.footer,
            notes=notes,
        )
