"""Draws the text inside Markdown's blocks: wrapped paragraphs, tables, and code in colour."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import groupby, zip_longest

from markdown_it import MarkdownIt
from markdown_it.token import Token
from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String, _TokenType, is_token_subtype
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
_TOKEN_STYLES = {
    Comment.Preproc: "magenta",
    Comment: "dim",
    Keyword.Type: "cyan",
    Keyword: "magenta",
    Operator.Word: "magenta",
    String: "green",
    Number: "cyan",
    Name.Builtin: "cyan",
    Name.Function: "blue",
    Name.Class: "blue",
    Name.Decorator: "blue",
    Name.Tag: "blue",
    Generic.Inserted: "green",
    Generic.Deleted: "red",
    Generic.Subheading: "cyan",
    Generic.Heading: "bold",
    Generic.Prompt: "dim",
}
_MAX_CODE_LINE = 500  # characters; some lexers take quadratic time on a long line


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


class Highlighter:
    """Colours the lines of one code block, in order."""

    def __init__(self, language: str, style: Style) -> None:
        self._style = style
        self._lexer = _lexer(language.lower()) if style.colour else None
        self._opener = ""  # the line that began a string or comment that is still open

    def line(self, code: str) -> str:
        if self._lexer is None or len(code) > _MAX_CODE_LINE:
            return code
        source = f"{self._opener}{code}\n"
        tokens = [(kind, text) for _, kind, text in self._lexer.get_tokens_unprocessed(source) if text]
        if "".join(text for _, text in tokens) != source:  # a few lexers drop or add text
            return code
        styles = [_token_style(kind) for kind, text in tokens for _ in text][len(self._opener) :]
        still_open = any(is_token_subtype(tokens[-1][0], family) for family in (String, Comment.Multiline))
        self._opener = (self._opener or source) if still_open else ""
        runs = groupby(zip(code, styles, strict=False), key=lambda pair: pair[1])
        return "".join(self._style.paint("".join(character for character, _ in run), attrs) for attrs, run in runs)


@lru_cache(maxsize=64)
def _lexer(language: str) -> Lexer | None:
    # Asked for a name that it lacks, Pygments would load every installed plug-in.
    known = any(language in aliases for _, aliases, _, _ in get_all_lexers(plugins=False))
    return get_lexer_by_name(language) if known else None


@cache
def _token_style(kind: _TokenType) -> str:
    return next((attrs for family, attrs in _TOKEN_STYLES.items() if is_token_subtype(kind, family)), "")
