"""The model as the executor sees it: a request goes in, and a whole reply comes out, however many tries that takes."""

from __future__ import annotations

import asyncio
import random
import time
from copy import copy
from dataclasses import replace

from treadle.config.providers import dialect, host, split_model, with_model
from treadle.config.settings import Effort, Settings
from treadle.errors import UsageError
from treadle.events import BROKEN, Emit, Notice, Replied, Retrying
from treadle.model import names
from treadle.model.cache import CacheSharing
from treadle.model.catalog import PRICES, ModelInfo, claude_id, look_up
from treadle.model.images import Shrinker
from treadle.model.price_table import SEARCH_PRICE
from treadle.model.provider import Adjusted, ModelChoice, ModelError, Provider, Reply, ReplyStream, Request, Transient
from treadle.model.providers.registry import Connections
from treadle.result import Usage

FIRST_WAIT = 0.5  # seconds; it doubles with each try
RATE_LIMIT_WAITS = 4  # times as long, so that the tries outlast a quota that is counted by the minute
MAX_WAIT = 300  # a server that asks for more is as good as down
SMALL_WINDOW = 16_000  # tokens; with fewer, real work is compacted every few steps
_TRIES = {"summary": 2, "search": 3, "keep_warm": 1}  # a turn can go on without these


class Model:
    """The chosen model, with its price and its retry loop. With no `provider`, it connects to the one that is named.

    A name is a model's own, an alias, or `PROVIDER:NAME`. A wrong one raises UsageError: at once if it is wrong on
    the face of it, and from `open` if it takes the server to tell.
    """

    info: ModelInfo
    _settings: Settings  # with this model's name and provider
    _provider: Provider | None  # once it is open
    _ask_ollama: bool  # for the window, after the next reply

    def __init__(self, settings: Settings, provider: Provider | None = None) -> None:
        self.effort = settings.effort
        self._given = settings
        self._connections = Connections(provider)
        self._shrinker = Shrinker()
        self._sharing = CacheSharing()
        self._choose(with_model(settings, settings.model))
        self._first = copy(self)  # the starting model, which `choices` always offers

    @property
    def name(self) -> str:
        return self._settings.model

    @property
    def label(self) -> str:
        """The name, with the provider if that is not the one that the settings name."""
        provider = self._settings.provider
        return self.name if provider == self._given.provider else f"{provider}:{self.name}"

    @property
    def can_search(self) -> bool:
        """Whether the server can search the web for this model."""
        if self._settings.provider == "openai":
            return host(self._settings) == "openai" or (self.name.startswith("gpt-") and bool(self.info.price))
        return self.info.claude and self._settings.provider in ("anthropic", "vertex", "foundry")

    def choices(self) -> dict[str, str]:
        """Names to offer in a list, this model's first, each with its price in words."""
        prefix = "" if self.label == self.name else f"{self._given.provider}:"  # a bare name would stay where it is
        first = self._first
        prices = {self.label: self.info.price}
        prices.setdefault(prefix + first.name if first.label == first.name else first.label, first.info.price)
        if names.serves_claude(self._given) and dialect(self._given) != "openai":
            prices = prices | {prefix + name: price for name, price in PRICES.items()} | prices
        return {
            name: f"${price.input:.2f} in, ${price.output:.2f} out, a million tokens" if price else ""
            for name, price in prices.items()
        }

    def derive(self, name: str | None = None, effort: Effort | None = None) -> Model:
        """A model for a sub-agent or an attempt. It shares this one's connections, and is never closed itself."""
        derived = copy(self)
        derived.effort = effort or self.effort
        if name:
            derived._choose(self._settings_for(name))
        return derived

    async def switch(self, name: str) -> None:
        """If it raises, the model stays as it was."""
        chosen = self.derive(name)
        await chosen.open()
        vars(self).update(vars(chosen))

    async def open(self) -> Provider:
        """Connect, and ask the server about a model that the tables leave in doubt. Nothing is billed."""
        if not self._provider:
            provider = self._connections.fixed or await self._connections.to(self._settings)
            if claude_id(self.name) not in PRICES and not self._connections.fixed:
                await self._ask_server()
            self._provider = provider
        return self._provider

    async def close(self) -> None:
        await self._connections.close()

    def cost(self, usage: Usage) -> float | None:
        return self.info.price.of(usage) if self.info.price else None

    def replied(self, reply: Reply, started: float) -> Replied:
        seconds = time.monotonic() - started
        return Replied(reply.content, reply.stop_reason, self.name, reply.usage, reply.cost, seconds)

    async def reply(self, request: Request, emit: Emit) -> Reply:
        """Raises ModelError. No part of a failed try is kept, so nothing in it can run."""
        request = await self._shrinker.fit(request)
        attempt = 1
        while True:
            try:
                return await self._try(request, emit)
            except Adjusted as error:  # not counted as a try; the optional parts run out, so this ends
                emit(Retrying(str(error), attempt, 0))
            except Transient as error:
                delay = self._delay(error, attempt, _TRIES.get(request.purpose, self._settings.max_attempts))
                emit(Retrying(str(error), attempt, round(delay, 2)))
                await asyncio.sleep(delay)
                attempt += 1

    async def _try(self, request: Request, emit: Emit) -> Reply:
        provider = await self.open()
        started = time.monotonic()
        stream = ReplyStream(emit)
        choice = self._choice(request)
        try:
            async with self._sharing.turn_to_send(request, choice, stream):
                reply = await provider.send(request, choice, stream)
        except (ModelError, asyncio.CancelledError):
            if stream.usage.total_tokens or stream.chars:  # the reply is lost, but it may still be billed
                usage = self._usage_so_far(request, stream)
                emit(self.replied(Reply([], BROKEN, usage, cost=self.cost(usage)), started))
            raise
        if self._ask_ollama:
            await self._learn_ollamas_window(emit)
        if not self.info.price and claude_id(reply.served_by) in PRICES:  # a profile's ARN, or a gateway's own name
            served = look_up(reply.served_by, self._settings)
            self.info = replace(self.info, price=served.price)
        if reply.cost is None and reply.metered and (cost := self.cost(reply.usage)) is not None:
            return replace(reply, cost=cost + reply.searches * SEARCH_PRICE)
        return reply

    def _usage_so_far(self, request: Request, stream: ReplyStream) -> Usage:
        """Every API counts a reply's output only at its end, and OpenAI's count its prompt only then too."""
        usage = stream.usage if stream.usage.prompt_tokens else request.expected
        return replace(usage, output_tokens=max(usage.output_tokens, int(stream.chars / self.info.chars_per_token)))

    def _choice(self, request: Request) -> ModelChoice:
        most = 1 if request.purpose == "keep_warm" else request.max_output or self.info.max_output
        info = replace(self.info, max_output=min(most, self.info.max_output))
        return ModelChoice(self.name, info, info.effort_for("low" if request.purpose == "search" else self.effort))

    @staticmethod
    def _delay(error: Transient, attempt: int, attempts: int) -> float:
        """How long to wait before the next try. Raises ModelError if there is to be none."""
        if attempt >= attempts:
            raise ModelError(f"{error} (tried {attempt} times)" if attempt > 1 else str(error)) from None
        if error.wait is None:
            first = FIRST_WAIT * (RATE_LIMIT_WAITS if error.rate_limit else 1)
            return first * float(2 ** min(attempt - 1, 6)) * random.uniform(0.75, 1)
        if error.wait > MAX_WAIT:
            raise ModelError(f"{error} (the server asks for a wait of {error.wait:g} s)") from None
        return error.wait

    def _settings_for(self, name: str) -> Settings:
        """A bare name stays with the present provider, except that Claude is never looked for at OpenAI."""
        now = self._settings
        stays = not split_model(name)[0] and not (
            names.is_claude(name) and (now.provider == "openai" or not names.serves_claude(now))
        )
        return with_model(now if stays or split_model(name)[0] == now.provider else self._given, name)

    def _choose(self, settings: Settings) -> None:
        settings = names.resolve(settings)
        name = settings.model
        info = look_up(name, settings)
        if not self._connections.fixed:
            names.check(settings, info)
        if settings.max_cost and not info.price:
            raise UsageError(f'--max-cost needs the price of {name}: set it under [prices."{name}"] in config.toml')
        self._settings = settings
        self._provider = None
        self._ask_ollama = False
        self.info = info

    async def _ask_server(self) -> None:
        settings = self._settings
        if self.info.price and host(settings) in ("anthropic", "openai"):
            return
        windows = await (await self._connections.to(settings)).windows()
        names.check_served(settings, self.info, windows)
        entry = names.served_as(self.name, windows) or ""
        if not settings.context_window and (window := windows.get(entry)):
            self.info = self.info.with_window(window)
        tagged = ":" in entry and not host(settings)  # as each of Ollama's models is
        self._ask_ollama = tagged or dialect(settings) == "ollama"

    async def _learn_ollamas_window(self, emit: Emit) -> None:
        """Ollama silently drops what doesn't fit, and tells its window only once the model is loaded."""
        self._ask_ollama = False
        windows = await (await self._connections.to(self._settings)).loaded_windows()
        window = windows.get(names.served_as(self.name, windows) or "")
        if window and window < (self._settings.context_window or SMALL_WINDOW):
            advice = "To give it more, start Ollama with OLLAMA_CONTEXT_LENGTH"
            emit(Notice(f"{self.name} has a window of only {window:,} tokens. {advice}."))
        if window:
            self.info = self.info.with_window(min(window, self._settings.context_window or window))
