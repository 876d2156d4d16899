"""What each mode lets the agent do without asking."""

from dataclasses import dataclass
from typing import Literal

Mode = Literal["read-only", "ask", "auto"]


@dataclass(frozen=True)
class ModeRules:
    summary: str
    freedom: int  # a project's config may lower this without trust, and not raise it
    read_only: bool = False  # changes are refused, with no question
    asks_to_write: bool = True  # about changes that can be undone; the others are asked about in every mode


MODES: dict[Mode, ModeRules] = {
    "read-only": ModeRules("nothing is changed", 0, read_only=True),
    "ask": ModeRules("edits and commands that write ask first", 1),
    "auto": ModeRules("only what can't be undone asks first", 2, asks_to_write=False),
}
