"""The connection to the editor: one JSON-RPC message to a line, on standard input and output."""

import asyncio
import json
import logging
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from acp import RequestError, stdio_streams
from acp.utils import serialize_params
from pydantic import BaseModel, ValidationError

from treadle.errors import UsageError
from treadle.ui.acp.markdown import label
from treadle_tools.text import replace_surrogates

MAX_MESSAGE = 64 << 20  # bytes
_LAST_WRITE_SECONDS = 2
_LABELS = ("title", "name", "description", "message")
_DATA = ("rawInput", "_meta", "data")

Message = dict[str, Any]


class Wire:
    """The SDK's transport. It answers a malformed line with an error, and sends updates synchronously.

    Events arrive in plain calls, so writing them at once is what keeps them in order with requests and responses.
    """

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._awaiting_id: dict[str, Callable[[], None]] = {}

    @classmethod
    async def take_stdio(cls) -> Self:
        """From here on, whatever else this process or its children print goes to standard error."""
        if any(stat.S_IFMT(os.fstat(fd).st_mode) not in (stat.S_IFIFO, stat.S_IFSOCK) for fd in (0, 1)):
            raise UsageError("`treadle acp` is for an editor to start, with pipes on its input and output")
        streams = await stdio_streams(MAX_MESSAGE)  # on copies of the two descriptors
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        logging.getLogger("acp.connection").addFilter(_without_traceback)
        return cls(*streams)

    def update(self, session_id: str, update: BaseModel) -> None:
        params = {"sessionId": session_id, "update": serialize_params(update)}
        self._write({"jsonrpc": "2.0", "method": "session/update", "params": params})

    def after_response(self, session_id: str, then: Callable[[], None]) -> None:
        """Call `then` once a response has given the editor this id. It would drop an update that came sooner."""
        self._awaiting_id[session_id] = then

    async def send(self, message: Message) -> None:
        self._write(message)
        if then := self._awaiting_id.pop((message.get("result") or {}).get("sessionId", ""), None):
            then()

    async def receive(self) -> Message | None:
        while True:
            try:
                if not (line := await self._line()):
                    return None
                if line.strip():
                    return _parse(line)
            except RequestError as error:
                self._write({"jsonrpc": "2.0", "id": None, "error": error.to_error_obj()})

    async def close(self) -> None:
        self._writer.close()
        with suppress(OSError):  # it has gone, or has stopped reading
            await asyncio.wait_for(self._writer.wait_closed(), _LAST_WRITE_SECONDS)

    async def _line(self) -> bytes:
        """Empty at the end of the input. A line that is too long is read to its end, and none of it kept."""
        too_long = False
        while True:
            try:
                line = await self._reader.readuntil()
            except asyncio.LimitOverrunError as overrun:
                too_long = True
                await self._reader.readexactly(overrun.consumed)
            except (asyncio.IncompleteReadError, ConnectionError):
                return b""
            else:
                if too_long:
                    raise RequestError.invalid_request({"details": f"a message may have {MAX_MESSAGE >> 20} MB"})
                return line

    def _write(self, message: Message) -> None:
        if not self._writer.is_closing():
            line = json.dumps(_with_inert_labels(message), ensure_ascii=False, separators=(",", ":"), default=str)
            self._writer.write(f"{replace_surrogates(line)}\n".encode())


def _without_traceback(record: logging.LogRecord) -> bool:
    """An unknown or malformed notification has nobody to answer to, so the SDK logs it. One line is enough."""
    if record.exc_info and isinstance(error := record.exc_info[1], RequestError | ValidationError):
        record.msg, record.args, record.exc_info = "%r: %r", (record.getMessage(), str(error)), None
    return True


def _with_inert_labels(value: object, key: str = "") -> object:
    """Labels quote the model and the project's files, and an editor may draw any of them as Markdown."""
    if isinstance(value, dict) and key not in _DATA:
        return {name: _with_inert_labels(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_inert_labels(item, key) for item in value]
    return label(value) if isinstance(value, str) and key in _LABELS else value


def _parse(line: bytes) -> Message:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise RequestError.parse_error({"details": str(error)}) from None
    match message:
        case {"id": id} if type(id) not in (int, str, type(None)):
            raise RequestError.invalid_request({"details": "an id is a string or a whole number"})
        case {"method": str()} | {"id": _, "result": _} | {"id": _, "error": dict()}:
            return dict(message)
    raise RequestError.invalid_request({"details": "a line holds one request, notification or response"})
