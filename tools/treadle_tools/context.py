"""What a tool can use while it runs. A parameter of this type is filled in, and left out of the schema."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from treadle_tools.grants import Ask

if TYPE_CHECKING:
    from treadle_tools.checkpoints.checkpoints import Checkpoints
    from treadle_tools.files.files import Files
    from treadle_tools.sandbox.shell import Shell


@dataclass(frozen=True)
class Context:
    files: Files
    checkpoints: Checkpoints
    shell: Shell
    ask: Ask
    show: Callable[[str], None]  # output so far, for the screen alone
    call_id: str = ""
