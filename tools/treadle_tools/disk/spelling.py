"""The spellings that a Mac's disk takes for one name. They differ in case, or in how an accent is encoded."""

import os
from contextlib import suppress
from pathlib import Path
from unicodedata import normalize


def folded(name: str) -> str:
    """What all of a name's spellings have in common."""
    return normalize("NFD", name).casefold()


def other_spellings(name: str) -> set[str]:
    """Enough of them to tell whether a disk ignores the difference."""
    return {name.swapcase(), normalize("NFC", name), normalize("NFD", name)} - {name}


def as_listed(path: Path, top: Path) -> Path:
    """With each name below `top` as its folder lists it. On a disk that ignores case, `.GIT` must count as `.git`."""
    found = top
    for name in path.relative_to(top).parts:
        may_differ = not name.isascii() or os.path.lexists(found / name.swapcase())  # as a rule, no listing is needed
        if may_differ and os.path.lexists(found / name):
            with suppress(OSError):
                if name not in (listed := os.listdir(found)):
                    name = next((other for other in listed if folded(other) == folded(name)), name)
        found /= name
    return found
