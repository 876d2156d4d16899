"""What undo and the git guard have overwritten. It is kept for 30 days, whatever happens to the turns."""

import os
import shutil
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from treadle_tools.checkpoints.changes import Change
from treadle_tools.checkpoints.keys import contents, within
from treadle_tools.checkpoints.restore import copy_out, is_set_aside
from treadle_tools.checkpoints.state import State, is_dir, is_file, pack, unpack
from treadle_tools.checkpoints.store import Store


class Recovery(NamedTuple):
    """The files that one undo, redo or revert replaced or removed."""

    id: int
    at: int  # nanoseconds since the epoch
    title: str
    paths: list[str]


def keep_overwritten(store: Store, title: str, steps: Iterable[Change]) -> int | None:
    """Call this before the steps are written. Returns the recovery's id, if they overwrite anything."""
    lost = (step for step in steps if (step.before and not is_dir(step.before)) or is_set_aside(step))
    rows = [(os.fsencode(step.path), pack(step.before)) for step in lost]
    if not rows:
        return None
    values = (time.time_ns(), title.encode(errors="replace").decode())
    recovery = store.db.execute("INSERT INTO recoveries VALUES (NULL, ?, ?)", values).lastrowid
    store.db.executemany("INSERT INTO overwritten VALUES (?, ?, ?)", ((recovery, *row) for row in rows))
    return recovery


def keep_tree(store: Store, key: str, state: State, files: Path) -> int | None:
    """Take in the `files` that an installed tree held before a reinstall. Returns the recovery's id."""
    if not files.is_dir():
        return None
    _limit_trees(store)
    recovery = keep_overwritten(store, f"Reinstall of {key}", [Change(key, None, state, None)])
    (target := trees_folder(store, recovery) / key.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(target, ignore_errors=True)  # from a pass that was rolled back
    files.rename(target)
    return recovery


def keep_withheld(store: Store, entry: int, states: dict[str, State]) -> Path | None:
    """Put the versions that an undo couldn't restore in a folder for the user, and return it."""
    files = {key: state for key, state in states.items() if is_file(state) and store.has(state)}
    folder = store.folder / "kept" / str(entry)
    with suppress(OSError):
        if files and len(copy_out(store, folder, files)) < len(files):
            return folder
    return None


def _limit_trees(store: Store) -> None:
    """Drop the oldest while they take over a quarter of the disk's room."""
    trees = sorted((store.folder / "kept").glob("trees-*"), key=os.path.getmtime)
    sizes = [sum(status.st_blocks * 512 for _, status in contents(tree) if status.st_nlink == 1) for tree in trees]
    limit = (shutil.disk_usage(store.folder).free + sum(sizes)) // 4
    for position, tree in enumerate(trees):
        if sum(sizes[position:]) > limit:
            shutil.rmtree(tree, ignore_errors=True)


def recoveries(store: Store) -> list[Recovery]:
    """Newest first."""
    rows = store.db.execute("SELECT id, at, title FROM recoveries ORDER BY id DESC")
    found = {id: Recovery(id, at, title, []) for id, at, title in rows}
    for recovery, path in store.db.execute("SELECT recovery, path FROM overwritten ORDER BY path"):
        found[recovery].paths.append(os.fsdecode(path))
    return list(found.values())


def trees_folder(store: Store, recovery: int | None) -> Path:
    """Where a recovery has the installed trees that it removed, since the database holds none of their files."""
    return store.folder / "kept" / f"trees-{recovery}"


def write_out(store: Store, recovery: int, only: Collection[str] | None, destination: Path) -> list[str]:
    """Write what a recovery holds, or `only` those paths, into a folder. Returns the paths written."""
    rows = store.db.execute("SELECT path, state FROM overwritten WHERE recovery = ?", (recovery,))
    states = {os.fsdecode(path): state for path, packed in rows if (state := unpack(packed))}
    chosen = {key for key in states if not only or within(key, only)}
    files = {key: states[key] for key in chosen if not is_dir(states[key])}
    for key, error in copy_out(store, destination, files).items() if files else ():
        raise OSError(error.errno, error.strerror, key)
    written = [*files]
    trees = {key for key, state in states.items() if is_dir(state)}
    for key in (chosen & trees) | {key for key in only or () if within(key, trees - chosen)}:
        source = trees_folder(store, recovery) / key.lstrip("/")
        if os.path.lexists(source):
            (target := destination / key.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir() and not source.is_symlink():
                shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
            else:
                shutil.copy2(source, target, follow_symlinks=False)
            written.append(key)
    return sorted(written)
