"""Which of a project's installed folders a trial borrows, and what in them gives the answer away. All blocking."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from glob import escape
from pathlib import Path, PurePosixPath

from treadle_tools.copies.copying import heavy_trees

_VENDORED = {"vendor": "autoload.php", "vendor/bundle": "ruby"}  # Composer's and Bundler's, each with its mark
_CACHES = (".cache", ".vite", ".vitest")  # in node_modules; they hold compiled source
_NESTINGS = ("", "*/node_modules/", "@*/*/node_modules/", ".pnpm/*/node_modules/")


def installed(project: Path) -> list[str]:
    """The folders of installed packages. Build output is left out, since it holds the fix."""
    trees = [top for top in heavy_trees(project) if _is_node(top) or (project / top / "pyvenv.cfg").exists()]
    return trees + [top for top, mark in _VENDORED.items() if (project / top / mark).exists()]


def copy_version_files(project: Path, root: Path) -> None:
    """An editable install writes these into a Python package, which then can't be imported without them."""
    for pattern in ("*/__init__.py", "src/*/__init__.py"):
        for package in (path.parent for path in root.glob(pattern) if path.resolve() == path):
            theirs, ours = project / package.relative_to(root) / "_version.py", package / "_version.py"
            if theirs.is_file() and not theirs.is_symlink() and not (ours.exists() or ours.is_symlink()):
                shutil.copyfile(theirs, ours)


def answers(project: Path, root: Path, trees: Sequence[str], changed: Sequence[str]) -> list[Path]:
    """Tools' caches, and installed releases of the packages whose files the fix `changed`.

    They are looked for in the project's `trees`, and in each environment whose programs are on PATH.
    """
    node = [escape(name) for name in set(_node_packages(project, changed))]
    python = [escape(name) for name in set(_python_packages(root, changed))]
    in_node_modules = [*_CACHES, *(nesting + name for name in node for nesting in _NESTINGS)]
    in_prefix = [f"lib/python*/*-packages/{name}" for name in python] + [f"lib/node_modules/{name}" for name in node]
    prefixes = {Path(folder).resolve().parent for folder in os.get_exec_path() if os.path.isabs(folder)}
    places = {prefix: in_prefix for prefix in prefixes if not prefix.is_relative_to(project)}
    places |= {project / top: in_node_modules if _is_node(top) else in_prefix for top in trees}
    found = (path for place, patterns in places.items() for pattern in patterns for path in place.glob(pattern))
    return sorted(path for path in found if path.resolve() == path)  # a link leads to the trial's own source


def _python_packages(root: Path, changed: Sequence[str]) -> Iterator[str]:
    """Each file's outermost package, or else the module itself, under each path that it could be installed at."""
    for path in map(PurePosixPath, changed):
        marks = (folder / "__init__.py" for folder in reversed(path.parents[:-1]))
        top = next((mark.parent for mark in marks if (root / mark).exists() or str(mark) in changed), path)
        if top != path or path.suffix == ".py":
            yield from ("/".join(top.parts[start:]) for start in range(len(top.parts)))


def _node_packages(project: Path, changed: Sequence[str]) -> Iterator[str]:
    for folder in {folder for name in changed for folder in PurePosixPath(name).parents}:
        with suppress(OSError, ValueError, LookupError, TypeError):
            name = json.loads((project / folder / "package.json").read_bytes())["name"]
            if isinstance(name, str) and name[0] not in "./":
                yield name


def _is_node(top: str) -> bool:
    return top.rpartition("/")[2] == "node_modules"
