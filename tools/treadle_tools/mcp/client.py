"""The connection to one MCP server. It can't hang a session, and is made again when it is lost."""

import asyncio
import logging
import os
import re
import shlex
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import httpx2
from mcp import Client, types
from mcp.client.oauth import AuthorizationRequiredError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from treadle_tools.grants import Ask, Grant, Proposal
from treadle_tools.mcp import schemas
from treadle_tools.mcp.approval import Approval
from treadle_tools.mcp.config import Server
from treadle_tools.mcp.oauth import stored_auth, uses_oauth
from treadle_tools.mcp.stdio import stdio
from treadle_tools.output import ToolError
from treadle_tools.sandbox import environment
from treadle_tools.sandbox.tripwire import Tripwire, Writable
from treadle_tools.tasks import first_error
from treadle_tools.workspace import Workspace

MAX_LISTED = 5000  # tools, prompts or resources of one server
# The variables that every local server gets: who the user is, and what a launcher needs to reach the network.
_BASIC = re.compile(r"HOME|LOGNAME|PATH|SHELL|TERM|USER|(?i:(https?|all|no)_proxy)|SSL_CERT_\w+|\w+_CA_(BUNDLE|CERTS)")

T = TypeVar("T")

logging.getLogger("mcp").addHandler(logging.NullHandler())  # or its tracebacks would land in the trace


@dataclass(frozen=True)
class Host:
    """What the servers of a session share."""

    workspace: Workspace
    tokens: Path  # the folder of OAuth's
    approvals: Path  # the folder of each server's `Approval`
    worked_since: Callable[[int], bool]  # whether the agent has been at work here since a time, in nanoseconds


@dataclass
class Offer:
    """What a server offers."""

    instructions: str = ""
    tools: list[types.Tool] = field(default_factory=list)
    prompts: list[types.Prompt] = field(default_factory=list)
    resources: list[types.Resource] = field(default_factory=list)
    templates: list[types.ResourceTemplate] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # why each of these tools can't be offered


