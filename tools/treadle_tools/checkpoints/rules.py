"""Turns what the tree and the snapshot know into the sandbox's rules."""

import os
from collections.abc import Iterable
from pathlib import Path

from treadle_tools.checkpoints.keys import key_of, lineage, parents_first, split, within
from treadle_tools.checkpoints.layout import SETTINGS, Layout
from treadle_tools.grants import Grant, Grants
from treadle_tools.sandbox.protected import ProtectedPaths

MAX_UNSAVED_PATHS = 100  # each is a mount, or a rule


def protected_paths_for(
    layout: Layout, unsaved: Iterable[str], made: frozenset[str], grants: Grants, *, logged: bool
) -> ProtectedPaths:
    """A repository in `made` stays free to be set up, moved or deleted. The git guard still checks it.

    Where commands are `logged`, the write monitor stands in for the mounts that would stop a checkout halfway.
    """
    root = layout.root
    keys = {key for key in layout.controls if not within(key, made)}
    keys |= {key for key in layout.sealed if not (logged and layout.is_tracked_hook(key))}
    keys |= layout.pointers & {key_of(root, top / ".git") for top in layout.tops}
    keys = {key for key in keys if not layout.is_lifted(key, grants.values("write"))}
    paths = {Path(os.path.realpath(root / key)) for key in keys if key == SETTINGS or os.path.exists(root / key)}
    git_dirs = [root / key for key in layout.git_dirs if not within(key, made)]
    inside = {path for path in paths if any(path.is_relative_to(top) for top in (*layout.tops, *git_dirs))}
    # A repository that undo covers because of a grant is writable only through that grant.
    own = (root, *layout.added, *layout.outer)
    git_dirs = [
        path for path in git_dirs if any(map(path.is_relative_to, own)) or grants.cover(Grant("write", str(path)))
    ]
    return ProtectedPaths(
        read_only=tuple(sorted({*inside, *(() if logged else _unsaved_paths(root, unsaved, grants))})),
        hidden=tuple(sorted(root / key for key in layout.secrets if not grants.cover(Grant("read", str(root / key))))),
        git_dirs=tuple(sorted(git_dirs)),
        added=layout.added,
    )


def _unsaved_paths(root: Path, keys: Iterable[str], grants: Grants) -> list[Path]:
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
