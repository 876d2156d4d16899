"""The methods of the Agent Client Protocol, version 1.

The editor's own file and terminal methods are never called: they would go around the sandbox and undo.
"""

import asyncio
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, cast

from acp import PROTOCOL_VERSION, Agent, Client, RequestError, schema
from acp.core import AgentSideConnection
from pydantic import BaseModel

from treadle.config.roots import find_state
from treadle.config.settings import Settings
from treadle.config.state_dirs import StateDirs
from treadle.errors import UsageError
from treadle.events import to_json
from treadle.result import Result
from treadle.session import index
from treadle.setup.places import Trusts
from treadle.ui.acp.menus import menus, modes
from treadle.ui.acp.prompts import mcp_servers as servers_from
from treadle.ui.acp.thread import Editor, Thread
from treadle.ui.acp.wire import Wire
from treadle_tools.output import ToolError
from treadle_tools.tasks import cancel_on_signals, finish

LoadSettings = Callable[[Path, Trusts], Settings]  # for a session that starts in this folder

_PAGE = 100  # sessions in one list
_BAD_PARAMETERS = -32602
_FAILED = -32603
_CAPABILITIES = schema.AgentCapabilities(
    load_session=True,
    prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
    mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
    session_capabilities=schema.SessionCapabilities(
        list=schema.SessionListCapabilities(),
        resume=schema.SessionResumeCapabilities(),
        additional_directories=schema.SessionAdditionalDirectoriesCapabilities(),
        close=schema.SessionCloseCapabilities(),
    ),
)


async def serve(load_settings: LoadSettings) -> None:
    """Serve until the editor hangs up or a signal comes, then stop and save every turn."""
    wire = await Wire.take_stdio()
    server = Server(wire, load_settings)
    connection = AgentSideConnection(cast(Agent, server), wire, listening=False)
    listening = asyncio.create_task(connection.listen())
    cancel_on_signals(listening)
    await asyncio.wait([listening])
    await connection.close()
    await server.close()


