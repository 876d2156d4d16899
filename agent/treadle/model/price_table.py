"""Prices, and the offline table of `genai-prices`. That is slow to load, so it is asked only when ours has no entry."""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from treadle.result import Usage
from treadle_tools.frozen import frozen

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

SEARCH_PRICE = 0.01  # dollars for one web search, at both Anthropic and OpenAI


@frozen
class Price:
    """Dollars per million tokens."""

    input: float
    output: float
    cache_write: float
    cache_read: float
    tiers: tuple[tuple[int, Price], ...] = ()  # a prompt above each size, in rising order, pays that price throughout

    def of(self, usage: Usage) -> float:
        price = next((price for size, price in reversed(self.tiers) if usage.prompt_tokens > size), self)
        dollars = (
            usage.input_tokens * price.input
            + usage.output_tokens * price.output
            + usage.cache_creation_input_tokens * price.cache_write
            + usage.cache_read_input_tokens * price.cache_read
        )
        return dollars / 1e6

    def of_a_miss(self, tokens: int) -> float:
        """What writing so many tokens to the cache costs beyond reading them."""
        return self.of(Usage(cache_creation_input_tokens=tokens)) - self.of(Usage(cache_read_input_tokens=tokens))

    def times(self, factor: float) -> Price:
        tiers = tuple((size, price.times(factor)) for size, price in self.tiers)
        return Price(
            self.input * factor, self.output * factor, self.cache_write * factor, self.cache_read * factor, tiers
        )


@frozen
class Entry:
    """What the table says of one model."""

    price: Price | None
    window: int | None


def listed(name: str, url: str | None) -> Entry | None:
    """The model as the server at `url` sells it, or else as its maker does."""
    from genai_prices.data_snapshot import get_snapshot

    # A tag, as in `deepseek-r1:8b`, marks a local copy, which doesn't have its maker's price or window.
    for where, called in ((url, name), (None, "" if ":" in name else name.rpartition("/")[2])):
        with suppress(LookupError):
            _, model = get_snapshot().find_provider_model(called, None, None, where)
            return Entry(_price(model.get_prices(datetime.now(UTC))), model.context_window)
    return None


def listed_names(url: str | None) -> list[str]:
    """The models that the table has for the server at `url`."""
    from genai_prices.data_snapshot import get_snapshot

    try:
        return [model.id for model in get_snapshot().find_provider(None, None, url).models]
    except LookupError:
        return []


def _price(prices: ModelPrice) -> Price | None:
    paid = prices.input_mtok
    if paid is None or prices.output_mtok is None:
        return None
    cache = (paid if rate is None else rate for rate in (prices.cache_write_mtok, prices.cache_read_mtok))
    rates = (paid, prices.output_mtok, *cache)
    sizes = sorted({tier.start for rate in rates for tier in getattr(rate, "tiers", ())})
    tiers = tuple((size, Price(*_above(size, rates))) for size in sizes)
    return Price(*_above(-1, rates), tiers)


def _above(size: int, rates: tuple[Any, ...]) -> tuple[float, float, float, float]:
    """The four rates for a prompt just above this size. Each is a number, or a base with tiers."""

    def one(rate: Any) -> float:
        reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= size]
        return float(reached[-1] if reached else getattr(rate, "base", rate))

    return one(rates[0]), one(rates[1]), one(rates[2]), one(rates[3])
