"""A session's temporary folder. If its process is killed, a later one deletes it."""

import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from treadle_tools.disk.safe_path import FOLDER

_PREFIX = "treadle-"
_MARK = "locked"  # says that the folder is locked for as long as it is in use


class Scratch:
    """A private folder that is locked while its owner lives."""

    def __init__(self, parent: Path | str | None) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent, ignore_cleanup_errors=True)
        self.path = Path(self._folder.name).resolve()
        self._lock: int | None = os.open(self.path, FOLDER)
        with suppress(OSError):  # without locks, it is never swept
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            (self.path / _MARK).touch()

    def sweep_others(self) -> None:
        """Delete the folders beside this one whose owners were killed."""
        for mark in self.path.parent.glob(f"{_PREFIX}*/{_MARK}"):
            with suppress(OSError):
                descriptor = os.open(mark.parent, FOLDER)
                try:
                    if os.fstat(descriptor).st_uid == os.geteuid():
                        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        shutil.rmtree(mark.parent, ignore_errors=True)
                finally:
                    os.close(descriptor)

    def close(self) -> None:
        self._folder.cleanup()
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None
