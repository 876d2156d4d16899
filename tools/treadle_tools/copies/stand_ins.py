"""Fills a heavy tree's place in a copy with links into the real one.

An overlay covers these for commands. They serve the file tools, and commands on a tier that has no overlay. There the
copy is at another path, so whatever leads from the tree back to the source is made to lead to the copy's.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from treadle_tools.checkpoints.rebuildable import SCRATCH

_MAX_LINKS = 5000  # in one folder
_MAX_SCRIPT = 1 << 18
_ENTERED = re.compile(r"(@[^/]+|\.bin|bin|lib(/[^/]+(/site-packages)?)?)$")  # in node_modules or a virtual environment
_NAMES_PATHS = re.compile(r"bin/[^/]+|.*\.(pth|egg-link)|.*/__editable__[^/]*\.py")


def make(origin: Path, tree: Path, path: str) -> None:
    place = tree / path
    place.mkdir(parents=True, exist_ok=True)
    if place.name == "objects":
        (place / "info").mkdir()
        (place / "info/alternates").write_bytes(os.fsencode(f"{origin / path}\n"))
    else:
        _fill(origin, tree, path, "")


def _fill(origin: Path, tree: Path, top: str, inside: str) -> None:
    with suppress(FileNotFoundError, PermissionError), os.scandir(origin / top / inside) as entries:
        for _, entry in zip(range(_MAX_LINKS), entries, strict=False):
            name = inside + entry.name
            place = f"{tree}/{top}/{name}"
            if entry.is_symlink():
                os.symlink(_moved(os.fsencode(os.readlink(entry)), origin, tree), place)
            elif entry.is_dir() and _ENTERED.fullmatch(name):
                os.mkdir(place)
                _fill(origin, tree, top, f"{name}/")
            elif entry.is_file() and _NAMES_PATHS.fullmatch(name) and entry.stat().st_size < _MAX_SCRIPT:
                content = Path(entry).read_bytes()
                Path(place).write_bytes(content if b"\0" in content else _moved(content, origin, tree))
                os.chmod(place, entry.stat().st_mode & 0o777)
            elif entry.name not in SCRATCH:  # tools write there, and make them anew
                os.symlink(entry.path, place)


def _moved(text: bytes, origin: Path, tree: Path) -> bytes:
    return re.sub(re.escape(os.fsencode(origin)) + rb"(?![\w.-])", lambda _: os.fsencode(tree), text)
