"""Names the turn that changes are recorded under."""

import os
import time
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class TurnRef:
    session: str = ""
    number: int = 0
    prompt: str = ""
    kind: Literal["turn", "undo", "redo"] = "turn"
    key: str = field(default_factory=lambda: os.urandom(12).hex())
    started: int = field(default_factory=time.time_ns)
    part_of: int | None = None  # for an undo or redo that takes back only some of an entry, or has so far
    finished: bool = True
