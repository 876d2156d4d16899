"""A coding agent that you can leave alone: contained, reversible, honest, repeatable."""

from importlib import import_module

TYPE_CHECKING = False  # spares every start of the command the import of `typing`
if TYPE_CHECKING:
    from treadle.api import Agent
    from treadle.core.budget import Limits
    from treadle.core.frontend import Decision
    from treadle.errors import UsageError
    from treadle.result import Result
    from treadle_tools.grants import Proposal
    from treadle_tools.output import ToolError
    from treadle_tools.tool import tool

__all__ = ["Agent", "Decision", "Limits", "Proposal", "Result", "ToolError", "UsageError", "tool"]

_HOMES = {
    "Agent": "treadle.api",
    "Decision": "treadle.core.frontend",
    "Limits": "treadle.core.budget",
    "Proposal": "treadle_tools.grants",
    "Result": "treadle.result",
    "ToolError": "treadle_tools.output",
    "UsageError": "treadle.errors",
    "tool": "treadle_tools.tool",
}


def __getattr__(name: str) -> object:
    """Import on first use, since the command and the pytest plug-in pass through here too."""
    if name not in _HOMES:
        raise AttributeError(f"module 'treadle' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
