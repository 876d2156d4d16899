"""Colours code a line at a time."""

from functools import cache, lru_cache
from itertools import groupby

from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String, _TokenType, is_token_subtype

from treadle.ui.text.style import Style

_STYLES = {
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
_MAX_LENGTH = 500  # characters; some lexers take quadratic time on a long line


class Highlighter:
    """Colours the lines of one code block, in order."""

    def __init__(self, language: str, style: Style) -> None:
        self._style = style
        self._lexer = _lexer(language.lower()) if style.colour else None
        self._opener = ""  # the line that began a string or comment that is still open

    def line(self, code: str) -> str:
        if self._lexer is None or len(code) > _MAX_LENGTH:
            return code
        source = f"{self._opener}{code}\n"
        tokens = [(kind, text) for _, kind, text in self._lexer.get_tokens_unprocessed(source) if text]
        if "".join(text for _, text in tokens) != source:  # a few lexers drop or add text
            return code
        styles = [_style(kind) for kind, text in tokens for _ in text][len(self._opener) :]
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
def _style(kind: _TokenType) -> str:
    return next((attrs for family, attrs in _STYLES.items() if is_token_subtype(kind, family)), "")
