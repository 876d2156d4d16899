"""What a step or a turn did to the workspace, in the words that the trace, the result and the model get."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from treadle_tools.checkpoints.changes import Change
from treadle_tools.checkpoints.keys import join, split, within
from treadle_tools.checkpoints.rebuildable import CACHES, is_installed
from treadle_tools.checkpoints.state import REPLACED, is_dir, is_rebuildable, is_unsaved
from treadle_tools.checkpoints.store import Store
from treadle_tools.git import index
from treadle_tools.text import counted, escape_newlines, listed


@dataclass
class Effect:
    """Files, links and empty folders, with everything in a git folder collapsed to that folder.

    Paths are from the workspace's root.
    """

    changed: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    git_dirs: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        return sorted({*self.changed, *self.deleted, *self.git_dirs})

    def summary(self) -> str:
        changed = [counted(len(self.changed), "file")] if self.changed else []
        if self.git_dirs:
            changed.append(
                escape_newlines(self.git_dirs[0]) if len(self.git_dirs) == 1 else f"{len(self.git_dirs)} git folders"
            )
        parts = [f"changed {' and '.join(changed)}"] if changed else []
        if self.deleted:
            parts.append(f"deleted {len(self.deleted) if self.changed else counted(len(self.deleted), 'file')}")
        return ", ".join(parts)

    def add_written(self, root: Path, existed: Mapping[str, bool]) -> None:
        """Take in the paths that a command wrote, ahead of the checkpoint that compares their content."""
        names: dict[str, list[str]] = {}
        for folder, name in map(split, existed):
            names.setdefault(folder, []).append(name)
        for folder, written in names.items():
            try:
                present = set(os.listdir(root / folder))
            except OSError:
                present = set()
            prefix = join(os.path.relpath(root / folder, root), "")
            for name in written:
                key = join(folder, name)
                if key not in names and name not in CACHES and (name in present or existed[key]):
                    (self.changed if name in present else self.deleted).append(prefix + name)

    def add(self, store: Store, root: Path, changes: Sequence[Change]) -> None:
        """Take in net changes."""
        git_dirs = {change.git_dir for change in changes if change.git_dir}
        self.git_dirs += sorted(os.path.relpath(root / folder, root) for folder in git_dirs)
        trees = {change.path: change for change in changes if is_rebuildable(change.before or change.after)}
        plain = [change for change in changes if not change.git_dir and not within(change.path, trees)]
        plain += [change for change in trees.values() if is_installed(change.path) and is_whole_tree(change)]
        for change in leaves(plain):
            path = os.path.relpath(change.path, root) if change.path.startswith("/") else change.path
            (self.changed if change.after else self.deleted).append(path)
        if lost := [change.path for change in changes if is_lost(store, change)]:
            self.notes.append(f"Undo can't bring back what was in {some(lost)}: it was too large, or can be rebuilt.")


def is_whole_tree(change: Change) -> bool:
    """Whether a rebuildable tree came, went or was replaced. One that turned into an ordinary folder didn't."""
    return is_rebuildable(change.after or change.before)


def leaves(changes: Sequence[Change]) -> list[Change]:
    """Without the folders that only came or went along with what is in them."""
    parents = {split(change.path)[0] for change in changes}
    return [
        change
        for change in changes
        if change.path not in parents or (change.before and change.after) or not is_dir(change.before or change.after)
    ]


def significant(store: Store, changes: Iterable[Change]) -> list[Change]:
    """Without what merely looking leaves behind: Python's caches, and an index that `git status` refreshed."""
    kept = [change for change in changes if not is_cache(change)]
    busy = {change.git_dir for change in kept if split(change.path)[1] != "index"}
    return [change for change in kept if change.git_dir in busy or not is_refresh(store, change)]


def is_cache(change: Change) -> bool:
    return split(change.path)[1] in CACHES and all(not s or is_rebuildable(s) for s in (change.before, change.after))


def is_refresh(store: Store, change: Change) -> bool:
    if not change.git_dir or split(change.path)[1] != "index":
        return False
    before, after = (store.content(state, index.MAX_INDEX_BYTES) for state in (change.before, change.after))
    return before is not None and after is not None and index.same_staging(before, after)


def is_lost(store: Store, change: Change) -> bool:
    """Whether the content of its `before` is gone for good."""
    before = change.before
    after = change.after
    if before is None or not (is_unsaved(before) or is_rebuildable(before)):
        return False
    if is_dir(before):
        return not is_dir(after) or before.ref == REPLACED
    return (after is None or after.ref != before.ref) and not store.has(before)


def some(paths: Sequence[str], limit: int = 10) -> str:
    return listed(map(escape_newlines, paths[:limit]), len(paths))