class Server:
    """Answers an editor's requests, and holds its open sessions. The SDK finds each method by its name."""

    def __init__(self, wire: Wire, load_settings: LoadSettings) -> None:
        self._wire = wire
        self._load_settings = load_settings
        self._threads: dict[str, Thread] = {}
        self._has_forms = False

    def on_connect(self, client: Client) -> None:
        self._client = client

    async def close(self) -> None:
        await asyncio.gather(*(thread.close() for thread in self._threads.values()))

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None, **_: Any
    ) -> schema.InitializeResponse:
        elicitation = client_capabilities and client_capabilities.elicitation
        self._has_forms = bool(elicitation and elicitation.form)
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_capabilities=_CAPABILITIES,
            agent_info=schema.Implementation(name="treadle", title="Treadle", version=version("treadle")),
            auth_methods=[],
        )

    async def new_session(self, cwd: str, **given: Any) -> schema.NewSessionResponse:
        thread = await self._open(cwd, None, **given)
        self._wire.after_response(thread.id, thread.announce)
        return schema.NewSessionResponse(session_id=thread.id, **_menus(thread))

    async def load_session(self, cwd: str, session_id: str, **given: Any) -> schema.LoadSessionResponse:
        thread = await self._open(cwd, session_id, **given)
        thread.announce(await asyncio.to_thread(thread.harness.session.events))
        return schema.LoadSessionResponse(**_menus(thread))

    async def resume_session(self, cwd: str, session_id: str, **given: Any) -> schema.ResumeSessionResponse:
        thread = await self._open(cwd, session_id, **given)
        thread.announce()
        return schema.ResumeSessionResponse(**_menus(thread))

    async def close_session(self, session_id: str, **_: Any) -> None:
        thread = self._thread(session_id)
        del self._threads[session_id]
        await finish(thread.close())

    async def list_sessions(self, cwd: str | None, cursor: str | None, **_: Any) -> schema.ListSessionsResponse:
        if cursor and not (cursor.isdecimal() and len(cursor) < 10):
            raise RequestError(_BAD_PARAMETERS, "that cursor did not come from a list")
        end = int(cursor or 0) + _PAGE
        with _explaining(_BAD_PARAMETERS):
            found = await asyncio.to_thread(_stored_sessions, cwd, end + 1)
        more = str(end) if len(found) > end else None
        return schema.ListSessionsResponse(sessions=found[end - _PAGE : end], next_cursor=more)

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        await self.set_config_option(session_id, "mode", mode_id)

    async def set_config_option(
        self, session_id: str, config_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        thread = self._thread(session_id)
        with _explaining(_BAD_PARAMETERS):
            await thread.set_option(config_id, value)
        return schema.SetSessionConfigOptionResponse(config_options=menus(thread.harness))

    async def prompt(self, session_id: str, prompt: list[BaseModel], **_: Any) -> schema.PromptResponse:
        with _explaining(_BAD_PARAMETERS):
            outcome = await self._thread(session_id).prompt(prompt)
        result = outcome.result
        meta = {"treadle": json.loads(to_json(result))} if result else None
        if outcome.cancelled:
            return schema.PromptResponse(stop_reason="cancelled", field_meta=meta)
        if result and result.status == "error":
            raise RequestError(_FAILED, result.reason or "the turn failed", meta)
        return schema.PromptResponse(stop_reason=_stop_reason(result), field_meta=meta)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if thread := self._threads.get(session_id):
            thread.cancel()

    def _thread(self, session_id: str) -> Thread:
        if session_id not in self._threads:
            raise RequestError.session_not_found(session_id)
        return self._threads[session_id]

    async def _open(
        self,
        cwd: str,
        stored_id: str | None,
        /,
        mcp_servers: list[BaseModel] | None,
        additional_directories: list[str] | None,
        **_: Any,
    ) -> Thread:
        def load_settings(trusts: Trusts) -> Settings:
            settings = self._load_settings(Path(cwd), trusts)
            return replace(settings, editor_servers=servers, add_dir=(*settings.add_dir, *added))

        with _explaining(_BAD_PARAMETERS):
            dirs = find_state(None, _absolute(cwd))
            servers = servers_from(mcp_servers or [])
            added = [_absolute(folder).resolve() for folder in additional_directories or []]
        if stored_id is not None and not index.exists(dirs, stored_id):
            raise RequestError.session_not_found(stored_id)
        if stored_id in self._threads:
            await self.close_session(stored_id)
        thread = Thread(Editor(self._client, self._wire, self._has_forms), load_settings)
        with _explaining(_FAILED):
            await thread.open(stored_id)
        self._threads[thread.id] = thread
        return thread


@contextmanager
def _explaining(code: int) -> Iterator[None]:
    """A failure that the user can mend becomes an error whose message says how. `code` is for wrong usage."""
    try:
        yield
    except (UsageError, ToolError, OSError) as error:
        raise RequestError(code if isinstance(error, UsageError) else _FAILED, str(error)) from None


def _absolute(folder: str) -> Path:
    if not os.path.isabs(folder) or "\0" in folder:
        raise UsageError(f"a folder must be an absolute path, not {folder!r}")
    return Path(folder)


def _menus(thread: Thread) -> dict[str, Any]:
    return {"modes": modes(thread.harness), "config_options": menus(thread.harness)}


def _stored_sessions(cwd: str | None, limit: int) -> list[schema.SessionInfo]:
    """The newest, of one workspace or of all."""
    places = index.workspaces(StateDirs(Path("/"))) if cwd is None else [find_state(None, _absolute(cwd))]
    entries = [(entry, dirs) for dirs in places for entry in index.recent(dirs, limit)]
    entries.sort(key=lambda pair: pair[0].updated, reverse=True)
    return [
        schema.SessionInfo(
            session_id=entry.id,
            cwd=cwd or str(dirs.workspace),
            title=entry.title,
            updated_at=datetime.fromtimestamp(entry.updated, UTC).isoformat(timespec="seconds"),
        )
        for entry, dirs in entries[:limit]
    ]


def _stop_reason(
    result: Result | None,
) -> Literal["end_turn", "max_tokens", "max_turn_requests", "refusal", "cancelled"]:
    match result:
        case Result(status="limit", reason="tokens"):
            return "max_tokens"
        case Result(status="limit"):
            return "max_turn_requests"
        case Result(status="refused"):
            return "refusal"
        case Result(status="interrupted"):
            return "cancelled"
    return "end_turn"
