"""MCP servers in a session: their tools, resources, instructions and prompts."""

from __future__ import annotations

import asyncio
import importlib
import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from treadle.config.settings import Settings
from treadle.config.setups import server_entries
from treadle.config.state_dirs import StateDirs
from treadle.core.command_line import split_command
from treadle.core.hooks import Adjust, AgentState, Hook, PromptCommand, TurnState
from treadle.core.toolbox import could_run, is_wanted
from treadle.errors import UsageError
from treadle.events import CallStarted, Framed
from treadle.features.from_files import FromFiles
from treadle.setup.findings import Finding
from treadle.setup.places import Setup
from treadle.setup.skills import split_arguments
from treadle_tools.context import Context
from treadle_tools.grants import Denied
from treadle_tools.mcp.approval import Approval
from treadle_tools.mcp.search import find_tools
from treadle_tools.output import Arguments, Output, ToolError
from treadle_tools.text import clip, counted
from treadle_tools.tool import Tool, tool

if TYPE_CHECKING:  # the SDK is optional, and slow to import
    from mcp import types

    from treadle_tools.mcp.client import Connection
    from treadle_tools.mcp.config import Server

MAX_DECLARED = 10_000  # bytes of definitions that go with every request
MAX_INSTRUCTIONS = 4000  # characters from one server
NO_EXTRA = "MCP servers need Treadle installed with its `mcp` extra"


class McpTools(Hook):
    """Offers tools of the servers: each by itself, or if they are many through a search and one call.

    Those two never change, so finding a tool costs nothing of the cache.
    """

    def __init__(self, remote: Mapping[str, Tool], *, on_demand: bool = False) -> None:
        self.remote = remote
        self.on_demand = on_demand or sum(len(json.dumps(one.declaration)) for one in remote.values()) > MAX_DECLARED
        if self.on_demand:
            self.tools = [replace(tool(self.find_mcp_tools), kind="search"), tool(self.call_mcp_tool)]
        else:
            self.tools = [replace(one, allowed_by=None) for one in remote.values()]  # they are chosen already

    def system_prompt(self, agent: AgentState) -> str:
        counts = Counter(name.split("__")[1] for name in self.remote)
        servers = ", ".join(f"{name} ({counted(count, 'tool')})" for name, count in counts.items())
        return f"MCP servers, whose tools you get from find_mcp_tools: {servers}." if self.on_demand else ""

    async def before_call(self, turn: TurnState, call: CallStarted) -> Adjust | None:
        """From here on it is a call of the tool itself, for hooks, rules and the gate alike."""
        found = self.remote.get(str(call.arguments.get("name"))) if call.name == "call_mcp_tool" else None
        arguments = call.arguments.get("arguments") or {}
        return Adjust(found, arguments) if found and isinstance(arguments, dict) else None

    async def find_mcp_tools(self, query: Annotated[str, "A few words, or exact names"], context: Context) -> Output:
        """Find tools of the MCP servers, and get their definitions."""
        return find_tools(list(self.remote.values()), query)

    async def call_mcp_tool(self, name: str, arguments: dict[str, Any], context: Context) -> Output:
        """Call a tool that find_mcp_tools gave you."""
        raise ToolError(f"There is no MCP tool {name!r}. Get its name from find_mcp_tools.")


