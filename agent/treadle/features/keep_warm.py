"""Keeps Claude's cache of the conversation alive through a pause: a long command, a question, or a person thinking.

The cache lasts five minutes from the start of the request that last used it, and a miss costs many times a read.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from treadle.core.conversation import Conversation
from treadle.core.hooks import AgentState, Hook, TurnState
from treadle.events import Compacted, Event, Replied, StepStarted
from treadle.model.catalog import ModelInfo
from treadle.model.provider import ModelError, Request
from treadle.result import Result, Usage

LIFETIME = 300  # seconds
MARGIN = 60  # the cache is read this long before it would expire
MAX_READS = 7  # the last is 28 minutes into the pause
WORTH_KEEPING = 0.05  # dollars that a miss would cost beyond a read
MAX_SHARE = 0.5  # of that, for all the reads of one pause


class KeepWarm(Hook):
    """Sends an agent's last request again every four minutes, asking for one token."""

    def __init__(self) -> None:
        self._turn: TurnState | None = None
        self._waiting: asyncio.Task[None] | None = None

    def for_subagent(self) -> Hook:
        return KeepWarm()

    async def for_attempt(self, turn: TurnState) -> Hook:
        return KeepWarm()

    async def start(self, agent: AgentState) -> None:
        self._stop()

    async def close(self) -> None:
        self._stop()

    def subagent_ended(self) -> None:
        self._stop()

    async def before_step(self, turn: TurnState) -> None:
        self._turn = turn

    def on_event(self, event: Event) -> None:
        if not (turn := self._turn):
            return
        agent = turn.agent
        match event:
            case StepStarted() | Compacted():
                self._stop()
            case Result() if not agent.gate.frontend.interactive:  # nobody is about to type the next turn
                self._stop()
            case Replied(content=[_, *_]) if reads := _reads_that_pay(agent.model.info, event.usage):
                sent = agent.transcript.request(agent.call_id, agent.session)
                request = replace(sent, messages=sent.messages[:-1], purpose="keep_warm")
                self._stop()
                self._waiting = asyncio.create_task(_keep(turn, request, time.time() - event.seconds, reads))

    def _stop(self) -> None:
        if self._waiting:
            self._waiting.cancel()
            self._waiting = None


def _reads_that_pay(info: ModelInfo, usage: Usage) -> int:
    if not (info.claude and info.price):
        return 0
    cached = usage.cache_read_input_tokens + usage.cache_creation_input_tokens
    read = info.price.of(Usage(usage.input_tokens, cache_read_input_tokens=cached))
    at_stake = info.price.of_a_miss(cached)
    if at_stake < WORTH_KEEPING:
        return 0
    return sum(count * read <= at_stake * MAX_SHARE for count in range(1, MAX_READS + 1))


async def _keep(turn: TurnState, request: Request, used: float, reads: int) -> None:
    """`used` is when the cache was last read, by the wall clock, which goes on while a laptop sleeps."""
    model = turn.agent.model
    choice = (model.label, model.effort)
    with suppress(ModelError):  # the next step meets it too, and says so
        for _ in range(reads):
            await asyncio.sleep(used + LIFETIME - MARGIN - time.time())
            if time.time() > used + LIFETIME or choice != (model.label, model.effort) or not turn.budget.has_room():
                return
            used = time.time()
            reply = await Conversation(turn.agent, turn.budget).aside(request)
            if reply.usage.cache_read_input_tokens < reply.usage.prompt_tokens / 2:
                return  # the cache was gone, so more of these would only be paid in full
