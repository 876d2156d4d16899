"""Draws the text inside Markdown's blocks: emphasis, code and links, wrapped as paragraphs or set in tables."""

import re
from collections.abc import Iterable
from itertools import zip_longest

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich import box
from rich.console import Console, JustifyMethod
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from treadle.ui.text.escaping import strip_controls
from treadle.ui.text.style import Style, cells, wrap_points

_PARSER = MarkdownIt("zero").enable(["backticks", "emphasis", "escape", "link", "autolink", "strikethrough"])
_MARKUP = re.compile(r"[*_`~\[<\\]")
_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "a": "underline"}
_MAX_LENGTH = 10_000  # characters; a longer line is data, and is left for the terminal to wrap
_NARROWEST_COLUMN = 8


class Prose:
    """Draws paragraphs and tables. `first` and `rest` are margins: of the first row drawn, and of the others."""

    def __init__(self, style: Style) -> None:
        self._style = style
        self._console = Console(force_terminal=True, color_system="standard", width=80, height=25)

    def paragraph(self, source: str, first: str, rest: str, attrs: str = "") -> list[str]:
        room = self._room(rest)
        plain = "\n" not in source and "\t" not in source and not _MARKUP.search(source)
        if len(source) > _MAX_LENGTH or (plain and cells(source) <= room):
            return _with_margins([self._style.paint(line, attrs) for line in source.split("\n")], first, rest)
        # A word wider than the screen, such as an address, stays whole for the terminal to wrap.
        text = self._inline(source, attrs)
        rows = []
        for line in text.split(allow_blank=True):
            line.expand_tabs(4)
            for row in line.divide(wrap_points(line.plain, room)):
                row.rstrip()
                rows.append(self._paint(row.render(self._console)))
        return _with_margins(rows, first, rest)

    def table(self, rows: list[list[str]], alignments: list[str], first: str, rest: str, *, header: bool) -> list[str]:
        room = self._room(rest)
        columns = max(map(len, rows))
        widest = sum(max(map(cells, column)) + 3 for column in zip_longest(*rows, fillvalue=""))
        if room < min(widest, columns * (_NARROWEST_COLUMN + 3)) or widest > _MAX_LENGTH:
            return self.paragraph("\n".join(" │ ".join(row) for row in rows), first, rest)
        table = Table(box=box.MINIMAL, show_edge=False, pad_edge=False, show_header=header, border_style="dim")
        for title, mark in zip_longest(rows[0] if header else [], alignments, fillvalue=""):
            table.add_column(self._inline(title), justify=_justify(mark), overflow="fold")
        for _ in range(columns - len(table.columns)):
            table.add_column(overflow="fold")
        for row in rows[header:]:
            table.add_row(*map(self._inline, row))
        lines = self._console.render_lines(table, self._console.options.update_width(room), pad=False)
        return _with_margins([self._paint(line).rstrip() for line in lines], first, rest)

    def _room(self, margin: str) -> int:
        return max(self._style.width() - 1 - cells(strip_controls(margin)), 10)

    def _inline(self, source: str, attrs: str = "") -> Text:
        text = Text()
        styles = [attrs]
        links: list[tuple[Token, int]] = []
        for token in _PARSER.parseInline(source)[0].children or []:
            if token.markup in ("_", "__") and token.tag == "strong":
                text.append(token.markup, " ".join(styles).strip())  # in a coding session this is __init__, not bold
            elif token.nesting == 1:
                styles.append(_STYLES[token.tag])
                links += [(token, len(text))] if token.tag == "a" else []
            elif token.nesting == -1:
                styles.pop()
                if token.tag == "a":  # a link never hides where it leads
                    link, start = links.pop()
                    if link.markup != "autolink" and text.plain[start:] != link.attrs["href"]:
                        text.append(f" ({link.attrs['href']})", "dim")
            elif token.type == "code_inline":
                code = token.content if self._style.colour else f"`{token.content}`"
                text.append(code, " ".join([*styles, "cyan"]).strip())
            else:
                text.append("\n" if token.type == "hardbreak" else token.content, " ".join(styles).strip())
        return text

    def _paint(self, segments: Iterable[Segment]) -> str:
        return "".join(self._style.paint(segment.text, str(segment.style)) for segment in Segment.simplify(segments))


def _justify(mark: str) -> JustifyMethod:
    if not mark.endswith(":"):
        return "left"
    return "center" if mark.startswith(":") else "right"


def _with_margins(rows: list[str], first: str, rest: str) -> list[str]:
    return [(rest if number else first) + row for number, row in enumerate(rows)]
