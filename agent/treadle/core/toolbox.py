"""Gathers a session's tools: the built-in ones, the features', the caller's own, and those of MCP servers."""

from __future__ import annotations

import asyncio
import importlib
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from treadle.config.layers import PROJECT_MCP
from treadle.config.reading import read_bytes
from treadle.config.settings import Settings
from treadle.core.hooks import Hook
from treadle.errors import UsageError, suggestion
from treadle_tools.builtin.registry import BUILT_IN
from treadle_tools.tool import Tool

if TYPE_CHECKING:
    from treadle_tools.mcp.client import Connection


class Toolbox:
    """Says which tools the model gets, going by --tools, and holds the connections to MCP servers."""

    def __init__(self, settings: Settings, hooks: Sequence[Hook], own: Sequence[Tool]) -> None:
        """The caller's `own` tools always exist, and take the place of others with the same name."""
        self._settings = settings
        self._own = own
        self._connections: list[Connection] = []
        self._remote: list[Tool] = []
        known = [tool.name for tool in (*BUILT_IN, *(tool for hook in hooks for tool in hook.tools), *own)]
        for name in (*(settings.tools or ()), *settings.allow_tool):
            if name not in known and not name.startswith("mcp__"):
                raise UsageError(f"there is no tool {name!r}{suggestion(name, known)} (tools: {', '.join(known)})")

    def tools(self, hooks: Sequence[Hook]) -> dict[str, Tool]:
        tools = [tool for tool in BUILT_IN if self._wanted(tool.name)]
        tools += [tool for hook in hooks for tool in hook.tools if hook.offers(tool, self._wanted(tool.name))]
        tools += [*self._own, *(tool for tool in self._remote if self._wanted(tool.name))]
        return {tool.name: tool for tool in tools}

    async def open(self, scratch: Path, warn: Callable[[str], None]) -> None:
        """Start the MCP servers, without waiting for them."""
        settings = self._settings
        files = {PROJECT_MCP: settings.project_mcp} if settings.project_mcp else {}
        if settings.mcp_config:
            files[settings.mcp_config] = read_bytes(settings.mcp_config)
        if not files and not settings.editor_servers:
            return
        from treadle_tools.mcp.config import parse_servers

        servers = {name: server for file in files.items() for name, server in parse_servers(*file).items()}
        servers |= settings.editor_servers
        try:
            mcp = await asyncio.to_thread(importlib.import_module, "treadle_tools.mcp.client")
        except ImportError:
            raise UsageError("MCP servers need Treadle installed with its `mcp` extra") from None
        self._connections = [mcp.Connection(*entry, settings.workspace, scratch, warn) for entry in servers.items()]

    async def wait_for_servers(self) -> None:
        self._remote = [tool for connection in self._connections for tool in await connection.tools()]

    async def close(self) -> None:
        await asyncio.gather(*(connection.close() for connection in self._connections))

    def _wanted(self, name: str) -> bool:
        return self._settings.tools is None or any(fnmatchcase(name, wanted) for wanted in self._settings.tools)