class Connection:
    """One server. A task of its own holds the client, which must be left by the task that entered it."""

    def __init__(self, name: str, server: Server, folder: Path, host: Host, *, inherits: bool) -> None:
        """The server's `cwd` is relative to `folder`. If it `inherits`, it gets the user's whole environment."""
        self.name = name
        self.server = server
        self.offer = Offer()
        self.problem = ""  # why it didn't start
        self.needs_login = False
        self.has_changed = False  # it offers something else by now; `refresh` fetches that
        self._folder = folder / server.cwd
        self._approval = Approval.of(name, host.approvals)
        self._host = host
        self._inherits = inherits
        self._grant = Grant("tool", f"Start({self.name})")
        self._wire: Tripwire | None = None
        self._is_held = False  # it can't be watched, and so waits for the user
        self._may_run_unwatched = False  # the user has said so, for one start
        self._stderr = host.workspace.scratch / f"mcp-{id(self)}.log"
        self._client: Client | None = None
        self._left_out: dict[str, str] = {}  # from the listing that is under way
        self._start()

    @property
    def why_held(self) -> str:
        """Why it may not run until the user approves. Empty if it may."""
        if self._wire and self._wire.touched:
            return f"it loads {os.path.relpath(self._wire.touched, self._folder)}, which has changed"
        cannot_be_watched = self._is_held or (self._wire and self._wire.needs_privileges and self.problem)
        return "the agent may have changed what it runs" if cannot_be_watched else ""

    @property
    def question(self) -> Proposal | None:
        if not self.why_held:
            return None
        title = f"Start the MCP server {self.name} outside the sandbox ({self.why_held})"
        return Proposal(f"mcp__{self.name}", "irreversible", title, self._grant, only_looks=True)

    async def ask_to_start(self, ask: Ask) -> None:
        """Raises Denied."""
        if question := self.question:
            await ask(question)
            self._may_run_unwatched = not (self._wire and self._wire.touched)
            self._approval.renew()
            await self.restart()
            self.has_changed = bool(self._client)

    async def settle(self) -> None:
        """Wait until it has started, or failed to."""
        await self._settled.wait()

    async def refresh(self) -> None:
        self.has_changed = False
        with suppress(ToolError):  # the earlier offer stands
            self.offer = await self.request(self._list, self.server.start_timeout)

    async def restart(self) -> None:
        await self.close()
        self._start()
        await self.settle()

    async def close(self) -> None:
        self._closing.set()
        if not self._settled.is_set():
            self._task.cancel()
        await asyncio.wait([self._task], timeout=5)

    async def revive(self, ask: Ask) -> None:
        """Start it again if it has stopped. Raises Denied."""
        with suppress(ToolError):  # the request that follows says why
            await self._live_client()
        await self.ask_to_start(ask)

    async def request(self, send: Callable[[Client], Awaitable[T]], limit: float | None = None) -> T:
        """Raises ToolError. Only what the server is known not to have run is sent twice."""
        limit = limit or self.server.call_timeout
        try:
            async with asyncio.timeout(limit):
                try:
                    return await send(await self._live_client())
                except SessionNotFoundError:
                    self._client = None
                    return await send(await self._live_client())
        except TimeoutError:
            raise ToolError(f"No answer from {self.name} in {limit:g} s. The call may have run.") from None
        except ToolError:
            raise
        except ConnectionClosedError:
            self._client = None
            more = " Calling it again asks the user to start it." if self.question else self._said()
            raise ToolError(f"The MCP server {self.name} stopped, and the call may have run.{more}") from None
        except Exception as error:
            raise ToolError(f"The MCP server {self.name} failed: {self._cause(error)}") from None
        finally:
            if self._client:
                self._approval.settle()

    async def _live_client(self) -> Client:
        await self.settle()
        if not self._client and not self.question:
            await self.restart()
            self.has_changed = bool(self._client)
        if self.question:
            raise ToolError(f"The MCP server {self.name} has stopped, and only the user can start it again.")
        if not self._client:
            raise ToolError(f"The MCP server {self.name} can't be reached: {self.problem}")
        return self._client

    def _start(self) -> None:
        self.problem = ""
        self.needs_login = self._is_held = False
        self._wire = None
        self._settled = asyncio.Event()
        self._closing = asyncio.Event()
        self._task = asyncio.create_task(self._hold(self._settled, self._closing))

    async def _hold(self, settled: asyncio.Event, closing: asyncio.Event) -> None:
        limit = self.server.start_timeout
        timer = asyncio.get_running_loop().call_later(limit, self._give_up, settled, f"no answer in {limit:g} s")
        client = None
        try:
            async with AsyncExitStack() as stack:
                transport = await self._transport(stack, closing)
                client = Client(transport, message_handler=self._on_message, middleware=[self._mend_tools])
                await stack.enter_async_context(client)
                stack.callback(asyncio.create_task(self._listen(client)).cancel)
                self.offer = await self._list(client)
                self._approval.settle()
                self._client = client
                settled.set()
                await closing.wait()
        except Exception as error:
            self._give_up(settled, self._cause(error))
        finally:
            timer.cancel()
            if self._client is client:
                self._client = None
            settled.set()

    def _give_up(self, settled: asyncio.Event, why: str) -> None:
        if not settled.is_set():
            self.problem = f"{why.rstrip('.')}.{self._said()}"
            settled.set()
            if self._task is not asyncio.current_task():
                self._task.cancel()

    def _said(self) -> str:
        with suppress(OSError), self._stderr.open("rb") as log:
            log.seek(max(0, os.fstat(log.fileno()).st_size - 500))
            if said := log.read().decode(errors="replace").strip():
                return f" It said: {said}"
        return ""

    def _cause(self, error: BaseException) -> str:
        error = first_error(error)
        if isinstance(error, AuthorizationRequiredError):
            self.needs_login = True
            return f"it needs the user to sign in, with `treadle login {shlex.quote(self.name)}`"
        return str(error) or type(error).__name__

    async def _transport(self, stack: AsyncExitStack, closing: asyncio.Event) -> Any:
        server = self.server
        auth = await stored_auth(server, self._host.tokens) if uses_oauth(server) else None
        if server.url and server.type == "sse":
            return sse_client(server.url, server.headers, auth=auth)
        if server.url:
            http = httpx2.AsyncClient(headers=server.headers, auth=auth, timeout=httpx2.Timeout(None, connect=10))
            await stack.enter_async_context(http)
            return streamable_http_client(server.url, http_client=http, keep_open_on_network_error=True)
        argv = [server.command or "", *server.args]
        workspace = self._host.workspace
        if not (self._may_run_unwatched or workspace.options.sandbox == "none" or workspace.grants.cover(self._grant)):
            origin = [workspace.options.view.origin] if workspace.options.view else []
            if wire := self._approval.watch(Writable([*origin, *workspace.writable])):
                self._wire = wire
                stack.push_async_callback(lambda: wire.close(0.1, release=not self._approval.runs_the_project))
            elif not self._approval.is_safe_unwatched(argv, self._folder, self._host.worked_since):
                self._is_held = True
                raise ToolError("it waits for approval")
        self._may_run_unwatched = False

        def on_exit() -> None:
            if not closing.is_set():  # so that the next call starts it again, and doesn't fail
                self._client = None

        own = environment.outside(workspace.secrets.variables)
        env = {name: value for name, value in own.items() if self._inherits or _BASIC.fullmatch(name)} | server.env
        log = stack.enter_context(self._stderr.open("w"))
        return stdio(argv, self._wire, on_exit, stderr=log, cwd=self._folder, env=env)

    async def _on_message(self, message: object) -> None:
        self.has_changed |= getattr(message, "method", "").endswith("/list_changed")

    async def _listen(self, client: Client) -> None:
        """Newer servers report changes only to a client that asks. Older ones refuse this, and report unasked."""
        with suppress(Exception):
            listening = client.listen(tools_list_changed=True, prompts_list_changed=True, resources_list_changed=True)
            async with listening as changes:
                async for _ in changes:
                    self.has_changed = True

    async def _list(self, client: Client) -> Offer:
        self._left_out = {}
        able = client.server_capabilities
        offer = Offer(client.instructions or "", left_out=self._left_out)
        if able.tools or not (able.prompts or able.resources):
            offer.tools = await _every_page(client.list_tools, "tools")
        with suppress(MCPError, ValueError):  # many a server announces what it then can't list
            offer.prompts = await _every_page(client.list_prompts, "prompts") if able.prompts else []
        with suppress(MCPError, ValueError):
            if able.resources:
                offer.resources = await _every_page(client.list_resources, "resources")
                offer.templates = await _every_page(client.list_resource_templates, "resource_templates")
        return offer

    async def _mend_tools(self, message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
        """Ahead of the SDK's parser, which would refuse the whole list for one bad tool."""
        result = await send(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        return result | {"tools": [tool for listed in result["tools"] if (tool := self._mended(listed))]}

    def _mended(self, listed: Any) -> dict[str, Any] | None:
        if not isinstance(listed, dict) or not isinstance(name := listed.get("name"), str):
            self._left_out["(unnamed)"] = "it has no name"
        elif isinstance(needs := listed.get("execution"), dict) and needs.get("taskSupport") == "required":
            self._left_out[name] = "it runs only as a task, which Treadle doesn't support"
        elif self.server.offers(name):
            with suppress(RecursionError):
                schema = schemas.mend(listed.get("inputSchema"))
                mended = {"name": name, "description": str(listed.get("description") or name), "inputSchema": schema}
                reads_only = isinstance(hints := listed.get("annotations"), dict) and hints.get("readOnlyHint") is True
                return mended | {"annotations": {"readOnlyHint": reads_only}}
            self._left_out[name] = "its schema is nested too deeply"
        return None


async def _every_page(fetch: Callable[..., Awaitable[Any]], key: str) -> list[Any]:
    page = await fetch()
    items = list(getattr(page, key))
    while page.next_cursor and len(items) < MAX_LISTED:
        page = await fetch(cursor=page.next_cursor)
        items += getattr(page, key)
    return items
