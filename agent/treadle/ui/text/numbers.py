"""Numbers and times as people read them."""

import time

from treadle.result import Usage


def tokens(number: int) -> str:
    if number < 1000:
        return str(number)
    value, unit = (number / 1e3, "k") if number < 999_950 else (number / 1e6, "M")
    return f"{value:.1f}".removesuffix(".0") + unit


def traffic(usage: Usage) -> str:
    return f"{tokens(usage.prompt_tokens)} in, {tokens(usage.output_tokens)} out"


def dollars(cost: float | None) -> str:
    """Empty where the price is unknown."""
    if cost is None:
        return ""
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:,.2f}"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    return f"{seconds:.1f}s" if seconds < 59.95 else clock(round(seconds))


def clock(seconds: float) -> str:
    """In whole seconds, for a time that is still running."""
    minutes, seconds = divmod(int(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"


def date(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def dotted(*parts: str) -> str:
    return " · ".join(filter(None, parts))
