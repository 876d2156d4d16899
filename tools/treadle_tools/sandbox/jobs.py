"""A command that runs on in the background."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from treadle_tools.sandbox.capture import Capture
from treadle_tools.sandbox.network.servers import ports_of
from treadle_tools.sandbox.process import Process

ShellAccess = Literal["read", "write", "unconfined"]
_FIRST_EPHEMERAL_PORT = 32768


class Job:
    """A background command, or what a command left running, with the output that has not been read yet."""

    def __init__(
        self, id: str, command: str, access: ShellAccess, process: Process, capture: Capture, ended: Callable[[], None]
    ) -> None:
        self.id = id
        self.command = command
        self.confined = access != "unconfined"
        self.reachable = access != "read"  # other commands can connect to it
        self.exit_code: int | None = None  # None while it runs, if it was stopped, and for what was left running
        self.end_told = False  # the model has heard that it is over
        self.opening = ""  # the output that came with its start, until the job is first asked about
        # The secret files that it can't read, unless it is also kept from those that are saved later.
        self.covered: set[tuple[Path, int]] | None = None
        self.writes = process.writes
        self._process = process
        self._capture = capture
        self._stopped = False
        self._began = time.monotonic()
        self.ended = asyncio.create_task(self._follow(ended))

    @property
    def running(self) -> bool:
        return not self.ended.done()

    @property
    def state(self) -> str:
        if self.running:
            return "running"
        return "stopped" if self._stopped else "ended" if self.exit_code is None else f"exit {self.exit_code}"

    @property
    def age(self) -> float:
        """Seconds since it started."""
        return time.monotonic() - self._began

    def new_output(self) -> str:
        return self._capture.take()

    def latest_output(self) -> str:
        """The end of the unread output, which stays unread."""
        return self._capture.peek()

    async def ports(self) -> list[int]:
        """The ports that it listens on (Linux only), except the ephemeral ones that tests and build daemons use."""
        ports = await asyncio.to_thread(ports_of, self._process.pid) if self.running and self._process.pid else []
        return [port for port in ports if port < _FIRST_EPHEMERAL_PORT]

    async def wait(self, seconds: float) -> None:
        """Return when it ends, or after this long."""
        await asyncio.wait([self.ended], timeout=seconds)

    async def stop(self, why: str = "") -> None:
        if self.running:
            if why:
                self._capture.add(f"\n[{why}]\n".encode())
            self._stopped = True
            self._process.kill()
            await self.wait(5)

    async def _follow(self, ended: Callable[[], None]) -> None:
        try:
            code = await self._process.wait()
            self.exit_code = None if self._stopped or self._process.left_running else code
        finally:
            await self._process.end()
            ended()
