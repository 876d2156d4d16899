"""The one value that every turn ends in, however it ends."""

from dataclasses import astuple, field
from typing import Any, Literal

from treadle_tools.frozen import frozen

Status = Literal["done", "error", "limit", "blocked", "unverified", "refused", "gave_up", "interrupted"]

EXIT_CODES: dict[Status, int] = {
    "done": 0,
    "error": 1,
    "limit": 3,
    "blocked": 4,
    "unverified": 5,
    "refused": 6,
    "gave_up": 7,
    "interrupted": 130,
}


@frozen
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(ours + theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True)))

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_input_tokens + self.cache_creation_input_tokens

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.output_tokens

    @property
    def cache_hit_rate(self) -> float:
        return self.cache_read_input_tokens / self.prompt_tokens if self.prompt_tokens else 0.0


def add_cost(total: float | None, cost: float | None) -> float | None:
    """One unknown cost makes the whole sum unknown."""
    return None if total is None or cost is None else total + cost


@frozen
class Denial:
    tool: str
    action: str  # "Edit todo.txt"
    flag: str  # the option that would have allowed it


@frozen
class Check:
    """The last run of the `--verify` command."""

    command: str
    passed: bool
    exit_code: int | None  # None if it timed out
    output: str
    changed_tests: list[str] = field(default_factory=list)


@frozen
class Attempt:
    """One try under `--race` or `--escalate`."""

    model: str
    effort: str | None
    status: Status | Literal["running"]
    cost_usd: float | None
    chosen: bool = False
    reason: str | None = None


@frozen
class Result:
    type: Literal["result"] = field(default="result", kw_only=True)
    status: Status
    reason: str | None = None
    answer: Any = None  # text, or the value that fits the schema; None unless the model finished
    steps: int = 0
    seconds: float = 0.0
    cost_usd: float | None = None
    usage: Usage = Usage()
    changed: list[str] = field(default_factory=list)
    denied: list[Denial] = field(default_factory=list)
    sandbox: str | None = None
    session: str | None = None
    verify: Check | None = None
    draft: str | None = None  # the id of the one that holds the turn's work
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]
