"""Keeps text from the model, files and commands from acting on the terminal."""

import re
from collections.abc import Callable

_SEQUENCE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # colours, cursor moves, modes
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # titles, links, the clipboard
    r"|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"  # lone controls, and what reorders text
)
_RETURN = re.compile(r"\r+\n?")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_UNUSUAL = re.compile(r"[^\t\n -~]")
# Python calls these printable, yet they draw nothing.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def strip_controls(text: str) -> str:
    """Remove control sequences. Newlines and tabs stay, and a carriage return ends its line."""
    return _SURROGATE.sub("\ufffd", _RETURN.sub("\n", _SEQUENCE.sub("", text)))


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
