"""What each mode lets the agent do without asking."""

from dataclasses import dataclass
from typing import Literal

Mode = Literal["read-only", "plan", "ask", "auto"]


@dataclass(frozen=True)
class ModeRules:
    summary: str
    freedom: int  # a project's config may lower this without trust, and not raise it
    read_only: bool = False  # changes are refused, with no question
    explores: bool = False  # though read-only, it asks about paths and hosts to read, and a refusal is no failure
    asks_to_write: bool = True  # about changes that can be undone; the others are asked about in every mode


MODES: dict[Mode, ModeRules] = {
    "read-only": ModeRules("nothing is changed", 0, read_only=True),
    "plan": ModeRules("nothing is changed until you accept a plan", 1, read_only=True, explores=True),
    "ask": ModeRules("edits and commands that write ask first", 2),
    "auto": ModeRules("only what can't be undone asks first", 3, asks_to_write=False),
}
