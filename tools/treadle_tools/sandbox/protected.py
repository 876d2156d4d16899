"""What the sandbox must enforce inside and around the workspace."""

from pathlib import Path

from treadle_tools.frozen import frozen


@frozen
class ProtectedPaths:
    """The rules for the next command: absolute, resolved paths, less what grants cover."""

    # Git's hooks and config, .treadle/ (the only one that may be missing), and what undo can't save.
    read_only: tuple[Path, ...] = ()
    # Secret files.
    hidden: tuple[Path, ...] = ()
    # These must be writable for commits to work. A linked worktree's or a subfolder's lie outside the workspace.
    git_dirs: tuple[Path, ...] = ()
    # Other folders to work in.
    added: tuple[Path, ...] = ()
    # Those of `read_only` that the user's own rules name.
    denied: tuple[Path, ...] = ()
