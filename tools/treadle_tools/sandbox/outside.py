"""What a project depends on outside itself. Its own files say so, so none of it is opened without a grant."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from treadle_tools.disk.safe_path import read_start

_PROJECT_MARKS = (".git", "HEAD", "pyproject.toml", "setup.py", "package.json", "Cargo.toml", "go.mod", "pom.xml")
_MAX_BYTES = 1 << 16


def editable_sources(root: Path) -> Iterator[Path]:
    """The folders that the workspace's Python environments import from."""
    environments = [*root.glob("*env*"), *map(Path, filter(None, [os.environ.get("VIRTUAL_ENV")]))]
    for packages in (found for environment in environments for found in environment.glob("lib/python*/site-packages")):
        for listing in (*packages.glob("*.pth"), *packages.glob("__editable__*.py")):
            text = os.fsdecode(read_start(packages, listing.name, _MAX_BYTES) or b"")
            for line, quoted in re.findall(r"(?m)^(/.*)$|'(/[^']+)'", text):
                with suppress(OSError, ValueError):
                    yield Path(line or quoted).resolve(strict=True)


def project_around(path: Path) -> Path:
    """The project that holds this path, so that one grant is enough. The path itself, if none does."""
    home = Path.home().resolve()
    for folder in (path, *path.parents):
        if home.is_relative_to(folder):
            break
        if any(os.path.lexists(folder / mark) for mark in _PROJECT_MARKS):
            return folder
    return path
