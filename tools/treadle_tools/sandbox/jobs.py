"""A command that runs on in the background."""

import asyncio
import time
from collections.abc import Callable

from treadle_tools.sandbox.capture import Capture
from treadle_tools.sandbox.process import Process


class Job:
    """A background command, with the output that has not been read yet."""

    def __init__(self, id: str, command: str, process: Process, capture: Capture, ended: Callable[[], None]) -> None:
        self.id = id
        self.command = command
        self.exit_code: int | None = None  # None while it runs, and if it was stopped
        self.writes = process.writes
        self._process = process
        self._capture = capture
        self._stopped, self._began = False, time.monotonic()
        self._watch = asyncio.create_task(self._follow(ended))

    @property
    def running(self) -> bool:
        return not self._watch.done()

    @property
    def state(self) -> str:
        return "running" if self.running else "stopped" if self.exit_code is None else f"exit {self.exit_code}"

    @property
    def age(self) -> float:
        """Seconds since it started."""
        return time.monotonic() - self._began

    def new_output(self) -> str:
        return self._capture.take()

    async def wait(self, seconds: float) -> None:
        """Return when it ends, or after this long."""
        await asyncio.wait([self._watch], timeout=seconds)

    async def wait_for_news(self, seconds: float) -> None:
        """Return when it has said something new or has ended, or after this long."""
        deadline = time.monotonic() + seconds
        while self.running and not self._capture.size and time.monotonic() < deadline:
            await self.wait(0.05)

    async def stop(self) -> None:
        if self.running:
            self._stopped = True
            self._process.kill()
            await self.wait(5)

    async def _follow(self, ended: Callable[[], None]) -> None:
        try:
            code = await self._process.wait()
            self.exit_code = None if self._stopped else code
        finally:
            await self._process.end()
            ended()
