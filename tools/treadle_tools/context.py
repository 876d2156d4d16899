"""What a tool can use while it runs."""

from collections.abc import Callable
from dataclasses import dataclass

from treadle_tools.files.files import Files
from treadle_tools.grants import Ask, Proposal
from treadle_tools.workspace import Workspace


@dataclass(frozen=True)
class Context:
    """One call's surroundings. A tool's parameter of this type is filled in, and left out of the schema."""

    workspace: Workspace
    files: Files  # the workspace's, with a record of what this conversation has read
    ask: Ask
    show: Callable[[str], None] = lambda text: None  # output so far, for the screen alone
    call_id: str = ""
    would_refuse: Callable[[Proposal], bool] = lambda proposal: False  # whether `ask` would say no, with no question
