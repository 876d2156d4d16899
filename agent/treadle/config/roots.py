"""Finds the workspace: the folder that was named, or else the repository that Treadle was started in."""

import os
from pathlib import Path

from treadle.config.state_dirs import StateDirs
from treadle.config.state_folders import follow_rename
from treadle.errors import UsageError


def workspace_root(workspace: Path) -> Path:
    """Exactly this folder. If it has been renamed, what is stored for it follows."""
    if not (root := Path(os.path.expanduser(workspace)).resolve()).is_dir():
        raise UsageError(f"the workspace {workspace} is not a folder")
    follow_rename(StateDirs(root))
    return root


def find_workspace(named: Path | None, start: Path = Path()) -> tuple[Path, Path]:
    """The workspace, and the subfolder of it that commands and relative paths start from."""
    here = workspace_root(named or start)
    for folder in () if named else _upwards(here):
        dot_git = folder / ".git"
        if dot_git.is_file() or os.path.exists(dot_git / "HEAD"):
            # As git does, ignore a repository that another user owns: its files could give the agent orders.
            if {folder.stat().st_uid, dot_git.lstat().st_uid} <= {here.stat().st_uid, os.geteuid()}:
                return workspace_root(folder), here.relative_to(folder)
            break
    return here, Path()


def find_state(named: Path | None, start: Path = Path()) -> StateDirs:
    """What is stored for that workspace."""
    root, subfolder = find_workspace(named, start)
    return StateDirs(root, subfolder=subfolder)


def find_history(named: Path | None, *, undone: bool = False, idle: bool = False) -> tuple[Path, Path]:
    """Like `find_workspace`, for a command that reads checkpoints. `undone` and `idle` are as for `last_worked`.

    A folder can be in several workspaces, as after `-C .`, and the one last worked in is meant.
    """
    from treadle_tools.checkpoints.peek import last_worked

    root, subfolder = find_workspace(named)
    here = root / subfolder
    in_repository = os.path.lexists(root / ".git")
    found: dict[Path, int] = {}
    for folder in () if named else _upwards(here):
        follow_rename(dirs := StateDirs(folder))
        if dirs.checkpoints.is_dir():
            found[folder] = last_worked(dirs.checkpoints, undone=undone, idle=idle)
        if folder == root if in_repository else found:
            break
    root = max(found, key=found.__getitem__, default=root)
    return root, here.relative_to(root)


def _upwards(here: Path) -> list[Path]:
    """The folder, and those above it short of the home folder."""
    home = Path.home().resolve()
    return [here, *(folder for folder in here.parents if not home.is_relative_to(folder))]
