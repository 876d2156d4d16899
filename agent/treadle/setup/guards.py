"""Keeps a copy of a project's hooks and its `deny` and `ask` rules, so that checking out an old commit can't lift them.

If their file has changed by the end of a session, the copy stays. It holds until the user agrees to the removal.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

FORMAT = 1


class Guards:
    """The hooks and the `deny` and `ask` rules of one settings file, as a session finds them."""

    def __init__(self, folder: Path, source: Path, data: bytes, tables: dict[str, Any]) -> None:
        """`data` is all that the file holds, and `tables` is the part of it to keep."""
        self._source = source
        self._data = data
        self._text = json.dumps({"version": FORMAT, **tables}, default=str).encode()
        self._copy = folder / f"{_key(os.fsencode(source))}-{_key(self._text)}.json"

    def keep(self) -> None:
        self._copy.parent.mkdir(0o700, parents=True, exist_ok=True)
        (draft := self._copy.with_suffix(f".{os.getpid()}")).write_bytes(self._text)
        draft.replace(self._copy)

    def drop_if_unchanged(self) -> None:
        with suppress(OSError):
            if self._source.stat().st_size == len(self._data) and self._source.read_bytes() == self._data:
                return drop(self._copy)
        return self.keep()  # again, as another session may have dropped it


def copies(folder: Path, source: Path) -> Iterator[Path]:
    """Those that earlier sessions left. Each is a settings file in Claude Code's form."""
    return folder.glob(f"{_key(os.fsencode(source))}-*.json")


def drop(copy: Path) -> None:
    with suppress(OSError):
        copy.unlink()
        copy.parent.rmdir()


def _key(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
