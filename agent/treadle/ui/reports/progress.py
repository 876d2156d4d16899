"""A progress bar that stays below the lines printed so far, and leaves no trace."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from typing import Any, TextIO

from treadle.ui.text.numbers import clock, dotted
from treadle.ui.text.style import Style, fit
from treadle_tools.tasks import cancel_on_signals

_WIDTH = 24


class ProgressBar(ABC):
    """The bar is drawn only in a terminal. The lines are printed anywhere."""

    def __init__(self, stream: TextIO) -> None:
        self.style = Style.of(stream)
        self._stream = stream
        self._started = time.monotonic()

    @abstractmethod
    def state(self) -> tuple[int, int, list[str]]:
        """How many are done, of how many, and what else to say."""

    def show(self, lines: Iterable[str]) -> None:
        self._write("".join(f"{line}\n" for line in lines) + self._bar())

    async def follow(self, work: Coroutine[Any, Any, None]) -> bool:
        """Run the work under the bar, until it ends or a signal comes. Returns whether it was interrupted."""
        running = asyncio.create_task(work)
        cancel_on_signals(running)
        while not running.done():
            with suppress(OSError):
                self.show([])
            await asyncio.wait([running], timeout=1)
        with suppress(OSError):
            self._write("")
        if not running.cancelled():
            running.result()
        return running.cancelled()

    def _write(self, text: str) -> None:
        self._stream.write(f"\r\x1b[K{text}" if self.style.styled else text)
        self._stream.flush()

    def _bar(self) -> str:
        style = self.style
        if not style.styled:
            return ""
        done, total, more = self.state()
        width = min(_WIDTH, style.width() // 3)
        filled = width * done // max(total, 1)
        words = dotted(f" {done}/{total}", *more, clock(time.monotonic() - self._started))
        bar = style.paint("━" * filled, "cyan") + style.dim("─" * (width - filled))
        return bar + fit(words, style.width() - width - 1)
