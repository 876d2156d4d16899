"""Reads files for a conversation, and remembers what it has read."""

import copy
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from treadle_tools.disk.safe_path import open_parent, read_start
from treadle_tools.files import reading
from treadle_tools.files.guard import PathGuard, ResolvedPath
from treadle_tools.files.reading import MAX_LINES, Lines
from treadle_tools.files.search.browse import Browser
from treadle_tools.files.search.listing import listing
from treadle_tools.files.seen import Seen
from treadle_tools.grants import Grant, Grants
from treadle_tools.output import Output, ToolError
from treadle_tools.secrets.secrets import Secrets
from treadle_tools.tasks import Deadline, interruptible
from treadle_tools.text import ascii_punctuation

_CONTEXT_LINES = 150  # either side of a line that the user points at


class Files:
    """The workspace's files as one conversation may use them. Each conversation has a `fork` of its own."""

    def __init__(
        self,
        root: Path,
        grants: Grants,
        secrets: Secrets,
        *,
        readable: Sequence[Path] = (),
        hidden: Sequence[Path] = (),
    ) -> None:
        """`readable` folders can be read without asking. `hidden` ones need approval even inside the workspace."""
        self.root = root
        self.secrets = secrets
        self.guard = PathGuard(root, grants, secrets, readable, hidden)
        self.seen = Seen()

    def fork(self) -> "Files":
        """The same rules, for a conversation that has read nothing yet."""
        fork = copy.copy(self)
        fork.seen = Seen()
        return fork

    async def read(self, place: ResolvedPath, lines: Lines) -> Output:
        """Read a place that the gate has allowed. A folder gives its listing."""
        return await interruptible(lambda check: self._read(place, lines, check))

    async def attach(self, path: str) -> Output:
        """Read a path that the user named, which may be anywhere but may not be a secret file.

        It may end with a line or a range of them, as in `a.py:10-20`.
        """
        place = self.guard.locate(path)
        lines = Lines()
        if not os.path.lexists(place.path) and (span := re.fullmatch(r"(.+):(\d{1,9})(?:-(\d{1,9}))?", path)):
            place = self.guard.locate(span[1])
            margin = 0 if span[3] else _CONTEXT_LINES
            first, last = sorted((int(span[2]) - margin, int(span[3] or span[2]) + margin))
            lines = Lines(max(first, 1), min(last - max(first, 1) + 1, MAX_LINES) or 1, numbered=True)
        if place.restriction == "a secret file" and not self.guard.may_read(place):
            flag = Grant("read", str(place.path)).flag
            raise ToolError(f"{place.name} is a secret file. To share it, grant {flag}")
        return await self.read(place, lines)

    def read_inside(self, relative: str, limit: int) -> bytes | None:
        """The first `limit` bytes of an unguarded regular file in the workspace, or None."""
        with suppress(ToolError):
            if not (place := self.guard.locate(relative)).restriction:
                return read_start(place.base, place.relative, limit)
        return None

    def names(self) -> Iterator[str]:
        """Every file from the starting folder down that is neither ignored nor hidden. Blocks."""
        with suppress(OSError):
            for _, _, path in Browser(self.guard, self.guard.locate(".")).entries():
                if not path.endswith("/") and not self.secrets.is_secret(self.guard.cwd, path):
                    yield path

    def _read(self, place: ResolvedPath, lines: Lines, check: Deadline) -> Output:
        with place.explaining("read"):
            try:
                file = place.open()
            except IsADirectoryError:
                return listing(Browser(self.guard, place, check))
            except FileNotFoundError:
                if not (twin := self._look_alike(place)):
                    raise
                output = self._read(twin, lines, check)
                note = f"[No file has exactly that name. This is {twin.name!a}.]"
                return replace(output, text=f"{note}\n{output.text}")
            with file:
                # Noted before it is read: if it changes in between, a write is refused.
                self.seen.note_file(place.path, file)
                try:
                    output = reading.read(file, place.name, lines, check, partial(self.seen.note_shown, place.path))
                except ToolError:
                    self.seen.forget(place.path)
                    raise
        if place.restriction == "a secret file":
            self.secrets.reveal(place.path)
        return replace(output, text=self.secrets.redact(output.text))

    def _look_alike(self, place: ResolvedPath) -> ResolvedPath | None:
        """The one path that differs only in ways that can't be seen, if it may be read unasked."""
        found: list[str] = []
        for part in Path(place.relative).parts:
            with open_parent(place.base, "/".join([*found, part])) as (folder, _):
                names = os.listdir(folder)
            alike = [part] if part in names else [name for name in names if _plain(name) == _plain(part)]
            if len(alike) != 1:
                return None
            found += alike
        twin = self.guard.locate(str(place.base.joinpath(*found)))
        return twin if twin != place and self.guard.may_read(twin) and os.path.lexists(twin.path) else None


def _plain(name: str) -> str:
    if name.isascii():
        return name.strip()
    letters = ascii_punctuation(unicodedata.normalize("NFKC", name))
    return "".join(letter for letter in letters if unicodedata.category(letter) != "Cf").strip()
