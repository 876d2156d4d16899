"""The model as the executor sees it: a request goes in, and a whole reply comes out, however many tries that takes."""

import asyncio
import random
import time

from treadle.config.settings import Settings
from treadle.events import BROKEN, Emit, Replied, Retrying
from treadle.model.catalog import look_up
from treadle.model.provider import ModelChoice, ModelError, Provider, Reply, ReplyStream, Request, Transient
from treadle.model.providers.registry import connect
from treadle.result import Usage

FIRST_WAIT = 0.5  # seconds; it doubles with each try
MAX_WAIT = 300  # a server that asks for more is as good as down


class Model:
    """The chosen model, with its price and its retry loop. With no `provider`, `open` connects to the settings' one."""

    def __init__(self, settings: Settings, provider: Provider | None = None) -> None:
        self.effort = settings.effort
        self._settings = settings
        self._provider = provider
        self.switch(settings.model)

    def switch(self, name: str) -> None:
        self.info = look_up(name, self._settings)
        self.name = name

    def cost(self, usage: Usage) -> float | None:
        return self.info.price.of(usage) if self.info.price else None

    def replied(self, reply: Reply, started: float) -> Replied:
        cost = self.cost(reply.usage)
        seconds = time.monotonic() - started
        return Replied(reply.content, reply.stop_reason, self.name, reply.usage, cost, seconds)

    async def open(self) -> None:
        self._provider = self._provider or await asyncio.to_thread(connect, self._settings)  # an SDK is slow to import

    async def close(self) -> None:
        if self._provider:
            await self._provider.close()

    async def reply(self, request: Request, emit: Emit) -> Reply:
        """Raises ModelError. No part of a failed try is kept, so nothing in it can run."""
        attempt = 1
        while True:
            try:
                return await self._try(request, emit)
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

    async def _try(self, request: Request, emit: Emit) -> Reply:
        assert self._provider, "open() comes first"
        started = time.monotonic()
        stream = ReplyStream(emit)
        try:
            return await self._provider.send(request, ModelChoice(self.name, self.info, self.effort), stream)
        except (ModelError, asyncio.CancelledError):
            if stream.usage.total_tokens:  # the reply is lost, but it may still be billed
                emit(self.replied(Reply([], BROKEN, stream.usage), started))
            raise
