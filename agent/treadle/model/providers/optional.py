"""The parts of a request that it can do without. A server that refuses one costs a retry, and not the session."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from treadle.config.settings import Effort

_ABOUT_EFFORT = r"effort|output_config|reasoning value|think value|not support (thinking|reasoning)"


@dataclass
class Refusals:
    """What one server has refused for one model. A refusal is only a guess until a request succeeds without it."""

    proven: set[str] = field(default_factory=set)
    guessed: set[str] = field(default_factory=set)
    max_output: int | None = None  # as the server has stated it

    def confirm(self) -> None:
        self.proven |= self.guessed
        self.guessed.clear()


class OptionalParts:
    """One request's optional parts. Whoever builds the request asks for each with `use`, the general ones first."""

    def __init__(self, refusals: Refusals) -> None:
        self.refusals = refusals
        self._sent: dict[str, str] = {}  # each with the pattern of a complaint about it

    def use(self, name: str, complaint: str = "") -> bool:
        """Whether to send the part. APIs have no codes for a refusal, so words are matched: by default, its name."""
        if name in self.refusals.proven or name in self.refusals.guessed:
            return False
        self._sent[name] = complaint or name
        return True

    def effort(self, wanted: Effort | None) -> Effort | None:
        """Many models stop at `high`, so that is tried before none at all."""
        levels: list[Effort | None] = [wanted, "high" if wanted in ("xhigh", "max") else None]
        return next((level for level in levels if level and self.use(f"effort {level}", _ABOUT_EFFORT)), None)

    def tools(self, tools: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        """One schema that a server dislikes fails the whole request, and the error gives only its place."""
        place = 0
        for tool in tools:
            complaint = (
                rf"(tools|function_declarations)[.\[]{place}\W(custom\.|function\.|\.)*(input_schema|parameters)"
            )
            if self.use(f"the tool {tool['name']}", complaint):
                place += 1
                yield tool

    def give_up(self, complaint: str) -> str | None:
        """Leave out from now on the part that the server complains of, and return its name."""
        name = next((name for name in reversed(self._sent) if re.search(self._sent[name], complaint, re.I)), None)
        if name:
            self.refusals.guessed.add(name)
        return name
