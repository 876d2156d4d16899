"""Trust in files that Treadle didn't get from the user itself, by hash: any change to a file takes its trust away."""

import hashlib
import os
from pathlib import Path

from treadle.config.state_dirs import StateDirs
from treadle.setup.places import Places


def is_trusted(path: Path, data: bytes) -> bool:
    return _mark(path, data).exists()


def trust(path: Path, data: bytes) -> None:
    _make(_mark(path, data))


def is_declined(path: Path, data: bytes) -> bool:
    return _mark(path, data).with_suffix(".no").exists()


def decline(path: Path, data: bytes) -> None:
    """Don't ask about it again, for as long as it stays the same."""
    _make(_mark(path, data).with_suffix(".no"))


def may_read_outside(places: Places, path: Path) -> bool:
    """Whether the user has let this project's instructions or skills bring in that file, whatever it comes to hold."""
    return bool(places.home) and is_trusted(path, _from_project(places))


def allow_reading_outside(places: Places, path: Path) -> None:
    trust(path, _from_project(places))


def _from_project(places: Places) -> bytes:
    return b"\0read from " + os.fsencode(places.root)


def _make(mark: Path) -> None:
    for folder in (mark.parent.parent, mark.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    mark.touch()


def _mark(path: Path, data: bytes) -> Path:
    return StateDirs(path.parent).trusted / hashlib.sha256(os.fsencode(path) + b"\0" + data).hexdigest()
