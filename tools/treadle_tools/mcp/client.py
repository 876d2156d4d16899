"""Offers the tools of MCP servers as Treadle's own: gated, checkpointed, and never able to hang a session."""

import asyncio
import hashlib
import json
import logging
import re
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from treadle_tools.context import Context
from treadle_tools.mcp.config import Server
from treadle_tools.output import Arguments, Image, Output, ToolError
from treadle_tools.tasks import first_error
from treadle_tools.tool import Tool, with_approval

MAX_NAME = 64
MAX_DESCRIPTION = 4000
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
MAX_IMAGE = 5_000_000  # characters of base64

logging.getLogger("mcp").addHandler(logging.NullHandler())  # or its tracebacks would land in the trace


class Connection:
    """One server. A task of its own holds the client, which must be left by the task that entered it."""

    def __init__(self, name: str, server: Server, root: Path, scratch: Path, warn: Callable[[str], None]) -> None:
        self._name = name
        self._server = server
        self._root = root
        self._stderr = scratch / f"mcp-{id(self)}.log"
        self._warn = warn
        self._client: Client | None = None
        self._tools: list[Tool] = []
        self._settled = asyncio.Event()
        self._closing = asyncio.Event()
        self._task = asyncio.create_task(self._hold())

    async def tools(self) -> list[Tool]:
        """None at all, if the server didn't start in time."""
        await self._settled.wait()
        return self._tools

    async def close(self) -> None:
        self._closing.set()
        if not self._settled.is_set():
            self._task.cancel()
        await asyncio.wait([self._task], timeout=5)

    async def _hold(self) -> None:
        limit = self._server.start_timeout
        timer = asyncio.get_running_loop().call_later(limit, self._give_up, f"no answer in {limit:g} s")
        try:
            async with AsyncExitStack() as stack:
                client = await stack.enter_async_context(Client(await self._transport(stack)))
                self._tools = [self._offer(listed) for listed in await _list_tools(client)]
                self._client = client
                self._settled.set()
                await self._closing.wait()
        except Exception as error:
            self._give_up(_cause(error))
        finally:
            timer.cancel()
            self._client = None
            self._settled.set()

    def _give_up(self, why: str) -> None:
        if not self._settled.is_set():
            said = self._stderr.read_text(errors="replace").strip()[-300:] if self._stderr.exists() else ""
            self._warn(f"The MCP server {self._name} is left out: {why}. {said}".strip())
            self._settled.set()
            if self._task is not asyncio.current_task():
                self._task.cancel()

    async def _transport(self, stack: AsyncExitStack) -> Any:
        server = self._server
        if server.url and server.type == "sse":
            return sse_client(server.url, server.headers)
        if server.url:
            http = httpx2.AsyncClient(headers=server.headers, timeout=httpx2.Timeout(None, connect=10))
            await stack.enter_async_context(http)
            return streamable_http_client(server.url, http_client=http, keep_open_on_network_error=True)
        folder = self._root / server.cwd
        launch = StdioServerParameters(command=server.command or "", args=server.args, env=server.env, cwd=folder)
        return stdio_client(launch, stack.enter_context(self._stderr.open("w")))

    def _offer(self, listed: types.Tool) -> Tool:
        async def run(arguments: Arguments, context: Context) -> Output:
            if not self._client:
                raise ToolError(f"The MCP server {self._name} has stopped. Go on without it.")
            limit = self._server.call_timeout
            try:
                async with asyncio.timeout(limit):
                    return _output(await self._client.call_tool(listed.name, arguments))
            except TimeoutError:
                raise ToolError(f"No answer from {self._name} in {limit:g} s. The call may have run.") from None
            except Exception as error:
                raise ToolError(f"The MCP server {self._name} failed: {_cause(error)}") from None

        name = tool_name(self._name, listed.name)
        description = (listed.description or listed.name)[:MAX_DESCRIPTION]
        # The API takes only a plain object here. The server still checks the arguments against the whole schema.
        schema = {key: value for key, value in listed.input_schema.items() if key not in ("oneOf", "anyOf", "allOf")}
        return Tool(name, description, schema | {"type": "object"}, with_approval(name, "irreversible", run))


def tool_name(server: str, tool: str) -> str:
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", f"mcp__{server}__{tool}")
    if len(name) <= MAX_NAME:
        return name
    return f"{name[: MAX_NAME - 9]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


async def _list_tools(client: Client) -> list[types.Tool]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


def _output(result: types.CallToolResult) -> Output:
    texts = []
    images = []
    for part in result.content:
        if isinstance(part, types.TextContent):
            texts.append(part.text)
        elif isinstance(part, types.ImageContent) and part.mime_type in IMAGE_TYPES and len(part.data) < MAX_IMAGE:
            images.append(Image(part.mime_type, part.data))
        elif isinstance(part, types.EmbeddedResource) and isinstance(part.resource, types.TextResourceContents):
            texts.append(part.resource.text)
        elif isinstance(part, types.ResourceLink):
            texts.append(f"[resource: {part.uri}]")
        else:
            texts.append(f"[{part.type} content left out]")
    if not texts and result.structured_content is not None:
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return Output("\n".join(texts), bool(result.is_error), tuple(images))


def _cause(error: BaseException) -> str:
    error = first_error(error)
    return str(error) or type(error).__name__
