"""What the user has typed in this workspace, kept for Up and Ctrl-R."""

import json
import os
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

from prompt_toolkit.history import History

from treadle.config.state_dirs import StateDirs

_FORMAT = 1
_MAX_ENTRIES = 2000  # entries that are loaded


class SavedInput(History):
    """One JSON line an entry. History is a convenience, so a file that can't be used stops nothing."""

    def __init__(self, dirs: StateDirs) -> None:
        super().__init__()
        self._dirs = dirs

    def load_history_strings(self) -> Iterable[str]:
        entries = []
        with suppress(OSError), self._dirs.prompt_history.open("rb") as file:
            for line in deque(file, _MAX_ENTRIES):
                with suppress(ValueError):
                    match json.loads(line):
                        case {"version": int(version), "text": str(text)} if version == _FORMAT:
                            entries.append(text)
        return reversed(entries)

    def store_string(self, string: str) -> None:
        with suppress(OSError):
            self._dirs.create()
            with open(self._dirs.prompt_history, "ab", 0, opener=_private) as file:
                file.write(json.dumps({"version": _FORMAT, "text": string}).encode() + b"\n")


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
