"""Git in a private copy: gives it a repository of its own, and carries its commits back. Everything here blocks."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from treadle_tools.copies import versions
from treadle_tools.copies.merging import Step
from treadle_tools.copies.versions import FOLDER, FileChange
from treadle_tools.disk.safe_path import read_start
from treadle_tools.git import index

_CARRIED = re.compile(r"\.git/(HEAD|index|packed-refs|(refs|logs)/.+|objects/([0-9a-f]{2}|pack)/.+|lfs/objects/.+)")
_INDEX = ".git/index"


def is_gits_own(path: str) -> bool:
    return ".git" in path.split("/")


def detach(source: Path, tree: Path, pointers: Sequence[str]) -> list[Path]:
    """Keep each `.git` file from leading git back to the user's repository. Returns the object stores it now reads."""
    shared = []
    for pointer in pointers:
        named = os.fsdecode(read_start(tree, pointer, 4096) or b"").removeprefix("gitdir:").strip()
        git_dir = Path(os.path.realpath((source / pointer).parent / named))
        (tree / pointer).unlink()
        if git_dir.is_relative_to(source):
            relative = os.path.relpath(git_dir, (source / pointer).parent)
            (tree / pointer).write_bytes(os.fsencode(f"gitdir: {relative}\n"))
        elif pointer == ".git" and (git_dir / "HEAD").is_file():
            shared.append(_stand_alone(git_dir, tree / pointer))
    return shared


def _stand_alone(git_dir: Path, own: Path) -> Path:
    """A linked worktree's or a submodule's repository, as one folder."""
    common = (git_dir / os.fsdecode(read_start(git_dir, "commondir", 4096) or b".").strip()).resolve()
    left_out = ("objects", "lfs", "modules", "worktrees", "commondir", "gitdir", "locked", "config.worktree")
    of_the_main_tree = ("index", "MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply", "sequencer")
    _copy_all_but(common, own, (*left_out, *of_the_main_tree))
    _copy_all_but(git_dir, own, left_out)
    (own / "objects/info").mkdir(parents=True)
    (own / "objects/info/alternates").write_bytes(os.fsencode(f"{common / 'objects'}\n"))
    config = read_start(own, "config", 1 << 20) or b""
    (own / "config").write_bytes(re.sub(rb"(?im)^\s*(worktree|bare)\s*=.*\n", b"", config))
    return common / "objects"


def _copy_all_but(folder: Path, to: Path, names: Sequence[str]) -> None:
    def ignore(at: str, _: list[str]) -> Sequence[str]:
        return names if Path(at) == folder else ()

    shutil.copytree(folder, to, symlinks=True, ignore=ignore, dirs_exist_ok=True)


def has_commits(changes: Sequence[FileChange]) -> bool:
    """Whether any ref has moved, in the copy's repository or one inside it."""
    return any(re.search(r"\.git/(.+/)?(HEAD|refs/.+)$", change.path) and change.after != FOLDER for change in changes)


def plan(root: Path, changes: Sequence[FileChange]) -> list[Step] | None:
    """The steps that bring the copy's commits, branches and staging across. None if the user's have moved as well.

    Git's config and hooks never come across.
    """
    if versions.read(root, ".git", -1) != FOLDER:
        return None
    steps = []
    for change in changes:
        if not _CARRIED.fullmatch(change.path) or FOLDER in (change.before, change.after):
            continue
        if "/objects/" in change.path:
            if change.after and not os.path.lexists(root / change.path):
                steps.append(Step(change, None, change.after))
            continue
        now = versions.read_like(root, change)
        if change.path == _INDEX:
            before, after, theirs = (version.data if version else b"" for version in (change.before, change.after, now))
            if before == after or index.same_staging(before, after) or index.same_staging(after, theirs):
                continue
            if not (before == theirs or index.same_staging(before, theirs)) or index.gitlinks(after) != index.gitlinks(
                theirs
            ):
                return None
        elif now not in (change.before, change.after, change.applied or change.before):
            return None
        if now != change.after:
            steps.append(Step(change, now, change.after))
    return steps
