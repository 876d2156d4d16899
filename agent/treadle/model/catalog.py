"""What is known of each model: its window, its output limit, how it thinks and what it costs."""

import math
import re
from dataclasses import dataclass, replace

from treadle.config.settings import Settings
from treadle.errors import UsageError
from treadle.result import Usage


@dataclass(frozen=True)
class Price:
    """Dollars per million tokens."""

    input: float
    output: float
    cache_write: float
    cache_read: float
    long_prompt: int | None = None  # a prompt above this size costs five times as much

    def of(self, usage: Usage) -> float:
        dollars = (
            usage.input_tokens * self.input
            + usage.output_tokens * self.output
            + usage.cache_creation_input_tokens * self.cache_write
            + usage.cache_read_input_tokens * self.cache_read
        )
        return dollars / 1e6 * (5 if self.long_prompt and usage.prompt_tokens > self.long_prompt else 1)


@dataclass(frozen=True)
class ModelInfo:
    """One model's limits, abilities and price."""

    price: Price | None = None
    window: int = 1_000_000
    max_output: int = 128_000
    adaptive: bool = True  # takes adaptive thinking
    takes_effort: bool = True
    assumed_price: Price | None = None  # keeps the cost budget in force where the real price is unknown

    def dearest_cost(self, usage: Usage) -> float:
        price = self.price or self.assumed_price
        return price.of(usage) if price else 0.0


_OPUS_5 = Price(5, 25, 6.25, 0.50)
MODELS = {
    "claude-opus-5-6": ModelInfo(Price(4, 20, 5, 0.20)),
    "claude-opus-5-5": ModelInfo(Price(4, 20, 5, 0.20)),
    "claude-sonnet-5-6": ModelInfo(Price(2, 10, 2.50, 0.10)),
    "claude-sonnet-5-5": ModelInfo(Price(2, 10, 2.50, 0.10)),
    "claude-haiku-5-5": ModelInfo(Price(0.10, 0.50, 0.125, 0.01, long_prompt=100_000)),
    "claude-fable-5-2": ModelInfo(Price(8, 40, 10, 0.20)),
    "claude-fable-5-1": ModelInfo(Price(10, 50, 12.50, 0.25)),
    "claude-opus-5": ModelInfo(_OPUS_5),
    "claude-opus-4-8": ModelInfo(_OPUS_5),
    "claude-opus-4-7": ModelInfo(_OPUS_5),
    "claude-opus-4-6": ModelInfo(_OPUS_5),
    "claude-opus-4-5": ModelInfo(_OPUS_5, 200_000, 64_000, adaptive=False),
    "claude-sonnet-4-6": ModelInfo(Price(3, 15, 3.75, 0.30), 200_000, 64_000),
    "claude-haiku-4-5": ModelInfo(Price(1, 5, 1.25, 0.10), 200_000, 64_000, adaptive=False, takes_effort=False),
}
_OTHER_CLAUDE = ModelInfo(None, 200_000, 64_000, assumed_price=MODELS["claude-fable-5-1"].price)
_OTHER = ModelInfo(None, 128_000, 16_000, adaptive=False)

# Cloud providers add a prefix, a date or a version: global.anthropic.claude-haiku-4-5-20251001-v1:0
_CLAUDE = re.compile(r"claude-[a-z]+-\d+(-\d\d?(?!\d))?")


def look_up(name: str, settings: Settings) -> ModelInfo:
    family = _CLAUDE.search(name)
    facts = MODELS.get(family[0], _OTHER_CLAUDE) if family else _OTHER
    if window := settings.context_window:
        facts = replace(facts, window=window, max_output=facts.max_output if family else min(16_000, window // 4))
    if name in settings.prices:
        facts = replace(facts, price=_configured(name, settings.prices[name]))
    if settings.max_cost and not facts.price:
        raise UsageError(f'--max-cost needs the price of {name}: set it under [prices."{name}"] in config.toml')
    return facts


def _configured(name: str, given: dict[str, float]) -> Price:
    if not all(0 <= rate < math.inf for rate in given.values()):
        raise UsageError(f"each price of {name} must be a number, zero or above")
    rates = {key.replace("-", "_"): rate for key, rate in given.items()}
    try:
        paid = rates["input"]
        return Price(**{"cache_write": paid * 1.25, "cache_read": paid / 10, **rates})  # type: ignore[arg-type]
    except (KeyError, TypeError):
        wanted = "input and output, and may have cache-write and cache-read"
        raise UsageError(f"the price of {name} needs {wanted}; it has {', '.join(given) or 'nothing'}") from None
