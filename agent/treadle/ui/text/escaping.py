"""Keeps text from the model, files and commands from acting on the terminal."""

import re
from collections.abc import Callable

from treadle_tools.text import replace_surrogates, strip_escapes

_BIDI = re.compile(r"[\u202a-\u202e\u2066-\u2069]")  # these reorder the text around them
_RETURN = re.compile(r"\r+\n?")
_UNUSUAL = re.compile(r"[^\t\n -~]")
# Python calls these printable, yet they draw nothing.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def strip_controls(text: str) -> str:
    """Remove control sequences. Newlines and tabs stay, and a carriage return ends its line."""
    return replace_surrogates(_RETURN.sub("\n", _BIDI.sub("", strip_escapes(text))))


def escape_controls(text: str, mark: Callable[[str], str] = str) -> str:
    """Spell out control, bidi and invisible characters, each passed through `mark`. Newlines and tabs stay."""

    def spell(match: re.Match[str]) -> str:
        character = match[0]
        if character.isprintable() and not _BLANK.match(character):
            return character
        return mark(character.encode("unicode_escape").decode())

    return _UNUSUAL.sub(spell, text)


def one_line(text: str) -> str:
    """A name or title, safe to show inside a line."""
    return escape_controls(text).replace("\n", "\\n").replace("\t", " ")
