"""The loop: ask the model, run its calls, hand back the results, and repeat until something ends the turn."""

from dataclasses import dataclass
from typing import Any, Protocol

from treadle.core.budget import Budget, LoopWatch
from treadle.core.conversation import Conversation
from treadle.core.dispatch import Dispatcher
from treadle.events import StepFinished, StepStarted, Told
from treadle.model.provider import ModelError, Reply
from treadle.result import Status

MAX_UNFINISHED = 4  # replies in a row that are cut off, paused or discarded

FINISHED = ("end_turn", "stop_sequence", "tool_use")
CUT_OFF = ("max_tokens", "model_context_window_exceeded")

CUT_CALL = "Not run: your reply was cut off at the output limit. Work in smaller parts: write a little, then add to it."
CUT_TEXT = "Your reply was cut off at the output limit. Go on from exactly where it stopped."
PAUSED_CALL = "Not run: your reply was paused before it was complete. Make the call again."
NUDGE = "You keep making the same calls and getting the same results. Try another way, or stop and say what is wrong."


@dataclass(frozen=True)
class Ending:
    status: Status
    reason: str | None = None
    answer: Any = None


class Assignment(Protocol):
    """What differs between a user's turn and a delegate's task."""

    async def before_step(self) -> None:
        """Say whatever has come up since the last step."""

    async def judge(self, answer: str | None) -> Ending | None:
        """End the turn, or return None to go on. `answer` is None after a step that made calls."""


class Executor:
    """Runs one turn. To interrupt it, cancel it: the history stays valid."""

    def __init__(self, conversation: Conversation, calls: Dispatcher, budget: Budget, assignment: Assignment) -> None:
        self._conversation = conversation
        self._emit = conversation.emit
        self._calls = calls
        self._budget = budget
        self._assignment = assignment
        self._watch = LoopWatch()
        self._steps = 0
        self._unfinished = 0
        self._words_so_far = ""  # of an answer that takes several replies

    async def run(self) -> Ending:
        while True:
            if (limit := self._budget.reached()) and not await self._budget.extend(limit):
                return Ending("limit", limit)
            try:
                async with self._budget.clock():
                    if not self._budget.reached() and (ending := await self._step()):
                        return ending
            except ModelError as error:
                return Ending("error", str(error))
            finally:
                for result in self._conversation.transcript.unanswered():
                    self._emit(result)

    async def _step(self) -> Ending | None:
        self._budget.spent.steps += 1
        self._steps += 1
        started = self._budget.spent.working
        await self._assignment.before_step()
        await self._conversation.make_room(self._budget)
        self._emit(StepStarted(self._steps))

        reply = await self._conversation.ask(self._budget, keep=(*FINISHED, *CUT_OFF, "pause_turn"))
        finished = reply.stop_reason in FINISHED
        if finished:
            results = await self._calls.run(reply.calls, reply.malformed, self._conversation.room)
        else:
            results = self._calls.decline(reply.calls, CUT_CALL if reply.stop_reason in CUT_OFF else PAUSED_CALL)
        cost = self._conversation.model.cost(reply.usage)
        self._emit(StepFinished(self._steps, reply.usage, cost, self._budget.spent.working - started))

        if not finished:
            return await self._after_unfinished(reply)
        answer, self._words_so_far, self._unfinished = self._words_so_far + reply.text, "", 0
        if not reply.calls:
            return await self._assignment.judge(answer)
        step = [(call["name"], call["input"]) for call in reply.calls], [(got.text, got.images) for got in results]
        return await self._assignment.judge(None) or await self._mind_loops(step)

    async def _after_unfinished(self, reply: Reply) -> Ending | None:
        reason = reply.stop_reason
        self._unfinished += 1
        if reason == "refusal":
            return Ending("refused", reply.details or None)
        if reason not in (*CUT_OFF, "pause_turn", "schema_enforcement_failed"):
            return Ending("error", f"the model stopped for a reason that Treadle doesn't know: {reason}")
        if self._unfinished >= MAX_UNFINISHED and reason in CUT_OFF:
            return Ending("limit", "tokens")
        if self._unfinished >= MAX_UNFINISHED:
            return Ending("error", f"{self._unfinished} replies in a row stopped with {reason}")
        if reason in CUT_OFF and not reply.calls:
            self._words_so_far += reply.text
            self._emit(Told(CUT_TEXT))
        if reason == "model_context_window_exceeded":
            await self._conversation.trim()
        return None

    async def _mind_loops(self, step: object) -> Ending | None:
        match self._watch.see(step):
            case "nudge":
                self._emit(Told(NUDGE))
            case "stuck" if not await self._budget.extend("stuck"):
                return Ending("limit", "stuck")
        return None
