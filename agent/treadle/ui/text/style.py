"""What a terminal can show, and the few styles drawn on it. Only its own 16 colours are used, so any theme suits."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import TextIO

from treadle_tools.text import strip_escapes

_WEIGHTS = {"bold": "1", "dim": "2", "italic": "3", "underline": "4", "reverse": "7", "strike": "9"}
_COLOURS = {"red": "31", "green": "32", "yellow": "33", "blue": "34", "magenta": "35", "cyan": "36"}
_ALL = _WEIGHTS | _COLOURS
# Chinese, Japanese and Korean text can break at any character, except before its commas and full stops.
_WORD = r"\s*+(?:[\u2e80-\ud7ff][\u3001\u3002\uff0c]?|[^\s\u2e80-\ud7ff]+)"  # left as text: compiling is slow
_CHARACTER = re.compile(r"\s*+\S")
_NOT_ONE_COLUMN = re.compile(r"[^\0-\xff…→↳│─○●■✓✗›]")  # all but Latin-1 and the marks that Treadle draws
_PLAIN_WIDTH = 200  # where a log's long lines are cut


@dataclass(frozen=True)
class Style:
    """How text is drawn on one stream."""

    styled: bool = False  # takes escape sequences at all
    colour: bool = False
    width: Callable[[], int] = lambda: _PLAIN_WIDTH

    @classmethod
    def of(cls, stream: TextIO) -> "Style":
        if not stream.isatty() or os.environ.get("TERM") in ("dumb", "unknown"):
            return cls()
        return cls(True, not os.environ.get("NO_COLOR"), lambda: window_size(stream)[1])

    def paint(self, text: str, attrs: str) -> str:
        """`attrs` names styles, such as "bold red"."""
        if not (self.styled and text):
            return text
        known = _ALL if self.colour else _WEIGHTS
        codes = ";".join(known[word] for word in attrs.split() if word in known)
        return f"\x1b[{codes}m{text}\x1b[0m" if codes else text

    def dim(self, text: str) -> str:
        return self.paint(text, "dim")

    def wrap(self, line: str, margin: str = "  ") -> list[str]:
        """Break a drawn line between words, starting later rows with `margin`. A log's lines stay whole."""
        return wrap(line, self.width(), margin) if self.styled else [line]


def window_size(stream: TextIO) -> tuple[int, int]:
    """Rows and columns."""
    columns = rows = 0
    with suppress(OSError):  # the terminal was closed
        columns, rows = os.get_terminal_size(stream.fileno())
    return rows or 24, columns or 80


def wrap(line: str, width: int, margin: str = "", *, split_words: bool = False) -> list[str]:
    """A line as rows, of which all but the first start with `margin`."""
    points = wrap_points(line, width, cells(margin), split_words=split_words)
    rows = [line[start:end].rstrip(" ") for start, end in pairwise([0, *points, len(line)])]
    return [rows[0], *(margin + row for row in rows[1:])]


def wrap_points(line: str, width: int, indent: int = 0, *, split_words: bool = False) -> list[int]:
    """Where rows start. A word wider than a row stays whole unless `split_words`, so a path or a URL can be copied.

    `wcwidth.wrap` can't do that: it breaks either after every slash, or never inside Chinese.
    """
    points = []
    used = 0
    for word in re.finditer(_WORD, line.rstrip()):
        too_wide = split_words and cells(word[0].lstrip()) > width - indent
        for piece in _CHARACTER.finditer(line, *word.span()) if too_wide else [word]:
            size = cells(strip_escapes(piece[0]))
            if used and used + size > width:
                points.append(piece.end() - len(piece[0].lstrip()))
                used = indent + cells(strip_escapes(piece[0].lstrip()))
            else:
                used += size
    return points


def cells(text: str) -> int:
    """The columns that unstyled text takes."""
    if text.isascii() or not _NOT_ONE_COLUMN.search(text):
        return len(text)
    import wcwidth  # slow to import, and most runs never get here

    return wcwidth.width(text, control_codes="ignore")


def fit(text: str, width: int) -> str:
    """Cut unstyled text to `width` columns, marking the cut."""
    if cells(text) <= width:
        return text
    room = max(width - 1, 0)
    if not _NOT_ONE_COLUMN.search(text):
        return f"{text[:room]}…"
    import wcwidth

    return f"{wcwidth.clip(text, 0, room, fillchar='', control_codes='ignore')}…"


def pad(text: str, width: int) -> str:
    """Fill unstyled text with spaces to `width` columns."""
    return text + " " * (width - cells(text))
