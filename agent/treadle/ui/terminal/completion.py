"""Completes `/commands` and `@paths`."""

import asyncio
import heapq
import re
import time
from itertools import islice

from treadle.ui.slash import commands
from treadle.ui.slash.console import Console
from treadle.ui.terminal.widgets.menu import Suggestion

_BEING_TYPED = re.compile(r'(?<![^\s(])@(?:"([^"\n]*)|([^\s"]*))\Z')
_MAX_PATH = 300
_MAX_FILES = 500_000
_MAX_SHOWN = 50
_FRESH_SECONDS = 30


def best_paths(paths: list[tuple[str, str]], typed: str) -> list[str]:
    """`paths` pairs each one's lower case with itself. Files whose own name starts so come first, then short paths."""
    typed = typed.lower()
    matches = [pair for pair in paths if typed in pair[0]]
    if not matches:  # the letters in order, with anything between
        pattern = re.compile("".join(f"[^{re.escape(letter)}]*+{re.escape(letter)}" for letter in typed))
        matches = [pair for pair in paths if pattern.match(pair[0])]

    def rank(pair: tuple[str, str]) -> tuple[bool, int]:
        return not (pair[0].startswith(typed) or f"/{typed}" in pair[0]), len(pair[0])

    return [path for _, path in heapq.nsmallest(_MAX_SHOWN, matches, key=rank)]


class Completions:
    """Suggests what is being typed. Paths wait for `ready`, which says that the console has its harness."""

    def __init__(self, console: Console, ready: asyncio.Event) -> None:
        self._console = console
        self._ready = ready
        self._paths: list[tuple[str, str]] = []
        self._stale_at = 0.0

    def forget(self) -> None:
        """Files may have come or gone."""
        self._stale_at = 0.0

    async def suggest(self, text: str) -> list[Suggestion]:
        if command := re.fullmatch(r"/([\w:-]*)(?: +([\w-]*))?", text):
            return self._commands(command[1]) if command[2] is None else _choices(text, command[2])
        if mention := _BEING_TYPED.search(text, max(len(text) - _MAX_PATH, 0)):
            await self._ready.wait()
            paths = await asyncio.to_thread(self._files, mention[1] or mention[2] or "")
            return [Suggestion(mention.start(), f'@"{path}"' if " " in path else f"@{path}") for path in paths]
        return []

    def _commands(self, typed: str) -> list[Suggestion]:
        known = commands.summaries(self._console)
        names = sorted((name for name in known if name.startswith(typed)), key=lambda name: name != typed)
        return [Suggestion(0, f"/{name}", known[name]) for name in names]

    def _files(self, typed: str) -> list[str]:
        if time.monotonic() >= self._stale_at:
            self._paths = [
                (path.lower(), path) for path in islice(self._console.harness.workspace.files.names(), _MAX_FILES)
            ]
            self._stale_at = time.monotonic() + _FRESH_SECONDS
        return best_paths(self._paths, typed)


def _choices(text: str, typed: str) -> list[Suggestion]:
    choices = command.choices if (command := commands.find(text)) else ()
    return [Suggestion(len(text) - len(typed), word) for word in choices if word.startswith(typed)]
