"""Keeps Claude's cache of the conversation alive through a pause: a long command, a question, or a person thinking.

The cache lasts five minutes from the start of the request that last used it, and a miss costs up to 25 times a read.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from treadle.core.conversation import Conversation
from treadle.core.hooks import AgentState, Hook, TurnState
from treadle.events import Compacted, Event, Replied, StepStarted
from treadle.model.provider import ModelError, Request
from treadle.result import Result

LIFETIME = 300  # seconds
MARGIN = 60  # the cache is read this long before it would expire
MAX_READS = 7  # half an hour, by when they have cost less than a third of a miss
WORTH_KEEPING = 0.05  # dollars that a miss would cost beyond a read


class KeepWarm(Hook):
    """Sends the last request again every four minutes, asking for one token."""

    def __init__(self) -> None:
        self._turn: TurnState | None = None
        self._waiting: asyncio.Task[None] | None = None

    async def for_attempt(self, turn: TurnState) -> None:
        return None

    async def start(self, agent: AgentState) -> None:
        self._stop()

    async def close(self) -> None:
        self._stop()

    async def before_turn(self, turn: TurnState) -> None:
        self._turn = turn

    def on_event(self, event: Event) -> None:
        if not (turn := self._turn):
            return
        match event:
            case StepStarted() | Compacted():
                self._stop()
            case Result() if not turn.agent.gate.frontend.can_approve:  # nobody is about to type the next turn
                self._stop()
            case Replied(content=[_, *_]) if _at_stake(turn.agent, event) >= WORTH_KEEPING:
                sent = turn.agent.transcript.request(turn.agent.call_id, turn.agent.session)
                request = replace(sent, messages=sent.messages[:-1], purpose="keep_warm")
                self._stop()
                self._waiting = asyncio.create_task(_keep(turn, request, time.time() - event.seconds))

    def _stop(self) -> None:
        if self._waiting:
            self._waiting.cancel()
            self._waiting = None


def _at_stake(agent: AgentState, reply: Replied) -> float:
    info = agent.model.info
    cached = reply.usage.cache_read_input_tokens + reply.usage.cache_creation_input_tokens
    return cached * (info.price.cache_write - info.price.cache_read) / 1e6 if info.claude and info.price else 0


async def _keep(turn: TurnState, request: Request, used: float) -> None:
    """`used` is by the wall clock, which goes on while a laptop sleeps."""
    model = turn.agent.model
    choice = (model.label, model.effort)
    with suppress(ModelError):  # the next step meets it too, and says so
        for _ in range(MAX_READS):
            await asyncio.sleep(used + LIFETIME - MARGIN - time.time())
            if time.time() > used + LIFETIME or choice != (model.label, model.effort) or turn.budget.reached():
                return
            used = time.time()
            reply = await Conversation(turn.agent, turn.budget).aside(request)
            if reply.usage.cache_read_input_tokens < reply.usage.prompt_tokens / 2:
                return  # the cache was gone, so more of these would only be paid in full
