"""A shell that is started inside its sandbox, and waits for its one command."""

import asyncio
import os
import socket
import sys
from contextlib import suppress
from typing import Any

from treadle_tools.sandbox import script
from treadle_tools.sandbox.backend import Backend, SandboxError
from treadle_tools.sandbox.capture import Capture
from treadle_tools.sandbox.launch import last_words, readable
from treadle_tools.sandbox.policy import Policy
from treadle_tools.sandbox.writes import WriteLog, WriteObserver

_DRAIN_SECONDS = 0.5
_CENSUS_SECONDS = 0.2


class Process:
    """A shell that waits in its sandbox, runs one command, and is then ended with all that it started."""

    def __init__(self, backend: Backend, policy: Policy, env: dict[str, str]) -> None:
        self._channel, stdin = socket.socketpair()
        self._output, output = os.pipe()
        self._loop = asyncio.get_running_loop()
        self._census: asyncio.TimerHandle | None = None
        self.pid = 0  # of the shell, as Treadle sees it, once it has begun. Only Linux says
        self.left_running = False  # the command is over, but not all that it started
        self._finished: asyncio.Future[int] = self._loop.create_future()
        self._channel.setblocking(False)
        if sys.platform == "linux":
            self._channel.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        os.set_blocking(self._output, False)
        self.writes = WriteLog(policy)
        try:
            self._tree = backend.spawn(policy, script.waiting_shell(), env, stdin.fileno(), output)
        except BaseException:
            self._release()
            raise
        finally:
            stdin.close()
            os.close(output)
        self._ends: list[asyncio.Future[Any]] = [self._tree.exited]
        self.writes = self._tree.writes or self.writes
        self.writes.complete = self._tree.writes is not None

    def is_ready(self) -> bool:
        """The shell speaks first, so no command is sent before the sandbox stands and is tied to Treadle's life."""
        try:
            return bool(self._channel.recv(1, socket.MSG_PEEK)) and not self._tree.exited.done()
        except OSError:
            return False

    async def ready(self) -> bool:
        """Wait until the sandbox stands, or has failed."""
        if self.is_ready():
            return True
        await readable(self._channel)
        return self.is_ready()

    async def begin(
        self, command: str, capture: Capture, *, background: bool = False, observer: WriteObserver | None = None
    ) -> None:
        if not await self.ready():
            code = await self.wait()
            said = b""
            with suppress(BlockingIOError):
                said = os.read(self._output, 4096)
            raise SandboxError(f"The sandbox did not start: {last_words(said, code)}")
        for _, _, credentials in self._channel.recvmsg(1, socket.CMSG_SPACE(12))[1]:
            self.pid = int.from_bytes(credentials[:4], sys.byteorder)
        self.writes.background = background
        self.writes.observer = observer
        self.writes.recording = True
        if observer:
            observer.began(self.writes)
        self._tree.begin(command)
        self._ends.append(drained := self._loop.create_future())
        self._loop.add_reader(self._output, self._read, capture, drained)
        await self._loop.sock_sendall(self._channel, script.around(command, background=background))
        self._channel.shutdown(socket.SHUT_WR)
        self._loop.add_reader(self._channel, self._hear_exit_code, capture, drained)
        self._tree.exited.add_done_callback(self._on_exit)
        if sys.platform == "linux" and os.geteuid() == 0:
            self._census = self._loop.call_later(_CENSUS_SECONDS, self._count_processes, capture, sys.maxsize)

    async def wait(self) -> int:
        return await asyncio.shield(self._tree.exited)

    async def finished(self) -> int:
        """The command's exit code, which doesn't wait for what it has `left_running`."""
        return await asyncio.shield(self._finished)

    def kill(self) -> None:
        self._tree.kill()

    async def end(self) -> None:
        """Kill whatever still runs, and take in the rest of the output."""
        self._tree.kill()
        try:
            if pending := [step for step in self._ends if not step.done()]:
                await asyncio.wait(pending, timeout=_DRAIN_SECONDS)
        finally:
            self._release()

    def discard(self) -> None:
        self._tree.kill()
        self._release()

    def _on_exit(self, exited: asyncio.Future[int]) -> None:
        if not self._finished.done():
            self._finished.set_result(exited.result())

    def _hear_exit_code(self, capture: Capture, drained: asyncio.Future[None]) -> None:
        self._loop.remove_reader(self._channel)
        with suppress(OSError, ValueError):  # as a rule, the channel just closes
            code = int(self._channel.recv(8))
            if not drained.done():
                self._read(capture, drained)  # one read empties a pipe
            if not self._finished.done():
                self.left_running = True
                self._finished.set_result(code)

    def _read(self, capture: Capture, drained: asyncio.Future[None]) -> None:
        with suppress(BlockingIOError):
            if chunk := os.read(self._output, 1 << 16):
                capture.add(chunk)
            else:
                self._loop.remove_reader(self._output)
                drained.set_result(None)

    def _count_processes(self, capture: Capture, fewest: int) -> None:
        """The kernel holds root to no limit on processes, so Treadle keeps count instead."""
        count = len(os.listdir("/proc"))
        if count - fewest > script.MAX_PROCESSES:
            self._tree.kill()
            capture.add(f"\n[Stopped: over {script.MAX_PROCESSES:,} processes piled up while this ran.]\n".encode())
        else:
            self._census = self._loop.call_later(_CENSUS_SECONDS, self._count_processes, capture, min(fewest, count))

    def _release(self) -> None:
        if self._census:
            self._census.cancel()
        if self._output >= 0:
            self._loop.remove_reader(self._channel)
            self._channel.close()
            self._loop.remove_reader(self._output)
            os.close(self._output)
            self._output = -1
            if self.writes.observer:
                self.writes.observer.ended(self.writes)
