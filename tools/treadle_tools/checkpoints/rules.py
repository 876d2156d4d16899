"""Turns what the tree and the snapshot know into the sandbox's rules."""

import os
from collections.abc import Iterable
from pathlib import Path

from treadle_tools.checkpoints.keys import lineage, parents_first, split, within
from treadle_tools.checkpoints.layout import SETTINGS, Layout
from treadle_tools.grants import Grant, Grants
from treadle_tools.sandbox.protected import ProtectedPaths

MAX_UNSAVED_PATHS = 100  # each is a mount, or a question


def protected_paths_for(
    layout: Layout, unsaved: Iterable[Path], made: frozenset[str], grants: Grants
) -> ProtectedPaths:
    """A repository in `made` stays free to be set up, moved or deleted. The git guard still checks it."""
    root = layout.root
    keys = (
        {key for key in layout.controls if not within(key, made)} | layout.sealed.keys() | (layout.pointers & {".git"})
    )
    paths = {Path(os.path.realpath(root / key)) for key in keys if key == SETTINGS or os.path.exists(root / key)}
    git_dirs = [root / key for key in layout.git_dirs if not within(key, made)]
    inside = {path for path in paths if any(path.is_relative_to(top) for top in (root, *git_dirs))}
    return ProtectedPaths(
        read_only=tuple(sorted({*_ungranted(inside, grants), *unsaved})),
        hidden=tuple(sorted(root / key for key in layout.secrets if not grants.cover(Grant("read", str(root / key))))),
        git_dirs=tuple(sorted(git_dirs)),
    )


def unsaved_paths(root: Path, keys: Iterable[str], grants: Grants) -> list[Path]:
    """Where there are too many, the folders that hold the most stand in for them."""
    remaining = {key for key in keys if not grants.cover(Grant("write", str(root / key)))}
    while len(remaining) > MAX_UNSAVED_PATHS:
        held: dict[str, int] = {}
        for key in remaining:
            for folder in lineage(split(key)[0]):
                held[folder] = held.get(folder, 0) + 1
        # The innermost folder that holds a good share, so that as little as possible is caught along with them.
        share = max(2, len(remaining) // 10)
        chosen = max((folder for folder in held if held[folder] >= share), key=parents_first)
        remaining = {key for key in remaining if not within(key, (chosen,))} | {chosen}
    return sorted(root / key for key in remaining if os.path.lexists(root / key))


def _ungranted(paths: Iterable[Path], grants: Grants) -> list[Path]:
    return [path for path in paths if not grants.cover(Grant("write", str(path)))]
