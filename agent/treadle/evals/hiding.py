"""Keeps graders, solutions and other trials out of an agent's sight."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from glob import escape, iglob
from itertools import chain, islice
from pathlib import Path

from treadle.evals.git import GitError, git, names_in
from treadle.evals.task import WORKSPACE, Task, is_task
from treadle_tools.checkpoints.git_dirs import git_folder_of, outer_git_dirs
from treadle_tools.git.config import read_small
from treadle_tools.git.index import repository_of
from treadle_tools.sandbox.policy import TMP

# Every sandbox hides the machine's /tmp, wherever $TMPDIR points, so copies of graders are safe there from any agent.
VAULT = TMP
_MAX_NEARBY = 10_000  # folders
_SAMPLE = 30  # of a project's files are looked for in each
_ALIKE = 0.8  # the share of those that makes it a copy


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


def copies_nearby(repository: Path, commit: str) -> list[Path]:
    """Clones and copies of a project, up to two levels below each of the two folders above it. Blocking.

    A clone has the project's first commit, or this one. A copy, or a shallow clone, has most of this commit's files.
    """
    commits = f"{commit}\n".encode() + git(repository, "rev-list", "--max-parents=0", commit)
    names = names_in(git(repository, "ls-tree", "-r", "-z", "--name-only", commit))
    sample = names[:: len(names) // _SAMPLE + 1]

    def is_clone(folder: Path) -> bool:
        objects = git_folder_of(folder) / "objects" if os.path.lexists(folder / ".git") else folder / "objects"
        if not os.path.isdir(objects / "pack"):
            return False
        with suppress(GitError):  # git reads only the folder's objects, and none of its config
            env = {"GIT_OBJECT_DIRECTORY": str(objects)}
            return b" commit " in git(repository, "cat-file", "--batch-check", input=commits, env=env)
        return False

    def is_copy(folder: Path) -> bool:
        return sum(os.path.lexists(f"{folder}/{name}") for name in sample) >= _ALIKE * len(sample)

    patterns = (f"{escape(str(above))}/{below}" for above in repository.parents[:2] for below in ("*/", "*/*/"))
    nearby = islice(chain.from_iterable(iglob(pattern, include_hidden=True) for pattern in patterns), _MAX_NEARBY)
    folders = {Path(os.path.realpath(folder)) for folder in nearby} - {*repository.parents}
    trials = Path(tempfile.gettempdir()).resolve()  # hidden already, but for this trial's own workspace
    others = (folder for folder in folders if not (folder.is_relative_to(repository) or folder.is_relative_to(trials)))
    return sorted(folder for folder in others if is_copy(folder) or is_clone(folder))


def shared_tmp() -> list[Path]:
    """$TMPDIR, unless every sandbox hides it anyway. Other trials keep their workspaces there."""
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
