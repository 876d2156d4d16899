"""Finds the files that a message attaches: each `@path`, and each image that was dragged into the terminal."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

MAX_ATTACHMENTS = 50
_MAX_TRIED = 1000  # places in one message that look like a path
_MAX_PATH = 400

_MENTION = re.compile(r"(?<![A-Za-z0-9_@])@(?=\S)")  # not an address
# A name can't end in the middle of a word, before its extension, or before the rest of its path.
_NAME_END = re.compile(r"(?<=\S)(?![A-Za-z0-9_/]|[.-][A-Za-z0-9_])")
_LINES = re.compile(r"(?::|#L)(\d{1,9})(?:-L?(\d{1,9}))?(?!\d)")
_IMAGE_END = re.compile(r"\.(?:png|jpe?g|gif|webp)(?![A-Za-z0-9_/])", re.I)
_PATH_START = re.compile(r"(?<![A-Za-z0-9_./:~@-])(?:file://|~?/)")


def attachments(text: str, folder: Path) -> list[str]:
    """Those that exist, from `folder`. Any other `@word` is only a word, such as a decorator."""
    found = dict.fromkeys(filter(None, [*_mentioned(text, folder), *_dragged(text)]))
    return list(found)[:MAX_ATTACHMENTS]


def _mentioned(text: str, folder: Path) -> Iterator[str | None]:
    for mention in islice(_MENTION.finditer(text), _MAX_TRIED):
        yield _longest_path(text[mention.end() : mention.end() + _MAX_PATH].partition("\n")[0], folder)


def _longest_path(words: str, folder: Path) -> str | None:
    """The longest start of `words` that names an existing path, so spaces and punctuation need no rule."""
    words = words.removeprefix('"').removeprefix("'")
    for end in reversed([match.start() for match in islice(_NAME_END.finditer(words), 40)]):
        for name in _spellings(words[:end]):
            if name.strip("./~") and os.path.exists(folder / os.path.expanduser(name)):
                lines = _LINES.match(words[end:].lstrip("\"'"))
                return f"{name}:{'-'.join(filter(None, lines.groups()))}" if lines else name
    return None


def _dragged(text: str) -> Iterator[str | None]:
    for ending in islice(_IMAGE_END.finditer(text), _MAX_TRIED):
        line = text[max(ending.end() - _MAX_PATH, 0) : ending.end()].rpartition("\n")[2]
        names = (name for start in _PATH_START.finditer(line) for name in _spellings(line[start.start() :]))
        yield next((name for name in names if os.path.isfile(os.path.expanduser(name))), None)


def _spellings(written: str) -> list[str]:
    """A terminal writes a dragged path as it is, as a URL, or escaped for the shell."""
    if written.startswith("file://"):
        return [unquote(written.removeprefix("file://").removeprefix("localhost"))]
    return list(dict.fromkeys([written, re.sub(r"'\\('?)'|\\(.)", r"\1\2", written)]))
