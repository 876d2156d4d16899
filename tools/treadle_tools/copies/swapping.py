"""Puts other versions of some files in place for a while, so that not even a kill loses those that were there.

Both versions of each are first saved in a folder of `swaps/` in the checkpoint store, which is locked while in use.
"""

import asyncio
import fcntl
import json
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from treadle_tools.checkpoints.turn_ref import TurnRef
from treadle_tools.copies import SWAPS, merging, versions
from treadle_tools.copies.versions import FileChange, Version
from treadle_tools.disk.safe_path import open_parent
from treadle_tools.output import ToolError
from treadle_tools.tasks import finish, finish_in_thread
from treadle_tools.text import escape_newlines, listed
from treadle_tools.workspace import Workspace

FORMAT = 1
_RECORD = "swap.json"  # written last, and only then does the swap begin
_ASIDE = "aside"
_TEMPORARY = "temporary"


@dataclass(frozen=True)
class _Swap:
    """A swap that has not been reversed yet."""

    folder: Path
    turn: TurnRef
    paths: Sequence[str]

    def way_back(self) -> list[FileChange]:
        return [
            FileChange(path, versions.read(self.folder / _TEMPORARY, path), versions.read(self.folder / _ASIDE, path))
            for path in self.paths
        ]


@asynccontextmanager
async def swapped(workspace: Workspace, temporary: dict[str, Version | None]) -> AsyncIterator[None]:
    """What the user saves meanwhile is merged. Raises ToolError if that keeps a file from going back."""
    (swaps := workspace.options.store / SWAPS).mkdir(0o700, parents=True, exist_ok=True)
    swap = _Swap(Path(tempfile.mkdtemp(dir=swaps)), workspace.checkpoints.turn, list(temporary))
    with locked(swap.folder):
        changes = await finish_in_thread(_save, swap, workspace.root, temporary)
        try:
            if conflicts := await _merge(workspace, changes):
                raise ToolError(f"Can't put the earlier {escape_newlines(conflicts[0])} in its place for the check.")
            yield
        finally:
            await finish(_reverse(workspace, swap))


async def recover(workspace: Workspace) -> None:
    """Reverse the swaps of a Treadle that was killed, each as a part of its own turn. Call it between turns."""
    checkpoints = workspace.checkpoints
    for swap in _unreversed(workspace.options.store):
        with suppress(BlockingIOError, FileNotFoundError), locked(swap.folder):
            if (swap.folder / _RECORD).exists():  # or its owner has just finished
                current, checkpoints.turn = checkpoints.turn, swap.turn
                try:
                    await finish(_reverse(workspace, swap))
                finally:
                    checkpoints.turn = current


def set_aside(store: Path) -> dict[str, Version | None]:
    """What belongs at each path that is swapped now. Blocks."""
    return {change.path: change.after for swap in _unreversed(store) for change in swap.way_back()}


def _unreversed(store: Path) -> Iterator[_Swap]:
    for record in store.glob(f"{SWAPS}/*/{_RECORD}"):
        with suppress(FileNotFoundError):
            fields = json.loads(record.read_bytes())
            if fields["version"] == FORMAT:
                yield _Swap(record.parent, TurnRef(**fields["turn"]), fields["paths"])


def _save(swap: _Swap, root: Path, temporary: dict[str, Version | None]) -> list[FileChange]:
    changes = [FileChange(path, versions.read(root, path), version) for path, version in sorted(temporary.items())]
    for side in (_ASIDE, _TEMPORARY):
        (swap.folder / side).mkdir()
    for change in changes:
        for side, version in ((_ASIDE, change.before), (_TEMPORARY, change.after)):
            if version:
                versions.write(swap.folder / side, change.path, version)
    partial = swap.folder / f"{_RECORD}.new"
    partial.write_text(json.dumps({"version": FORMAT, "turn": asdict(swap.turn), "paths": swap.paths}))
    partial.rename(swap.folder / _RECORD)
    return changes


async def _reverse(workspace: Workspace, swap: _Swap) -> None:
    conflicts = await _merge(workspace, await asyncio.to_thread(swap.way_back))
    (swap.folder / _RECORD).unlink()
    if conflicts:
        names = listed(map(escape_newlines, conflicts[:5]), len(conflicts))
        raise ToolError(
            f"You changed {names} while the agent's version was set aside for the check. "
            f"Yours stays, and the agent's is in {swap.folder / _ASIDE}"
        )
    await asyncio.to_thread(shutil.rmtree, swap.folder)


async def _merge(workspace: Workspace, changes: Sequence[FileChange]) -> list[str]:
    """Returns the paths with a conflict, which stay as they are."""
    steps = await finish_in_thread(merging.plan_steps, workspace.root, changes)
    await merging.apply(workspace, [step for step in steps if step.result != step.now])
    await finish_in_thread(_drop_bytecode, workspace.root, changes)
    return [step.path for step in steps if step.conflict]


def _drop_bytecode(root: Path, changes: Sequence[FileChange]) -> None:
    """Python takes a file of the same size, written in the same second, for the one that it has compiled."""
    sources = (Path(change.path) for change in changes if change.path.endswith(".py"))
    for folder in {str(source.with_name("__pycache__")) for source in sources}:
        with suppress(OSError), open_parent(root, folder) as (parent, name):
            shutil.rmtree(name, dir_fd=parent)


@contextmanager
def locked(folder: Path, *, wait: bool = False) -> Iterator[None]:
    """Raises BlockingIOError if another holds the folder, unless it is to `wait`."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)
