"""Gathers a session's tools: the built-in ones, the caller's own, and those of MCP servers."""

from __future__ import annotations

import asyncio
import importlib
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from treadle.config.layers import PROJECT_MCP, read_bytes, suggestion
from treadle.config.settings import Settings
from treadle.errors import UsageError
from treadle_tools.builtin.edit_file import edit_file
from treadle_tools.builtin.job import job
from treadle_tools.builtin.list_files import list_files
from treadle_tools.builtin.read_file import read_file
from treadle_tools.builtin.run_shell import run_shell
from treadle_tools.builtin.search import search
from treadle_tools.builtin.write_file import write_file
from treadle_tools.tool import Tool

if TYPE_CHECKING:
    from treadle_tools.mcp.client import Connection

BUILT_IN = (read_file, write_file, edit_file, list_files, search, run_shell, job)


class Toolbox:
    def __init__(self, settings: Settings, session_tools: Sequence[Tool], own: Sequence[Tool]) -> None:
        """`session_tools` are built in too, but bound to this session. The caller's `own` always exist."""
        self._settings = settings
        self._connections: list[Connection] = []
        built_in = {tool.name: tool for tool in (*BUILT_IN, *session_tools)}
        known = [*built_in, *(tool.name for tool in own), "submit"]
        for name in (*(settings.tools or ()), *settings.allow_tool):
            if name not in known and not name.startswith("mcp__"):
                raise UsageError(f"there is no tool {name!r}{suggestion(name, known)} (tools: {', '.join(built_in)})")
        self.local = {name: tool for name, tool in built_in.items() if self._wanted(name)}
        self.local |= {tool.name: tool for tool in own}

    @property
    def can_write(self) -> bool:
        return not self.local.keys().isdisjoint(("write_file", "edit_file", "run_shell"))

    async def open(self, scratch: Path, warn: Callable[[str], None]) -> None:
        """Start the MCP servers, without waiting for them."""
        settings = self._settings
        files = {PROJECT_MCP: settings.project_mcp} if settings.project_mcp else {}
        if settings.mcp_config:
            files[settings.mcp_config] = read_bytes(settings.mcp_config)
        if not files:
            return
        from treadle_tools.mcp.config import parse_servers

        servers = {name: server for file in files.items() for name, server in parse_servers(*file).items()}
        try:
            mcp = await asyncio.to_thread(importlib.import_module, "treadle_tools.mcp.client")
        except ImportError:
            raise UsageError("MCP servers need Treadle installed with its `mcp` extra") from None
        self._connections = [mcp.Connection(*entry, settings.workspace, scratch, warn) for entry in servers.items()]

    async def tools(self) -> dict[str, Tool]:
        remote = [tool for connection in self._connections for tool in await connection.tools()]
        return self.local | {tool.name: tool for tool in remote if self._wanted(tool.name)}

    async def close(self) -> None:
        await asyncio.gather(*(connection.close() for connection in self._connections))

    def _wanted(self, name: str) -> bool:
        return self._settings.tools is None or any(fnmatchcase(name, wanted) for wanted in self._settings.tools)
