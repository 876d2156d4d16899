"""The record of what was found, so that nothing is dropped in silence."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Kind = Literal["instructions", "skill", "command", "agent", "hook", "rule", "MCP server", "MCP tool", "setting"]


@dataclass(frozen=True)
class Finding:
    """One piece of set-up, and whether it is used."""

    kind: Kind
    name: str  # empty where the file says it all
    source: Path | None
    unused: str = ""  # the reason, if it is not used
    is_fault: bool = False  # the user would want to mend it, and so is told without asking
    remark: str = ""  # on one that is used

    @property
    def warning(self) -> str:
        what = " ".join(filter(None, [self.kind, self.name, f"in {self.source}" if self.source else ""]))
        return f"The {what} {'are' if self.kind == 'instructions' else 'is'} left out: {self.unused}"


class Unusable(Exception):
    """A file or an entry can't be used. The message is the reason, worded to follow a colon."""


class Malformed(Unusable):
    """It is written wrongly, and not merely meant for something that Treadle lacks."""
