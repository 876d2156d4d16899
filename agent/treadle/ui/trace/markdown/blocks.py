"""Draws Markdown as it arrives.

A line is drawn once, when it is whole, using only the open fence, table and lists as state.
So the time is linear whatever the text's shape. Parsing the open block again at each newline is not.
"""

import copy
import re

from treadle.ui.text.style import Style, cells, fit
from treadle.ui.trace.markdown.lines import LineStream
from treadle.ui.trace.markdown.prose import Highlighter, Prose

_QUOTE = re.compile(r" {0,3}> ?")
_ITEM = re.compile(r"([-*+]|\d{1,9}[.)])( {1,4}(?! )| |$)")
_FENCE = re.compile(r"(`{3,}+)([^`]*)$|(~{3,})(.*)")
_HEADING = re.compile(r"(#{1,6}) +(.*)")
_RULE = re.compile(r"([-*_])(?: *\1){2,} *$|={3,} *$")
_ALIGNMENT = re.compile(r":?-+:?")
_CELL_EDGE = re.compile(r"(?<!\\)\|")
_MAX_DEPTH = 12  # lists and quotes inside each other; deeper marks stay as text
_TABLE_ROWS = 60  # a longer table is drawn in parts, so that it neither stalls the keys nor stays unseen
_SPAN_LINES = 4  # that bold text may run over


class Fence:
    """An open code block. Its lines get no margin and no wrapping, so that they copy cleanly."""

    def __init__(self, mark: str, language: str, indent: int, style: Style) -> None:
        self.mark = mark
        self.indent = indent
        self.highlighter = Highlighter(language, style)

    def closed_by(self, line: str) -> bool:
        mark = line.strip()
        return mark.startswith(self.mark) and not mark.strip(self.mark[0]) and _indent(line) < 4

    def code(self, line: str) -> str:
        return line[min(self.indent, len(line) - len(line.lstrip(" "))) :]


