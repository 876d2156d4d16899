"""What a tool can use while it runs."""

from collections.abc import Awaitable, Callable

from treadle_tools.files.files import Files
from treadle_tools.frozen import frozen
from treadle_tools.grants import Ask, Proposal
from treadle_tools.output import Arguments
from treadle_tools.workspace import Workspace


async def _unchanged(arguments: Arguments) -> Arguments:
    return arguments


@frozen
class Context:
    """One call's surroundings. A tool's parameter of this type is filled in, and left out of the schema."""

    workspace: Workspace
    files: Files  # the workspace's, with a record of what this conversation has read
    ask: Ask
    show: Callable[[str], None] = lambda text: None  # output so far, for the screen alone
    call_id: str = ""
    would_refuse: Callable[[Proposal], bool] = lambda proposal: False  # whether `ask` would say no, with no question
    leave: Callable[[str], None] = lambda text: None  # what a call that is being interrupted has to show the model
    # Puts the call to the rules and hooks again, with the arguments that it has been led to. Raises Denied.
    recheck: Callable[[Arguments], Awaitable[Arguments]] = _unchanged
