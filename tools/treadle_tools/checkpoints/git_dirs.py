"""Finds git's folders by reading files, never by running git, which would run whatever their config names."""

import os
import re
from collections.abc import Container
from pathlib import Path

from treadle_tools.checkpoints.keys import lineage
from treadle_tools.git.config import read_settings, read_small
from treadle_tools.git.index import repository_of

GIT_DIR_PARTS = frozenset({"HEAD", "objects", "refs", "commondir", "worktrees"})
_OBJECT = re.compile(r"/objects/([0-9a-f]{2}|pack|info)(/|$)")


def is_object(key: str) -> bool:
    """Whether a path in a git folder is an object, a pack or an LFS file, or a folder of them."""
    return _OBJECT.search(key) is not None and "/refs/" not in key


def is_git_dir(path: str, adding: str = "") -> bool:
    """Whether git would take this folder for a repository, now or with one more name in it."""

    def has(name: str) -> bool:
        return name == adding or os.path.lexists(f"{path}/{name}")

    if os.path.basename(path).lower() == ".git":
        return True
    if has("objects") and has("refs"):
        return has("HEAD") or has("worktrees")  # a linked worktree brings its own HEAD
    return has("HEAD") and has("commondir")


def git_dir_around(key: str, git_dirs: Container[str]) -> str | None:
    """The outermost git folder that is or holds the key."""
    found = None
    for above in lineage(key):
        if above in git_dirs or above[-5:].lower() in (".git", "/.git"):
            found = above
    return found


def pointer_target(pointer: Path) -> Path | None:
    """Where a `.git` file says that its repository is, with no link resolved."""
    text = read_small(pointer)
    return pointer.parent / text.removeprefix("gitdir: ").rstrip("\r\n") if text.startswith("gitdir: ") else None


def git_folder_of(top: Path) -> Path:
    """The folder with the objects and refs of the working tree at `top`."""
    own = pointer_target(top / ".git") or top / ".git"
    return Path(os.path.realpath(own / read_small(own / "commondir").rstrip("\r\n")))


def outer_git_dirs(root: Path) -> list[str]:
    """The git folders outside the workspace that a commit in it writes to. A worktree's common folder comes last."""
    top = repository_of(root)
    home = Path(os.path.realpath(os.path.expanduser("~")))
    if top is None or home.is_relative_to(top):
        return []
    try:
        found = _vouched_for(top)
        owners = {root.stat().st_uid, os.geteuid()}
        if home / ".git" in found or any(folder.stat().st_uid not in owners for folder in found):
            return []
    except (OSError, ValueError):
        return []
    return [str(folder) for folder in found if not folder.is_relative_to(root) and not root.is_relative_to(folder)]


def _vouched_for(top: Path) -> list[Path]:
    """Anyone can write a pointer, so it counts only if the repository points back."""
    dot_git = top / ".git"
    if dot_git.is_symlink():
        return []
    if dot_git.is_dir():
        return [dot_git] if (dot_git / "HEAD").exists() else []
    if not (target := pointer_target(dot_git)):
        return []
    own = Path(os.path.realpath(target))
    if own.parent.name == "worktrees" and is_git_dir(str(own.parents[1])):
        back = os.path.realpath(own / read_small(own / "gitdir").rstrip("\r\n"))
        return [own, own.parents[1]] if back == str(dot_git) else []
    worktrees = [value for name, value in read_settings(own / "config") if name == "core.worktree"]
    return [own] if worktrees and os.path.realpath(own / worktrees[-1]) == str(top) else []
