"""Gathers a session's tools: the built-in ones, the features', and the caller's own."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from treadle.config.settings import Settings
from treadle.core.gate import Gate
from treadle.core.hooks import Hook
from treadle.errors import UsageError, suggestion
from treadle_tools.builtin.registry import BUILT_IN
from treadle_tools.tool import Tool


class Toolbox:
    """Says which tools the model gets, going by --tools and by what could be allowed."""

    def __init__(self, settings: Settings, gate: Gate, hooks: Sequence[Hook], own: Sequence[Tool]) -> None:
        """The caller's `own` tools always exist, and take the place of others with the same name."""
        self._settings = settings
        self._gate = gate
        self._own = own
        known = [tool.name for tool in (*BUILT_IN, *(tool for hook in hooks for tool in hook.tools), *own)]
        # A name with brackets answers the question that a rule or a hook puts.
        for name in (*(settings.tools or ()), *(name for name in settings.allow_tool if not name.endswith(")"))):
            if name not in known and not name.startswith("mcp__") and name != "read_mcp_resource":
                raise UsageError(f"there is no tool {name!r}{suggestion(name, known)} (tools: {', '.join(known)})")

    def tools(self, hooks: Sequence[Hook]) -> dict[str, Tool]:
        settings = self._settings
        tools = [tool for tool in BUILT_IN if is_wanted(settings, tool.name)]
        tools += [tool for hook in hooks for tool in hook.tools if hook.offers(tool, is_wanted(settings, tool.name))]
        if settings.tools is None:
            tools = [tool for tool in tools if could_run(tool, self._gate, hooks)]
        return {tool.name: tool for tool in (*tools, *self._own)}


def could_run(tool: Tool, gate: Gate, hooks: Sequence[Hook]) -> bool:
    """False if every call would be refused. Offering such a tool would only end the turn as blocked."""
    if not tool.allowed_by or gate.frontend.can_approve:
        return True
    return tool.allowed_by(gate.grants) or any(hook.may_allow(tool) for hook in hooks)


def is_wanted(settings: Settings, name: str) -> bool:
    return settings.tools is None or any(fnmatchcase(name, wanted) for wanted in settings.tools)
