"""Shortens, counts and cleans text, for the model and for people alike."""

import re
from collections.abc import Iterable, Sequence

_LOOK_ALIKES = {"'": "‘’‚‛", '"': "“”„‟", "-": "‐‑‒–—−", " ": "\u00a0\u2002\u2003\u2007\u2009\u202f"}
_ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # colours, cursor moves, modes
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # titles, links, the clipboard
    r"|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
)


def clip(text: str, limit: int) -> str:
    """Keep the start and the end of a text that is too long, and say how much is missing."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[len(text) - half :]}"


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Iterable[str], total: int) -> str:
    """The first few names, and how many more of the `total` there are."""
    shown = list(names)
    return ", ".join(shown) + (f" and {total - len(shown):,} more" if total > len(shown) else "")


def first_names(paths: Sequence[str], limit: int = 5) -> str:
    return listed(map(escape_newlines, paths[:limit]), len(paths))


def strip_escapes(text: str) -> str:
    """Remove terminal escape sequences and control characters. Tabs and line ends stay."""
    return _ESCAPES.sub("", text)


def as_drawn(text: str) -> str:
    """As a terminal leaves it: without control sequences, and with only the last form of a line that was redrawn."""
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in strip_escapes(text).split("\n"))


def replace_surrogates(text: str) -> str:
    """Put U+FFFD for each lone surrogate, which an odd file name or byte leaves and nothing can encode."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def ascii_punctuation(text: str) -> str:
    """With plain quotes, dashes and spaces for typographic ones. Every character keeps its position."""
    for plain, fancy in _LOOK_ALIKES.items():
        for character in fancy:
            text = text.replace(character, plain)
    return replace_surrogates(text)


def escape_newlines(name: str) -> str:
    """A file name that can't pass for several lines of a result."""
    return replace_surrogates(name).replace("\n", "\\n").replace("\r", "\\r")


def is_wrapper(word: str) -> bool:
    """Whether a word of a shell command may stand before the program that it really runs."""
    launchers = "env|exec|command|time|timeout|nohup|nice|npx|uv|poetry|pdm|pipenv|bundle|run"
    return bool(re.fullmatch(rf"\w+=.*|-.*|\d+[sm]?|[{{!]|if|then|else|do|while|{launchers}", word))
