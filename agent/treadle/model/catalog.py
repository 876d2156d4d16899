"""What is known of each model: its window, its output limit, how it thinks and what it costs."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from typing import get_args

from treadle.config.providers import SERVICES, address, dialect, host
from treadle.config.settings import Effort, Settings
from treadle.errors import UsageError
from treadle.model.price_table import Price, listed
from treadle.result import Usage

EFFORTS: tuple[Effort, ...] = get_args(Effort)
CHARS_PER_TOKEN = 2.5  # as Claude counts from Opus 4.7 on; other models fit more in a token


@dataclass(frozen=True)
class ModelInfo:
    """One model's limits, abilities and price. The defaults are for a model that nobody lists."""

    price: Price | None = None
    window: int = 128_000
    max_output: int = 16_000
    efforts: tuple[Effort, ...] = EFFORTS
    chars_per_token: float = 3.4
    claude: bool = False
    version: tuple[int, int] | None = None  # of a Claude model whose name gives it
    assumed_price: Price | None = None  # keeps the cost budget in force where the real price is unknown

    @property
    def adaptive(self) -> bool:
        """Whether it takes adaptive thinking."""
        return self.claude and (self.version is None or self.version >= (4, 6))

    def effort_for(self, wanted: Effort | None) -> Effort | None:
        """The nearest effort that the model takes, and no more than is wanted unless it has none lower."""
        if not (wanted and self.efforts):
            return None
        lower = [effort for effort in self.efforts if EFFORTS.index(effort) <= EFFORTS.index(wanted)]
        return lower[-1] if lower else self.efforts[0]

    def with_window(self, window: int) -> ModelInfo:
        """Claude's output limit may reach past its window. Other servers count the two together."""
        max_output = self.max_output if self.claude else min(self.max_output, window // 4)
        return replace(self, window=window, max_output=max_output)

    def dearest_cost(self, usage: Usage) -> float:
        price = self.price or self.assumed_price
        return price.of(usage) if price else 0.0


_OPUS_5 = Price(5, 25, 6.25, 0.50)
_HAIKU_5 = Price(0.10, 0.50, 0.125, 0.01)
PRICES = {
    "claude-opus-5-6": Price(4, 20, 5, 0.20),
    "claude-opus-5-5": Price(4, 20, 5, 0.20),
    "claude-sonnet-5-6": Price(2, 10, 2.50, 0.10),
    "claude-sonnet-5-5": Price(2, 10, 2.50, 0.10),
    "claude-haiku-5-5": replace(_HAIKU_5, tiers=((100_000, _HAIKU_5.times(5)),)),
    "claude-fable-5-2": Price(8, 40, 10, 0.20),
    "claude-fable-5-1": Price(10, 50, 12.50, 0.25),
    "claude-fable-5": Price(10, 50, 12.50, 1),
    "claude-opus-5": _OPUS_5,
    "claude-sonnet-5": Price(2, 10, 2.50, 0.20),
    "claude-opus-4-8": _OPUS_5,
    "claude-opus-4-7": _OPUS_5,
    "claude-opus-4-6": _OPUS_5,
    "claude-opus-4-5": _OPUS_5,
    "claude-sonnet-4-6": Price(3, 15, 3.75, 0.30),
    "claude-haiku-4-5": Price(1, 5, 1.25, 0.10),
}
_DEAREST = PRICES["claude-fable-5"]
_FREE = Price(0, 0, 0, 0)
_CLOUDS = ("bedrock", "vertex", "foundry")  # their clients reach only Claude, whatever a deployment is called

# Clouds and gateways add a prefix, a date or a version, or write a dot: us.anthropic.claude-haiku-4-5-20251001-v1:0
_CLAUDE = re.compile(r"claude-(?P<line>[a-z]+)-(?P<major>\d)(?!\d)([-.](?P<minor>\d\d?)(?!\d))?")
_OLD_CLAUDE = r"claude-(?P<major>\d)([-.](?P<minor>\d))?-(?P<line>[a-z]+)"
_REGIONAL_PROFILE = r"(^|/)(?!global\.)[a-z-]+\.anthropic\."


def claude_id(name: str) -> str | None:
    """Anthropic's own name for the Claude model that this one stands for."""
    found = _CLAUDE.search(name) or re.search(_OLD_CLAUDE, name)
    return found[0].replace(".", "-") if found else None


def look_up(name: str, settings: Settings) -> ModelInfo:
    """The user's config comes first, then Treadle's own table, then the large one."""
    is_claude = "claude" in name or settings.provider in _CLOUDS
    info = _claude(name) if is_claude else _other(name, settings)
    if info.price and settings.provider == "bedrock" and re.search(_REGIONAL_PROFILE, name):
        info = replace(info, price=info.price.times(1.1))
    if settings.context_window:
        info = info.with_window(settings.context_window)
    if name in settings.prices:
        info = replace(info, price=_configured(name, settings.prices[name]))
    return info


def _claude(name: str) -> ModelInfo:
    info = ModelInfo(None, 200_000, 64_000, chars_per_token=CHARS_PER_TOKEN, claude=True, assumed_price=_DEAREST)
    if not (found := _CLAUDE.search(name) or re.search(_OLD_CLAUDE, name)):
        return info
    id = found[0].replace(".", "-")
    version = (int(found["major"]), int(found["minor"] or 0))
    info = replace(info, version=version, efforts=_claude_efforts(found["line"], version))
    if version < (4, 7):
        info = replace(info, chars_per_token=ModelInfo.chars_per_token)
    if id in PRICES:
        info = replace(info, price=PRICES[id])
        return replace(info, window=1_000_000, max_output=128_000) if version >= (4, 6) else info
    if entry := listed(id, SERVICES["anthropic"].url):
        return replace(info, price=entry.price, window=entry.window or info.window)
    return info


def _claude_efforts(line: str, version: tuple[int, int]) -> tuple[Effort, ...]:
    if version >= (4, 7):
        return EFFORTS
    if version == (4, 6):
        return ("low", "medium", "high", "max")
    return ("low", "medium", "high") if (line, version) == ("opus", (4, 5)) else ()


def _other(name: str, settings: Settings) -> ModelInfo:
    if dialect(settings) == "ollama":
        return ModelInfo(None if name.endswith("cloud") else _FREE)
    hosted = host(settings) is not None or settings.provider not in ("anthropic", "openai", "openai-chat")
    info = ModelInfo(assumed_price=_DEAREST if hosted else None)
    if dialect(settings) == "deepseek":
        info = replace(info, efforts=("low", "high", "max"))
    if entry := listed(name, SERVICES[dialect(settings)].url if hosted else address(settings)):
        return replace(info, price=entry.price, max_output=64_000).with_window(entry.window or info.window)
    return info


def _configured(name: str, given: dict[str, float]) -> Price:
    if not all(0 <= rate < math.inf for rate in given.values()):
        raise UsageError(f"each price of {name} must be a number, zero or above")
    rates = {key.replace("-", "_"): rate for key, rate in given.items()}
    if not {"input", "output"} <= rates.keys() <= {"input", "output", "cache_write", "cache_read"}:
        wanted = "input and output, and may have cache-write and cache-read"
        raise UsageError(f"the price of {name} needs {wanted}; it has {', '.join(given) or 'nothing'}")
    paid = rates["input"]
    return Price(paid, rates["output"], rates.get("cache_write", paid * 1.25), rates.get("cache_read", paid / 10))
