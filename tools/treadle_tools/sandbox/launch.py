"""Starts commands: through the launcher process, or as children of Treadle."""

import asyncio
import marshal
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from treadle_tools.output import ToolError
from treadle_tools.sandbox.launcher import wire
from treadle_tools.sandbox.writes import WriteLog

_MAIN = "import sys; sys.path.append(sys.argv[1]); from treadle_tools.sandbox.launcher.serve import main; main()"
KILLED = 128 + signal.SIGKILL
# macOS takes a socket for garbage, and empties it, if the sender closes its copy before the other side has received it.
_NEEDS_RECEIPTS = sys.platform == "darwin"


class SandboxError(ToolError):
    """The sandbox could not be set up."""


@dataclass(frozen=True)
class ProcessTree:
    """A process and everything that it starts."""

    exited: asyncio.Future[int]
    kill: Callable[[], None]
    writes: WriteLog | None = None  # where the back end keeps one
    begin: Callable[[str], None] = lambda command: None  # told just before the process gets its command


def spawn(
    argv: Sequence[str],
    env: dict[str, str],
    stdin: int,
    output: int,
    keep: Sequence[int] = (),
    prepare: Callable[[], None] = lambda: None,
    *,
    reads_wait: bool = False,
) -> ProcessTree:
    """Start a program in a session of its own, where it has no terminal and gets none of the terminal's signals.

    A new thread starts it and waits for it. That first calls `prepare`, and the program inherits any filter which that
    puts on the thread. `reads_wait` says that under this filter every open waits for Treadle.
    """
    # Naming a user rules out vfork, during which an early Python 3.11 lets no other thread run, and so none answer.
    user = os.geteuid() if reads_wait else None
    loop = asyncio.get_running_loop()
    started: Future[subprocess.Popen[bytes]] = Future()
    exited = loop.create_future()

    def parent() -> None:
        try:
            prepare()
            child = subprocess.Popen(
                argv,
                env=env,
                cwd="/",
                stdin=stdin,
                stdout=output,
                stderr=output,
                pass_fds=keep,
                start_new_session=True,
                user=user,
            )
        except BaseException as error:
            started.set_exception(error)
            return
        started.set_result(child)
        code = child.wait()
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(exited.set_result, code if code >= 0 else 128 - code)

    def kill() -> None:
        if child.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)

    threading.Thread(target=parent, name="sandbox", daemon=True).start()
    child = started.result()
    return ProcessTree(exited, kill)


async def readable(channel: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(channel, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(channel)


class Launcher:
    """Treadle's handle on the launcher process."""

    def __init__(self) -> None:
        self._requests: socket.socket | None = None
        self._tree: ProcessTree | None = None
        self._has_overlays = False

    async def start(self, wrapper: Sequence[str] = (), options: Sequence[str] = ()) -> None:
        python = [sys.executable, "-I", "-S", "-c", _MAIN, str(Path(__file__).parents[2]), *options]
        python += [wire.RECEIPTS] if _NEEDS_RECEIPTS else []
        env = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
        self._requests, theirs = socket.socketpair()
        with theirs:
            self._tree = spawn([*wrapper, *python], env, theirs.fileno(), theirs.fileno())
        await readable(self._requests)
        if (said := self._requests.recv(4096)) != b".":
            code = await asyncio.shield(self._tree.exited)
            with suppress(OSError):
                said += self._requests.recv(1 << 16, socket.MSG_DONTWAIT)
            raise SandboxError(last_words(said, code))

    async def fetch(self, kind: bytes, details: bytes = b"") -> list[int]:
        """Descriptors that only a process inside the session's namespaces can open."""
        with self._request(kind) as control:
            if details:
                control.sendall(details)
            await readable(control)
            if descriptors := wire.receive(control, 1)[1]:
                return descriptors
        raise OSError("the sandbox's launcher gave no answer")

    async def new_socket(self, family: int) -> socket.socket:
        (descriptor,) = await self.fetch(wire.SOCKET if family == socket.AF_INET else wire.SOCKET6)
        return socket.socket(fileno=descriptor)

    async def overlay(self, *folders: Path) -> int:
        (descriptor,) = await self.fetch(wire.OVERLAY, b"\0".join(map(os.fsencode, folders)))
        self._has_overlays = True
        return descriptor

    def refresh_overlays(self) -> None:
        if self._has_overlays:
            with suppress(OSError):
                self._request(wire.REFRESH).close()

    def run(
        self, request: dict[str, Any], stdin: int, output: int, listen: Callable[[int], None] = os.close
    ) -> ProcessTree:
        """Start a command. `listen` is handed the descriptor on which its system calls are reported, if any."""
        loop = asyncio.get_running_loop()
        exited = loop.create_future()
        body = marshal.dumps(request)
        control = self._request(wire.RUN, stdin, output)
        control.sendall(len(body).to_bytes(4) + body)

        def on_message() -> None:
            try:
                code, descriptors = wire.receive(control, 1)
            except OSError:
                code = b""
                descriptors = []
            if descriptors:
                listen(descriptors[0])
                return
            loop.remove_reader(control)
            control.close()
            exited.set_result(code[0] if code else KILLED)

        def kill() -> None:
            with suppress(OSError):
                control.shutdown(socket.SHUT_WR)

        loop.add_reader(control, on_message)
        return ProcessTree(exited, kill)

    async def close(self) -> None:
        if self._requests:
            self._requests.close()
        if self._tree:
            await asyncio.wait([self._tree.exited], timeout=1)
            self._tree.kill()

    def _request(self, kind: bytes, *descriptors: int) -> socket.socket:
        assert self._requests
        ours, theirs = socket.socketpair()
        with theirs:
            wire.send(self._requests, kind, [theirs.fileno(), *descriptors])
            if _NEEDS_RECEIPTS:
                self._requests.recv(1)
        return ours


def last_words(said: bytes, code: int) -> str:
    """Why a child failed to start: the last line that it wrote, or else its exit code."""
    return said.decode(errors="replace").strip().rpartition("\n")[2] or f"exit {code}"
