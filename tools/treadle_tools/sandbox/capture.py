"""Collects a command's output in flat memory: its start, its end, and a capped copy on disk when that is not all."""

import os
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from treadle_tools.text import as_drawn

HEAD_BYTES = 8_000
TAIL_BYTES = 16_000
HEAD_LINES = 150
TAIL_LINES = 350
SPILL_BYTES = 32 << 20
_ALL_SPILLS_BYTES = 256 << 20
_FLOOD_BYTES, _FLOOD_SECONDS = 1 << 20, 0.1  # past that much, the screen gets a glimpse this often
_KEPT_BYTES = 128 << 10  # of each end: more than is shown, as colour and progress bars clean down to little


def _drawn(data: bytes | bytearray) -> str:
    return as_drawn(data.decode(errors="replace"))


class Capture:
    """One command's output. `show` is given whole lines as they arrive."""

    def __init__(self, folder: Path, show: Callable[[str], None] | None = None) -> None:
        self._folder = folder
        self._show = show
        self._unshown = b""
        self._shown_at = 0.0
        self._reset()

    def add(self, chunk: bytes) -> None:
        if self.size + len(chunk) > _KEPT_BYTES:
            self._spill(chunk)
        self.size += len(chunk)
        self._head += chunk[: _KEPT_BYTES - len(self._head)]
        self._tail += chunk
        del self._tail[:-_KEPT_BYTES]
        if self._show and (self.size < _FLOOD_BYTES or time.monotonic() > self._shown_at + _FLOOD_SECONDS):
            self._shown_at = time.monotonic()
            # Whole lines only, so that no character or control sequence is cut in two.
            lines, newline, self._unshown = (self._unshown + chunk)[-TAIL_BYTES:].rpartition(b"\n")
            if newline:
                self._show(_drawn(b"\n".join(lines.rsplit(b"\n", 50)[-50:]) + newline))

    def peek(self) -> str:
        return _drawn(self._tail)

    def stop_showing(self) -> None:
        self._show = None

    def take(self) -> str:
        """The output since the last call."""
        text = _drawn(self._head)
        if self.size > _KEPT_BYTES:
            text = self._abridge(text, _drawn(self._tail))
        elif len(text.encode()) > HEAD_BYTES + TAIL_BYTES or text.count("\n") > HEAD_LINES + TAIL_LINES:
            self._spill(b"")
            text = self._abridge(text, text)
        self._reset()
        return text

    def _reset(self) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self.size = self._saved = 0
        self._path = self._failure = ""

    def _abridge(self, start: str, end: str) -> str:
        head = start.encode()[:HEAD_BYTES].decode(errors="ignore").split("\n")
        tail = end.encode()[-TAIL_BYTES:].decode(errors="ignore").split("\n")
        if self._failure:
            where = f"It could not be saved ({self._failure})"
        elif self._saved < self.size:
            where = f"The first {self._saved:,} are in {self._path}"
        else:
            where = f"All of it is in {self._path}"
        note = f"[… The middle is left out, of {self.size:,} bytes in all. {where} …]"
        # A line that was cut goes whole, unless it is all there is.
        return "\n".join(
            [*(head[:-1] or head)[:HEAD_LINES], note, *(tail[1:] if any(tail[1:]) else tail)[-TAIL_LINES:]]
        )

    def _spill(self, chunk: bytes) -> None:
        if self._failure or self._saved >= SPILL_BYTES:
            return
        try:
            if not self._path:
                self._make_room()
                descriptor, self._path = tempfile.mkstemp(".txt", "", self._folder)
                os.close(descriptor)
                chunk = bytes(self._head) + chunk
            with open(self._path, "ab") as file:
                self._saved += file.write(chunk[: SPILL_BYTES - self._saved])
        except OSError as error:
            self._failure = error.strerror or str(error)
            with suppress(OSError):
                os.unlink(self._path)

    def _make_room(self) -> None:
        used = SPILL_BYTES
        for entry in sorted(self._folder.glob("*.txt"), key=lambda entry: -entry.stat().st_mtime):
            used += entry.stat().st_size
            if used > _ALL_SPILLS_BYTES:
                os.unlink(entry)
