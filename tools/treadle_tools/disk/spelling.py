"""Finds how a path is really spelt, on a disk that ignores case and the form of Unicode, as a Mac's does."""

import os
import unicodedata
from contextlib import suppress
from pathlib import Path


def as_listed(path: Path, top: Path) -> Path:
    """The path with each name below `top` as its folder lists it, so that `.GIT/config` can't pass for another file."""
    found = top
    for name in path.relative_to(top).parts:
        may_differ = not name.isascii() or os.path.lexists(found / name.swapcase())  # as a rule, no listing is needed
        if may_differ and os.path.lexists(found / name):
            with suppress(OSError):
                if name not in (listed := os.listdir(found)):
                    name = next((other for other in listed if _folded(other) == _folded(name)), name)
        found /= name
    return found


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()
