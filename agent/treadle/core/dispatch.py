"""Runs the calls of one step. Each gets exactly one result, whatever goes wrong in it."""

import asyncio
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from itertools import groupby

from treadle.events import Block, CallFinished, CallOutput, CallStarted, Emit
from treadle_tools.context import Context
from treadle_tools.grants import Denied, Proposal
from treadle_tools.output import Output, ToolError, clip
from treadle_tools.tool import Tool

MAX_AT_ONCE = 8
MAX_RESULT = 64_000  # characters; the built-in tools keep below this by themselves
SHORTEST_RESULT = 1000

MALFORMED = "Not run: the arguments were not a valid JSON object. Send the call again."


@dataclass
class Dispatcher:
    tools: Mapping[str, Tool]
    context: Context
    emit: Emit
    clean: Callable[[str], str]  # takes secrets out
    require_saved: Callable[[], None]

    async def run(self, calls: list[Block], malformed: Collection[int], room: int) -> list[CallFinished]:
        """Calls that only read overlap with their neighbours. The others run alone, in order.

        `room` is how many characters the results may take together.
        """
        longest = max(SHORTEST_RESULT, min(MAX_RESULT, room // max(1, len(calls))))
        broken = [calls[index] for index in malformed]
        results = {result.id: result for result in self.decline(broken, MALFORMED)}
        slots = asyncio.Semaphore(MAX_AT_ONCE)

        async def run_one(call: Block) -> None:
            async with slots:
                results[call["id"]] = await self._run(call, longest)

        for overlaps, group in groupby([call for call in calls if call["id"] not in results], self._overlaps):
            batch = list(group)
            if overlaps and len(batch) > 1:
                async with asyncio.TaskGroup() as tasks:
                    for call in batch:
                        tasks.create_task(run_one(call))
            else:
                for call in batch:
                    await run_one(call)
        return [results[call["id"]] for call in calls]

    def decline(self, calls: list[Block], why: str) -> list[CallFinished]:
        results = [CallFinished(call["id"], call["name"], why, True, summary="not run") for call in calls]
        for result in results:
            self.emit(result)
        return results

    def _overlaps(self, call: Block) -> bool:
        return call["name"] in self.tools and self.tools[call["name"]].overlaps(call["input"])

    async def _run(self, call: Block, longest: int) -> CallFinished:
        id, name, started = call["id"], call["name"], time.monotonic()

        async def ask(proposal: Proposal) -> str | None:
            nonlocal started
            asked = time.monotonic()
            try:
                return await self.context.ask(proposal)
            finally:
                started += time.monotonic() - asked  # the call's time is its own, not the person's

        def show(text: str) -> None:
            self.emit(CallOutput(id, self.clean(text)))

        self.emit(CallStarted(id, name, call["input"]))
        self.require_saved()
        output = await self._output(call, replace(self.context, ask=ask, show=show, call_id=id))
        text = clip(self.clean(output.text), longest)
        result = CallFinished(
            id,
            name,
            text if text.strip() else "(no output)",
            output.is_error,
            time.monotonic() - started,
            self.clean(output.summary),
            clip(self.clean(output.diff), MAX_RESULT),
            () if output.is_error else output.images,
        )
        self.emit(result)
        return result

    async def _output(self, call: Block, context: Context) -> Output:
        if not (tool := self.tools.get(call["name"])):
            return Output(f"There is no tool {call['name']!r}. The tools are: {', '.join(self.tools)}.", True)
        try:
            return await tool.run(call["input"], context)
        except Denied as error:
            return Output(str(error), True, summary="denied")
        except ToolError as error:
            return Output(str(error), True)
        except Exception as error:  # a fault in one tool, the user's own included, must not end the turn
            return Output(f"{call['name']} failed: {type(error).__name__}: {error}", True)
