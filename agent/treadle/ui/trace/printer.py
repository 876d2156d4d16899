"""Prints the per-step trace to a stream, for `--task`, `demo` and `treadle show`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from treadle import events
from treadle.result import Result
from treadle.ui.text.calls import title
from treadle.ui.text.style import Style, fit
from treadle.ui.trace.narrator import Narrator

_CLEAR_LINE = "\r\x1b[K"


class Trace:
    """Writes each event's lines, under a line that says what the turn is waiting for. `full` cuts no output."""

    def __init__(self, stream: TextIO, *, full: bool = False, headings: bool = True) -> None:
        self._stream = stream
        self._style = Style.of(stream)
        self._lines: list[str] = []
        self._narrator = Narrator(self._style, self._lines.extend, headings=headings, full=full)
        self._waiting = ""  # the last line of a terminal, which the next write replaces
        self._is_asking = False

    def __call__(self, event: events.Event) -> None:
        self._narrator(event)
        self._draw(self._waiting_for() if self._style.styled and not isinstance(event, Result) else "")

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Leave the terminal to a question."""
        self._draw("")
        self._is_asking = True
        try:
            with self._narrator.asking():
                yield
        finally:
            self._is_asking = False

    def _draw(self, waiting: str) -> None:
        if self._is_asking:
            return
        if self._lines or waiting != self._waiting:
            text = "".join(f"{line}\n" for line in self._lines)
            self._stream.write((_CLEAR_LINE if self._waiting else "") + text + waiting)
            self._stream.flush()
            self._lines.clear()
            self._waiting = waiting

    def _waiting_for(self) -> str:
        narrator = self._narrator
        running = [title(call.name, call.kind, call.arguments) for call in narrator.running.values()]
        words = narrator.progress or (running[-1] if running else narrator.activity)
        return self._style.dim(fit(f"… {words}", self._style.width() - 1)) if words else ""