class MarkdownStream(LineStream):
    """A stream of lines that are drawn as Markdown."""

    def __init__(self, style: Style) -> None:
        super().__init__(style)
        self._prose = Prose(style)
        self._open: list[int] = []  # the containers: a list item's indent, or 0 for a quote
        self._fence: Fence | None = None
        self._held: list[str] = []  # a table, or lines that the next one may change the meaning of
        self._held_margins = ("", "")
        self._alignments: list[str] = []  # of the table's columns, once it is known to be one
        self._has_header = True
        self._in_paragraph = False
        self._begun = False
        self._gap = False

    def close(self) -> list[str]:
        return super().close() + self._draw_held() + self._close_fence()

    def preview(self) -> list[str]:
        if self._alignments:
            return [self.style.dim(fit(row, self.style.width())) for row in self._held[-4:]]
        return super().preview() or self._copy()._draw_held()

    def draw_unfinished(self, line: str) -> list[str]:
        scratch = self._copy()
        return scratch.draw(line) + scratch._draw_held()

    def _copy(self) -> "MarkdownStream":
        scratch = copy.copy(self)
        scratch._open = list(self._open)
        scratch._held = list(self._held)
        if self._fence:
            scratch._fence = copy.copy(self._fence)
            scratch._fence.highlighter = copy.copy(self._fence.highlighter)
        return scratch

    def draw(self, line: str) -> list[str]:
        depth, rest = self._enter(line)
        # Models often leave the code in a list item unindented, so only the end of a quote cuts a fence short.
        if self._fence and 0 not in self._open[depth:]:
            if self._fence.closed_by(rest):
                return self._close_fence()
            return [self._fence.highlighter.line(self._fence.code(rest))]
        drawn = self._close_fence()
        if self._held and depth == len(self._open) and self._joins(rest.strip()):
            return self._hold(rest.strip())
        drawn += self._draw_held()
        del self._open[depth:]
        if not rest.strip():
            self._gap = self._begun
            self._in_paragraph = False
            return drawn
        if self._gap:
            drawn.append(self._margin().rstrip())
        self._gap = False
        self._begun = True
        return drawn + self._block(rest)

    def _enter(self, line: str) -> tuple[int, str]:
        """How many of the open containers the line stays in, and what is left of it inside them."""
        for depth, indent in enumerate(self._open):
            if not indent:
                if not (quote := _QUOTE.match(line)):
                    return depth, line
                line = line[quote.end() :]
            elif line.startswith(" " * indent) or not line.strip():
                line = line[indent:]
            elif _indent(line) >= indent:
                line = " " * (_indent(line) - indent) + line.lstrip(" \t")
            else:
                return depth, line
        return len(self._open), line

    def _block(self, line: str) -> list[str]:
        in_paragraph, self._in_paragraph = self._in_paragraph, False
        if _indent(line) >= 4 and not in_paragraph and not self._open:
            return [line]  # indented code
        margin, line = self._open_containers(line)
        text = line.strip()
        if fence := _FENCE.match(text):
            label = (fence[2] or fence[4] or "").split()
            self._fence = Fence(fence[1] or fence[3], "".join(label[:1]), _indent(line), self.style)
            bullet = [margin.rstrip()] if margin != self._margin() else []
            return [*bullet, self._edge(" ".join(label))]
        if _RULE.match(text):
            return [margin + self._edge()]
        if heading := _HEADING.match(text):
            attrs = "bold cyan" if len(heading[1]) < 3 else "bold"
            return self._prose.paragraph(heading[2], margin, self._margin(), attrs)
        self._in_paragraph = True
        self._held_margins = (margin, self._margin())
        return self._hold(line.rstrip() if in_paragraph and not self._open else text)

    def _open_containers(self, line: str) -> tuple[str, str]:
        """Open the quotes and list items that the line starts. Return their marks as drawn, and the rest."""
        margin = self._margin()
        while len(self._open) < _MAX_DEPTH and not _RULE.match(text := line.lstrip(" \t")):
            if quote := _QUOTE.match(text):
                self._open.append(0)
                margin = margin + self.style.dim("│ ")
                line = text[quote.end() :]
            elif item := _ITEM.match(text):
                self._open.append(_indent(line) + len(item[1]) + max(len(item[2]), 1))
                bullet = item[1] if item[1][0].isdigit() else "•"
                margin, line = margin + f"{' ' * _indent(line)}{bullet}".ljust(self._open[-1]), text[item.end() :]
            else:
                break
        return margin, line

    def _margin(self) -> str:
        return "".join(" " * indent or self.style.dim("│ ") for indent in self._open)

    def _edge(self, label: str = "") -> str:
        start = f"── {label} " if label else ""
        return self.style.dim(start + "─" * (min(self.style.width() - 1, 40) - cells(start)))

    def _close_fence(self) -> list[str]:
        fence, self._fence = self._fence, None
        return [self._edge()] if fence else []

    def _joins(self, text: str) -> bool:
        """Whether a line belongs with those held."""
        if not text or _FENCE.match(text) or _HEADING.match(text) or text.startswith(">"):
            return False
        if self._alignments:
            return "|" in text
        return self._underlines_header(text) or (self._bold_is_open() and not (_ITEM.match(text) or "|" in text))

    def _underlines_header(self, text: str) -> bool:
        if len(self._held) != 1 or "|" not in text or "|" not in self._held[0]:
            return False
        marks = _cells(text)
        return len(marks) == len(_cells(self._held[0])) and all(map(_ALIGNMENT.fullmatch, marks))

    def _bold_is_open(self) -> bool:
        return len(self._held) < _SPAN_LINES and sum(line.count("**") for line in self._held) % 2 == 1

    def _hold(self, text: str) -> list[str]:
        if not self._alignments and self._underlines_header(text):
            self._alignments = _cells(text)
            return []
        drawn = self._table() if len(self._held) >= _TABLE_ROWS else []
        self._held.append(text)
        may_be_header = len(self._held) == 1 and "|" in text
        return drawn if self._alignments or may_be_header or self._bold_is_open() else self._draw_held()

    def _draw_held(self) -> list[str]:
        if self._alignments:
            drawn = self._table()
            self._alignments = []
            self._has_header = True
            return drawn
        held, self._held = self._held, []
        return self._prose.paragraph("\n".join(held), *self._held_margins) if held else []

    def _table(self) -> list[str]:
        rows = list(map(_cells, self._held))
        margins = self._held_margins
        drawn = self._prose.table(rows, self._alignments, *margins, header=self._has_header)
        self._held = []
        self._has_header = False
        self._held_margins = (margins[1], margins[1])
        return drawn


def _indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip(" \t"))].expandtabs(4))


def _cells(row: str) -> list[str]:
    parts = _CELL_EDGE.split(row.strip().removeprefix("|"))
    if len(parts) > 1 and not parts[-1]:
        parts.pop()
    return [part.strip().replace("\\|", "|") for part in parts]
