"""Keeps graders, solutions and other trials out of an agent's sight."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

from treadle.evals.task import WORKSPACE, Task, is_task
from treadle_tools.checkpoints.git_dirs import outer_git_dirs
from treadle_tools.git.config import read_small
from treadle_tools.git.index import repository_of
from treadle_tools.sandbox.policy import TMP

# Every sandbox hides the machine's /tmp, wherever $TMPDIR points, so copies of graders are safe there from any agent.
VAULT = TMP


def paths_to_hide(tasks: Iterable[Task]) -> tuple[Path, ...]:
    """The tasks' folders, what they link to, and the repositories whose history holds them."""
    folders = {task.folder for task in tasks}
    parents = {folder.parent for folder in folders}
    # Each hidden path costs every command a mount, so a folder of nothing but tasks is hidden whole.
    suites = set(filter(_holds_only_tasks, parents))
    hidden = suites | {folder for folder in folders if folder.parent not in suites}
    for folder in folders:
        parts = (*folder.glob("*"), *folder.glob("tests/*"), *folder.glob("solution/*"))
        targets = (part.resolve() for part in parts if part.is_symlink() and part != folder / WORKSPACE)
        hidden.update(target for target in targets if not target.is_relative_to(folder))
    for parent in parents:
        if top := repository_of(parent):
            hidden.update([top / ".git", *map(Path, outer_git_dirs(parent))])
    return tuple(sorted(hidden))


def other_checkouts(repository: Path) -> list[Path]:
    """A repository's git folder, if it lies elsewhere, and its other working trees."""
    outer = [*map(Path, outer_git_dirs(repository))]
    common = outer[-1] if outer else repository / ".git"
    pointers = [Path(read_small(file).rstrip("\r\n")) for file in common.glob("worktrees/*/gitdir")]
    trees = [path.parent for path in (common, *pointers) if path.name == ".git" and path.is_absolute()]
    return [path for path in (*outer, *trees) if path != repository]


def others_files() -> list[Path]:
    """Other trials keep their workspaces and their private /tmp under $TMPDIR, which may be in plain sight."""
    folder = Path(tempfile.gettempdir()).resolve()
    return [] if folder.is_relative_to(TMP) else [folder]


@asynccontextmanager
async def temporary(parent: Path | None = None) -> AsyncIterator[Path]:
    folder = tempfile.TemporaryDirectory(prefix="treadle-", dir=parent, ignore_cleanup_errors=True)
    try:
        yield Path(folder.name).resolve()
    finally:
        # The next trial need not wait for this, and `asyncio.run` does.
        asyncio.get_running_loop().run_in_executor(None, folder.cleanup)


def _holds_only_tasks(folder: Path) -> bool:
    try:
        return all(is_task(child) for child in folder.iterdir() if child.is_dir())
    except OSError:
        return False
