"""Trust in a project's own files, by hash: any change to a file takes its trust away."""

import hashlib
import os
from pathlib import Path

from treadle.config.state_dirs import StateDirs


def is_trusted(path: Path, data: bytes) -> bool:
    return _mark(path, data).exists()


def trust(path: Path, data: bytes) -> None:
    mark = _mark(path, data)
    for folder in (mark.parent.parent, mark.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    mark.touch()


def _mark(path: Path, data: bytes) -> Path:
    return StateDirs(path.parent).trusted / hashlib.sha256(os.fsencode(path) + b"\0" + data).hexdigest()