class McpServers(FromFiles):
    """Starts the servers, reports on them, and offers their tools and prompts."""

    def __init__(self, setup: Setup, dirs: StateDirs, settings: Settings) -> None:
        super().__init__(setup.places)
        self.connections: list[Connection] = []
        self._entries = server_entries(settings, setup)
        self._variables = setup.variables
        self._dirs = dirs
        self._settings = settings
        self._required = bool(settings.mcp_config or settings.editor_servers)  # named for this run
        self._offered = McpTools({})
        self._declined: set[Connection] = set()
        self._unstarted: list[Finding] = []

    def offers(self, tool: Tool, wanted: bool) -> bool:
        return True  # --tools has been applied to the servers' own tools

    def findings(self) -> Sequence[Finding]:
        """Before the first turn, what the entries alone show."""
        if self.found:
            return self.found
        servers, unused = self._checked()
        return [*(Finding("MCP server", name, self._entries[name].source) for name in servers), *unused]

    async def open(self, agent: AgentState) -> None:
        """Start the servers, without waiting for them."""
        servers, self._unstarted = self._checked()
        for name, entry in self._entries.items():  # even one that can't start yet: its approval must predate any turn
            if isinstance(entry.entry, dict) and entry.entry.get("command"):
                Approval.of(name, self._dirs.servers).begin()
        if servers:
            try:
                client = await asyncio.to_thread(importlib.import_module, "treadle_tools.mcp.client")
            except ImportError:
                if self._required:
                    raise UsageError(NO_EXTRA) from None
                self._unstarted += [self._left_out(name, NO_EXTRA) for name in servers]
                servers = {}
        for name, server in servers.items():
            host = client.Host(agent.workspace, self._dirs.mcp_tokens, self._dirs.servers, self._worked_since)
            entry = self._entries[name]
            self.connections.append(client.Connection(name, server, entry.folder, host, inherits=entry.inherits))

    async def close(self) -> None:
        await asyncio.gather(*(connection.close() for connection in self.connections))

    async def prepare(self, agent: AgentState) -> None:
        for connection in self.connections:
            await (connection.restart() if connection.needs_login and self.found else connection.settle())
            question = None if connection in self._declined else connection.question
            try:
                if question and not agent.gate.would_refuse(question):
                    await connection.ask_to_start(agent.gate.ask)
            except Denied:
                self._declined.add(connection)
        await self._gather(agent)

    def system_prompt(self, agent: AgentState) -> str:
        sections = [
            f"The MCP server {connection.name} says of its own tools:\n{clip(text, MAX_INSTRUCTIONS)}"
            for connection in self.connections
            if (text := connection.offer.instructions.strip())
        ]
        return "\n\n".join(filter(None, [self._offered.system_prompt(agent), *sections]))

    def lend(self, parent: AgentState, wanted: Callable[[str], bool]) -> Hook:
        """Some of the tools, for a named agent."""
        return _LentTools(parent, [found for name, found in self._offered.remote.items() if wanted(name)])

    async def before_step(self, turn: TurnState) -> None:
        if not any(connection.has_changed for connection in self.connections):
            return
        agent = turn.agent
        earlier = {tool.name for tool in self.tools}
        await self._gather(agent)
        others = {name: tool for name, tool in agent.tools.items() if name not in earlier}
        tools = others | {tool.name: tool for tool in self.tools}
        agent.tools = {name: tools[name] for name in agent.tools if name in tools} | tools
        if (declarations := [tool.declaration for tool in agent.tools.values()]) != agent.transcript.tools:
            agent.emit(Framed(agent.transcript.system, declarations))

    async def before_call(self, turn: TurnState, call: CallStarted) -> Adjust | None:
        return await self._offered.before_call(turn, call)

    def commands(self) -> dict[str, PromptCommand]:
        """Each of the servers' prompts is one, `/mcp__SERVER__PROMPT`."""
        return {
            name: PromptCommand(prompt.description or "", " ".join(part.name for part in prompt.arguments or ()))
            for name, (_, prompt) in self._prompts().items()
        }

    async def before_turn(self, turn: TurnState) -> None:
        name, typed = split_command(turn.prompt)
        if name and (found := self._prompts().get(name)):
            from treadle_tools.mcp.tools import prompt_text

            text = await prompt_text(*found, split_arguments(typed))
            turn.prompt = turn.agent.workspace.secrets.redact(f"Follow the prompt /{name}:\n\n{text}")

    def _prompts(self) -> dict[str, tuple[Connection, types.Prompt]]:
        if not self.connections:
            return {}
        from treadle_tools.mcp.tools import tool_name

        return {
            tool_name(connection.name, prompt.name): (connection, prompt)
            for connection in self.connections
            for prompt in connection.offer.prompts
        }

    def _worked_since(self, time: int) -> bool:
        return any(log.stat().st_mtime_ns > time for log in self._dirs.sessions.glob("*.jsonl"))

    def _checked(self) -> tuple[dict[str, Server], list[Finding]]:
        from treadle_tools.mcp.config import parse_server

        servers = {}
        unused = []
        for name, entry in self._entries.items():
            try:
                if server := parse_server(entry.entry, self._variables):
                    servers[name] = server
                else:
                    unused.append(Finding("MCP server", name, entry.source, "it is turned off"))
            except ToolError as error:
                unused.append(self._left_out(name, str(error)))
        return servers, unused

    async def _gather(self, agent: AgentState) -> None:
        await asyncio.gather(*(connection.refresh() for connection in self.connections if connection.has_changed))
        left_out = self._offer_tools(agent) if self.connections else []
        self.found = [*self._unstarted, *left_out, *self._server_findings()]
        self.warn(agent, self.found)

    def _offer_tools(self, agent: AgentState) -> list[Finding]:
        """Offer those that could be called and that a model's API would take. Returns why the others are left out."""
        from treadle_tools.mcp.schemas import fault_in
        from treadle_tools.mcp.tools import resource_reader, tool_name, tools_of

        left_out = []
        remote = {name: found for name, found in tools_of(self.connections).items() if is_wanted(self._settings, name)}
        servers = {name: connection.name for name, (connection, _) in remote.items()}
        tools = {name: found for name, (_, found) in remote.items()}
        if not self._required and self._settings.tools is None:
            tools = {name: found for name, found in tools.items() if could_run(found, agent.gate, agent.hooks)}
            for server in sorted({*servers.values()} - {servers[name] for name in tools}):
                why = f"nobody can approve a call, which --allow-tool '{tool_name(server, '')}*' would allow"
                left_out.append(Finding("MCP tool", f"list of {server}", self._entries[server].source, why, True))
        earlier = self._offered
        on_demand = McpTools(tools, on_demand=earlier.on_demand).on_demand
        for name, found in [] if on_demand else list(tools.items()):
            is_checked = name in earlier.remote and earlier.remote[name].schema == found.schema
            if not is_checked and (fault := fault_in(found.schema)):
                del tools[name]
                left_out.append(Finding("MCP tool", name, self._entries[servers[name]].source, fault, is_fault=True))
        self._offered = McpTools(tools, on_demand=on_demand)
        self.tools = list(self._offered.tools)
        holders = {one.name: one for one in self.connections if one.offer.resources or one.offer.templates}
        if holders and is_wanted(self._settings, "read_mcp_resource"):
            self.tools.append(resource_reader(holders))
        return left_out

    def _server_findings(self) -> Iterator[Finding]:
        for connection in self.connections:
            name, offer = connection.name, connection.offer
            source = self._entries[name].source
            if question := connection.question:
                yield self._left_out(name, f"{connection.why_held}. `treadle trust` or {question.grant.flag} starts it")
                continue
            if connection.problem:
                yield self._left_out(name, connection.problem)
                continue
            tools = counted(len(offer.tools), "tool") + (" on demand" if self._offered.on_demand else "")
            rest = f"{counted(len(offer.prompts), 'prompt')}, {counted(len(offer.resources), 'resource')}"
            yield Finding("MCP server", name, source, remark=f"{tools}, {rest}")
            for unusable, why in offer.left_out.items():
                yield Finding("MCP tool", f"{unusable} of {name}", source, why, is_fault=True)

    def _left_out(self, name: str, why: str) -> Finding:
        return Finding("MCP server", name, self._entries[name].source, why, is_fault=True)


class _LentTools(McpTools):
    """The session's tools in a sub-agent. Their calls are approved, and undone, as the session's own are."""

    def __init__(self, parent: AgentState, tools: Sequence[Tool]) -> None:
        def lent(own: Tool) -> Tool:
            async def run(arguments: Arguments, context: Context) -> Output:
                return await own.run(arguments, replace(context, workspace=parent.workspace))

            return replace(own, run=run)

        super().__init__({own.name: lent(own) for own in tools})
        self._gate = parent.gate

    async def start(self, agent: AgentState) -> None:
        if agent.gate is not self._gate:  # the sub-agent's own refuses whatever could write
            agent.gate.for_mcp = self._gate
