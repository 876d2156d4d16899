"""A session's file: appended to, never rewritten, and held by one process at a time."""

import fcntl
import json
import mmap
import os
from contextlib import suppress
from pathlib import Path

from treadle.errors import UsageError

FORMAT = 1


class LogFile:
    """An open, locked file of JSON lines."""

    def __init__(self, path: Path, in_use: str = "") -> None:
        """`in_use` is the complaint if another process has it open."""
        self._fd = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        self._unwritten = bytearray()
        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)  # the kernel lets go even after kill -9
        except BlockingIOError:
            os.close(self._fd)
            raise UsageError(in_use or f"session {path.stem} is open in another Treadle") from None

    def start(self, **header: object) -> None:
        """Write the header, unless there is one."""
        if not self._unwritten and not os.fstat(self._fd).st_size:
            self.append(json.dumps({"type": "session", "version": FORMAT, **header}))

    def drop_torn_line(self) -> None:
        if os.fstat(self._fd).st_size:
            with mmap.mmap(self._fd, 0, access=mmap.ACCESS_READ) as content:
                os.ftruncate(self._fd, content.rfind(b"\n") + 1)

    def append(self, line: str) -> None:
        """Never fails: what can't be written yet waits, in order, and `flush` says so."""
        self._unwritten += f"{line}\n".encode()
        with suppress(OSError):
            self.flush()

    def flush(self) -> None:
        try:
            while self._unwritten:
                del self._unwritten[: os.write(self._fd, self._unwritten)]
        except OSError as error:
            raise OSError(f"can't write the session log: {error.strerror}") from None

    def close(self) -> None:
        os.close(self._fd)
