"""What the model last saw of each file, so that it can't overwrite what it hasn't seen."""

import hashlib
import math
import os
import threading
from collections import deque
from pathlib import Path
from typing import BinaryIO

from treadle_tools.disk.encoding import MAX_FILE

_KEPT_EACH = 1 << 20  # contents are kept only to show what changed since; the hash decides
_KEPT_TOTAL = 4 << 20
_KEPT_OUTPUTS = 20

Span = tuple[float, float]  # from one byte of a file's text to another; infinity is its end
WHOLE: Span = (0, math.inf)


class Seen:
    """A hash of each file as one conversation last read or wrote it, and which parts of it were shown."""

    def __init__(self) -> None:
        self._hashes: dict[Path, bytes] = {}
        self._contents: dict[Path, bytes] = {}  # oldest first
        self._spans: dict[Path, list[Span]] = {}
        self._outputs: deque[tuple[str, str]] = deque(maxlen=_KEPT_OUTPUTS)
        self._kept = 0
        self._lock = threading.Lock()  # reads overlap, each in a thread

    def __contains__(self, path: Path) -> bool:
        return path in self._hashes

    def matches(self, path: Path, content: bytes) -> bool:
        return self._hashes.get(path) == hashlib.sha256(content).digest()

    def knows_all(self, path: Path, content: bytes) -> bool:
        """Whether the model has had all of this content: from the file tools, or from a command such as `cat`."""
        if self.matches(path, content):
            reached: float = 0
            for start, end in sorted(self._spans.get(path, ())):
                reached = max(reached, end) if start <= reached else reached
            if reached == math.inf:
                return True
        outputs = [output for command, output in list(self._outputs) if path.name in command]
        if not outputs:
            return False
        text = content.decode(errors="replace").replace("\r\n", "\n").strip("\n")
        return any(f"\n{text}\n" in f"\n{output}\n" for output in outputs)

    def note_shown(self, path: Path, span: Span) -> None:
        with self._lock:
            self._spans.setdefault(path, []).append(span)

    def note_output(self, command: str, output: str) -> None:
        self._outputs.append((command, output))

    def content(self, path: Path) -> bytes | None:
        return self._contents.get(path)

    def note(self, path: Path, content: bytes) -> None:
        self._store(path, hashlib.sha256(content).digest(), content if len(content) <= _KEPT_EACH else None)

    def note_file(self, path: Path, file: BinaryIO) -> None:
        """In flat memory. A file too large to change is not read through at all."""
        size = os.fstat(file.fileno()).st_size
        file.seek(0)
        if size <= _KEPT_EACH:
            self.note(path, file.read(_KEPT_EACH))
        elif size <= MAX_FILE:
            self._store(path, hashlib.file_digest(file, "sha256").digest(), None)  # type: ignore[call-overload]

    def forget(self, path: Path) -> None:
        self._store(path, None, None)

    def _store(self, path: Path, digest: bytes | None, content: bytes | None) -> None:
        with self._lock:
            if self._hashes.pop(path, None) != digest:
                self._spans.pop(path, None)
            self._kept -= len(self._contents.pop(path, b""))
            if digest:
                self._hashes[path] = digest
            if content is not None:
                self._contents[path] = content
                self._kept += len(content)
            while self._kept > _KEPT_TOTAL:
                self._kept -= len(self._contents.pop(next(iter(self._contents))))
