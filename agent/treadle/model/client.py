"""The model as the executor sees it: a request goes in, and a whole reply comes out, however many tries that takes."""

from __future__ import annotations

import asyncio
import random
import time
from typing import TYPE_CHECKING, Any

from treadle.config.settings import Settings
from treadle.events import Emit, Replied, Retrying
from treadle.model.catalog import look_up
from treadle.model.provider import BROKEN, THINKING, Message, ModelError, Reply, Request, Transient
from treadle.model.providers.anthropic.stream import Accumulator
from treadle.result import Usage

if TYPE_CHECKING:
    from treadle.model.providers.anthropic.provider import AnthropicProvider

FIRST_WAIT = 0.5  # seconds; it doubles with each try
MAX_WAIT = 300  # a server that asks for more is as good as down
_CACHED = {"cache_control": {"type": "ephemeral"}}


class Model:
    def __init__(self, settings: Settings) -> None:
        self.effort = settings.effort
        self._settings = settings
        self._transport: AnthropicProvider | None = None
        self.switch(settings.model)

    def switch(self, name: str) -> None:
        self.info = look_up(name, self._settings)
        self.name = name

    def cost(self, usage: Usage) -> float | None:
        return self.info.price.of(usage) if self.info.price else None

    def replied(self, reply: Reply, started: float) -> Replied:
        cost, seconds = self.cost(reply.usage), time.monotonic() - started
        return Replied(reply.content, reply.stop_reason, self.name, reply.usage, cost, seconds)

    def for_delegate(self, call_id: str) -> Model:
        return self

    async def open(self) -> None:
        self._transport = await asyncio.to_thread(self._load_sdk)

    async def close(self) -> None:
        if self._transport:
            await self._transport.close()

    async def reply(self, request: Request, emit: Emit) -> Reply:
        """Raises ModelError. No part of a failed try is kept, so nothing in it can run."""
        body, attempt = self._body(request), 1
        while True:
            try:
                return await self._try(body, emit)
            except Transient as error:
                if attempt >= (2 if request.for_summary else self._settings.max_attempts):
                    raise ModelError(f"{error} (tried {attempt} times)" if attempt > 1 else str(error)) from None
                backoff = FIRST_WAIT * 2 ** min(attempt - 1, 6) * random.uniform(0.75, 1)
                delay = backoff if error.wait is None else error.wait
                if delay > MAX_WAIT:
                    raise ModelError(f"{error} (the server asks for a wait of {delay:g} s)") from None
                emit(Retrying(str(error), attempt, round(delay, 2)))
            await asyncio.sleep(delay)
            attempt += 1

    async def _try(self, body: dict[str, Any], emit: Emit) -> Reply:
        assert self._transport, "open() comes first"
        started, accumulator = time.monotonic(), Accumulator(emit)
        try:
            return await self._transport.send(body, accumulator)
        except (ModelError, asyncio.CancelledError):
            if accumulator.usage.total_tokens:  # the reply is lost, but it may still be billed
                emit(self.replied(Reply([], BROKEN, accumulator.usage), started))
            raise

    def _load_sdk(self) -> AnthropicProvider:
        from treadle.model.providers.anthropic.provider import AnthropicProvider

        return AnthropicProvider(self._settings)

    def _id(self) -> str:
        on_bedrock = self._settings.provider == "bedrock" and self.name.startswith("claude-")
        return f"global.anthropic.{self.name}" if on_bedrock else self.name

    def _body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self._id(), "max_tokens": self.info.max_output, "stream": True}
        if self.info.adaptive:
            # Newer models make their remarks between calls as thinking, which is blank unless asked for.
            body["thinking"] = {"type": "adaptive", "display": "summarized"}
        if self.effort and self.info.takes_effort:
            body["output_config"] = {"effort": self.effort}
        if request.tools:
            body["tools"] = request.tools
        body["system"] = [{"type": "text", "text": request.system, **_CACHED}]
        body["messages"] = [*request.messages[:-1], _marked(request.messages[-1])]
        return body


def _marked(message: Message) -> Message:
    """Ask for caching up to here. A marker on the block works with every provider; the top-level one doesn't."""
    *rest, last = message["content"]
    return message if last["type"] in THINKING else {**message, "content": [*rest, last | _CACHED]}
