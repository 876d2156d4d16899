"""The screen of a terminal that can't move its cursor. It does the line editing, and each answer ends with Enter."""

import asyncio
import os
import sys
import termios
from contextlib import suppress
from typing import TextIO

from treadle.core.frontend import Option
from treadle.ui.terminal.widgets import Owner
from treadle.ui.terminal.widgets.desktop import run_editor
from treadle.ui.terminal.widgets.questions import ANSWER_DELAY
from treadle.ui.text.escaping import strip_controls


class DumbPrompt:
    """A `Screen` that only prints and reads whole lines."""

    def __init__(self, stream: TextIO, owner: Owner) -> None:
        self._stream = stream
        self._owner = owner
        self._input = sys.stdin.fileno() if sys.stdin.isatty() else stream.fileno()
        self._stopped = asyncio.Event()
        self._one_question = asyncio.Lock()
        self._reply: asyncio.Future[str] | None = None
        self._prompted = False

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_reader(self._input, self._read)
        self.refresh()
        try:
            await self._stopped.wait()
        finally:
            loop.remove_reader(self._input)

    def stop(self) -> None:
        self._stopped.set()

    def print(self, lines: list[str]) -> None:
        self._write(("\n" if self._prompted else "") + "".join(f"{line}\n" for line in lines))
        self._prompted = False

    def refresh(self) -> None:
        if not (self._prompted or self._stopped.is_set() or self._one_question.locked() or self._owner.live()):
            self._write("> ")
            self._prompted = True

    def notify(self, words: str) -> None:
        self._write("\a")

    def offer(self, text: str) -> None:
        self.print(["Not sent:", strip_controls(text)])

    async def choose(self, question: str, answers: list[Option], about: list[str]) -> str | None:
        rows = [f"  {answer.key}  {answer.label}" for answer in answers]
        async with self._one_question:
            self.print(about)
            await asyncio.sleep(ANSWER_DELAY)
            termios.tcflush(self._input, termios.TCIFLUSH)  # a line that was begun is no answer
            while (key := (await self._ask([question, *rows])).strip().lower()) not in [a.key for a in answers]:
                pass
            return key

    async def pick(self, question: str, options: list[str]) -> int | None:
        numbers = {str(number + 1): number for number in range(len(options))}
        async with self._one_question:
            reply = await self._ask([question, *(f"{name:>4}  {options[number]}" for name, number in numbers.items())])
        return numbers.get(reply.strip())

    async def enter(self, question: str, text: str = "") -> str | None:
        async with self._one_question:
            return await self._ask([question]) or text

    async def edit(self, text: str, suffix: str) -> str | None:
        loop = asyncio.get_running_loop()
        loop.remove_reader(self._input)
        try:
            return await run_editor(text, suffix)
        finally:
            loop.add_reader(self._input, self._read)

    async def _ask(self, lines: list[str]) -> str:
        self.print(lines)
        self._write("? ")
        self._reply = asyncio.get_running_loop().create_future()
        return await self._reply

    def _read(self) -> None:
        data = b""
        with suppress(OSError):
            data = os.read(self._input, 65536)
        line = data.decode(errors="replace").rstrip("\n")
        self._prompted = False
        if not data:
            self.stop()
        elif self._reply and not self._reply.done():
            self._reply.set_result(line)
        elif line.strip():
            self._owner.submit(line)
        else:
            self.refresh()

    def _write(self, text: str) -> None:
        with suppress(OSError):  # the terminal was closed
            os.write(self._stream.fileno(), text.encode(errors="replace"))
