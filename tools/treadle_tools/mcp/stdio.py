"""A server on stdio. The SDK's own transport can't start one under a tripwire, and doesn't say when it has exited."""

import asyncio
import signal
import subprocess
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from typing import Any

import anyio
from mcp import types
from mcp.shared.message import SessionMessage

from treadle_tools.sandbox import tripwire
from treadle_tools.tasks import finish

MAX_MESSAGE = 128 << 20  # bytes
_GRACE_SECONDS = 1.5


@asynccontextmanager
async def stdio(
    argv: Sequence[str], wire: tripwire.Tripwire | None, on_exit: Callable[[], None], **options: Any
) -> AsyncIterator[Any]:
    """Yields the streams from and to the server. `options` are Popen's."""
    loop = asyncio.get_running_loop()
    heard, from_server = anyio.create_memory_object_stream[SessionMessage]()
    to_server, said = anyio.create_memory_object_stream[SessionMessage]()

    async def receive(lines: asyncio.StreamReader) -> None:
        with heard, suppress(ValueError, anyio.BrokenResourceError):
            async for line in lines:
                with suppress(ValueError):  # many a server logs to stdout
                    message = types.jsonrpc_message_adapter.validate_json(line.decode(errors="replace"), by_name=False)
                    await heard.send(SessionMessage(message))
        on_exit()

    async def send(pipe: asyncio.WriteTransport) -> None:
        with said:
            async for one in said:
                pipe.write(one.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    async def stop() -> None:
        """As the protocol asks: close its input, then signal it."""
        for number in (signal.SIGTERM, signal.SIGKILL):
            await asyncio.wait([ended], timeout=_GRACE_SECONDS)
            if not ended.done():
                tripwire.signal_all(process, number)
        await ended

    process, ended = tripwire.start(argv, wire, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)
    with ExitStack() as stack:
        try:
            lines = asyncio.StreamReader(MAX_MESSAGE)
            output, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), process.stdout)
            stack.callback(output.close)
            pipe, _ = await loop.connect_write_pipe(asyncio.Protocol, process.stdin)
            for work in (receive(lines), send(pipe)):
                stack.callback(asyncio.create_task(work).cancel)
            with closing(pipe), from_server, to_server:
                yield from_server, to_server
        finally:
            await finish(asyncio.create_task(stop()))
