"""The suggestions under the input. The last list stays up until the next is found, so that it doesn't flicker."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from prompt_toolkit.buffer import Buffer

from treadle.ui.text.escaping import one_line
from treadle.ui.text.style import Style, cells, fit, pad

_ROWS = 8


@dataclass(frozen=True)
class Suggestion:
    start: int  # it replaces the draft from here to the cursor
    text: str
    remark: str = ""


Suggest = Callable[[str], Awaitable[list[Suggestion]]]  # given the draft up to the cursor


class Menu:
    """The open list of suggestions, which is looked up in the background as the draft changes."""

    def __init__(self, draft: Buffer, suggest: Suggest, redraw: Callable[[], None]) -> None:
        self.items: list[Suggestion] = []
        self._draft = draft
        self._suggest = suggest
        self._redraw = redraw
        self._at = 0
        self._moved = False
        self._found_for = ""
        self._finding: asyncio.Task[None] | None = None

    def update(self) -> None:
        if self._finding is None:
            self._finding = asyncio.create_task(self._find())

    async def complete(self) -> None:
        """Take the marked suggestion, or with no list open look for one."""
        was_open = bool(self.items)
        if not self._is_fresh():
            self.update()
        if self._finding:
            await asyncio.wait([self._finding])
        if self.items and (was_open or len(self.items) == 1):
            self._take(" ")

    def accept(self) -> bool:
        """Take the marked suggestion on Enter, if the user was typing it. True if that leaves more to write."""
        if not self._is_fresh():
            return False
        item = self.items[self._at]
        typed = self._found_for[item.start :]
        if typed == item.text or not (typed or self._moved):
            return False
        is_path = item.text.startswith("@")
        self._take(" " if is_path else "")
        return is_path

    def move(self, rows: int) -> None:
        self._at = (self._at + rows) % len(self.items)
        self._moved = True

    def close(self) -> None:
        if self._finding:
            self._finding.cancel()
        self.items = []
        self._finding = None

    def lines(self, style: Style) -> list[str]:
        return rows([(one_line(item.text), item.remark) for item in self.items], self._at, style)

    def _is_fresh(self) -> bool:
        return bool(self.items) and self._found_for == self._draft.document.text_before_cursor

    def _take(self, then: str) -> None:
        item = self.items[self._at]
        self._draft.delete_before_cursor(self._draft.cursor_position - item.start)
        self.close()
        self._draft.insert_text(item.text + then)

    async def _find(self) -> None:
        while True:
            text = self._draft.document.text_before_cursor
            items = await self._suggest(text)
            if text == self._draft.document.text_before_cursor:
                break
        if items or self.items:
            self._redraw()
        self.items = items
        self._found_for = text
        self._at = 0
        self._moved = False
        self._finding = None


def rows(items: list[tuple[str, str]], chosen: int, style: Style) -> list[str]:
    """The few rows around the chosen one, each a name and a quiet remark."""
    start = max(0, min(chosen - _ROWS // 2, len(items) - _ROWS))
    shown = items[start : start + _ROWS]
    width = style.width() - 3
    column = max((cells(name) for name, remark in items if remark), default=0) + 2
    lines = []
    for number, (name, remark) in enumerate(shown, start):
        name = fit(pad(name, column) if remark else name, width)
        line = style.paint(f"▸ {name}", "bold cyan") if number == chosen else f"  {name}"
        lines.append(line + style.dim(fit(remark, width - cells(name)) if remark else ""))
    if len(items) > len(shown):
        lines.append(style.dim(f"  {chosen + 1} of {len(items)}"))
    return lines
