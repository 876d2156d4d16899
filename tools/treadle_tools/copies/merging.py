"""Brings changes into a workspace that may have moved on, and never writes over what it finds there."""

import errno
import os
import stat
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from treadle_tools.copies import versions
from treadle_tools.copies.copying import is_heavy
from treadle_tools.copies.versions import FOLDER, FileChange, Version
from treadle_tools.disk.merge import Region, regions
from treadle_tools.disk.open_files import main_file
from treadle_tools.git.ignore import Ignores
from treadle_tools.output import ToolError
from treadle_tools.tasks import finish_in_thread
from treadle_tools.text import escape_newlines, listed
from treadle_tools.workspace import Workspace


@dataclass(frozen=True)
class Step:
    """What a merge does about one path."""

    change: FileChange  # as it was made
    now: Version | None
    result: Version | None  # the same as `now` for a conflict
    regions: Sequence[Region] = ()  # of a text that both sides have
    conflict: str = ""  # why it can't be merged

    @property
    def path(self) -> str:
        return self.change.path

    @property
    def effect(self) -> FileChange:
        return FileChange(self.path, self.now, self.result)

    def taking(self, chosen: Iterable[Region]) -> "Step":
        """With only these regions brought in. A conflict among them is written with both sides, between markers."""
        assert self.now
        wanted = set(chosen)
        text = b"".join(region.merged() if region in wanted else region.ours for region in self.regions)
        return replace(
            self, result=Version(_mode(self.change, self.now) if wanted else self.now.mode, text), conflict=""
        )


@dataclass
class Merge:
    """A plan: the steps that can be taken, and those that can't. What is there already is in neither."""

    steps: list[Step] = field(default_factory=list)
    conflicts: list[Step] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)  # conflicts in files that git ignores, such as logs

    @property
    def remark(self) -> str:
        names = listed(map(escape_newlines, self.passed_over[:5]), len(self.passed_over))
        return names and f"Both sides changed these files, which git ignores. The workspace's stay: {names}."

    def add(self, step: Step) -> None:
        if step.conflict:
            self.conflicts.append(step)
        elif step.result != step.now:
            self.steps.append(step)


async def plan(workspace: Workspace, changes: Sequence[FileChange]) -> Merge:
    """A path that a file tool would need a grant to write, such as a git hook, counts as a conflict."""
    merge = Merge()
    for step in await finish_in_thread(plan_steps, workspace.root, changes):
        if step.conflict and _is_ignored(workspace.root, step):
            merge.passed_over.append(step.path)
            continue
        if step.result != step.now and (why := await workspace.checkpoints.protection(workspace.root / step.path)):
            step = replace(step, result=step.now, regions=(), conflict=f"{why}; --allow-write lets it through")
        merge.add(step)
    return merge


def plan_steps(root: Path, changes: Sequence[FileChange]) -> list[Step]:
    steps = {change.path: _step(change, versions.read_like(root, change)) for change in changes}

    def will_be(path: str) -> Version | None:
        return steps[path].result if path in steps else versions.read(root, path, -1)

    folders: set[str] = set()  # known to be fit to hold a file
    for path, step in sorted(steps.items(), reverse=True):  # a folder after what is in it
        if step.result == step.now:
            continue
        if _is_open_database(root, path):
            steps[path] = replace(step, result=step.now, regions=(), conflict="the database is open")
            continue
        parents = {str(parent) for parent in Path(path).parents[:-1]} - folders
        if step.result and any(will_be(parent) not in (FOLDER, None) for parent in parents):
            steps[path] = replace(step, result=step.now, conflict="a file or link is in the place of its folder")
        elif step.now == FOLDER and any(will_be(f"{path}/{name}") for name in os.listdir(root / path)):
            conflict = "a folder with other files is in its place" if step.result else ""
            steps[path] = replace(step, result=step.now, conflict=conflict)
        elif step.result:
            folders |= parents
    return list(steps.values())


async def apply(workspace: Workspace, steps: Sequence[Step]) -> None:
    """As part of the workspace's current turn, for undo. Raises ToolError, having changed nothing, if it can't."""
    if not steps:
        return
    root = workspace.root
    paths = {root / step.path for step in steps}
    paths |= {path.with_name(versions.SCRATCH_NAME) for path in paths}
    async with workspace.checkpoints.track(*paths):
        await finish_in_thread(write_steps, root, steps)


def write_steps(root: Path, steps: Sequence[Step]) -> None:
    """Removals go first, from the inside out. Git's refs go last, once all that they name is there."""
    removals = sorted((step for step in steps if not step.result), key=lambda step: step.path, reverse=True)
    writes = sorted((step for step in steps if step.result), key=lambda step: (_is_ref(step.path), step.path))
    done: list[Step] = []
    for step in (*removals, *writes):
        try:
            if versions.read_like(root, step.effect) != step.now:
                raise OSError(errno.EBUSY, "it changed just now")
            versions.write(root, step.path, step.result)
        except OSError as error:
            if step.now == FOLDER and not step.result:  # something has been put in it since
                continue
            left = [earlier.path for earlier in reversed(done) if not _take_back(root, earlier)]
            outcome = "Undo takes back what was written." if left else "Nothing was changed."
            raise ToolError(f"Can't write {escape_newlines(step.path)}: {error.strerror}. {outcome}") from None
        done.append(step)


def _take_back(root: Path, step: Step) -> bool:
    try:
        if (step.now and not step.now.held) or versions.read_like(root, step.effect) != step.result:
            return False
        versions.write(root, step.path, step.now)
    except OSError:
        return False
    return True


def _is_ignored(root: Path, step: Step) -> bool:
    """Half of an installation is of no use, so a conflict in a heavy tree still counts."""
    in_heavy_tree = any(is_heavy(root, str(above)) for above in Path(step.path).parents[:-1])
    return not in_heavy_tree and Ignores.above(root / step.path, root) is None


def _is_open_database(root: Path, path: str) -> bool:
    """SQLite has a journal beside a database while it is in use, and replacing either would spoil both."""
    return any(os.path.lexists(f"{root}/{main_file(path)}-{journal}") for journal in ("wal", "journal"))


def _is_ref(path: str) -> bool:
    return path.startswith(".git/") and not path.startswith(".git/objects/")


def _step(change: FileChange, now: Version | None) -> Step:
    step = _from_base(change, now)
    if change.applied and (step.conflict or now == change.applied):
        return _from_base(replace(change, before=change.applied), now)
    return step


def _from_base(change: FileChange, now: Version | None) -> Step:
    before = change.before
    after = change.after
    if now == after or before == after:
        return Step(change, now, now)
    if now and after and now.is_text and after.is_text and (before is None or before.is_text):
        parts = regions(before.data if before else b"", now.data, after.data)
        step = Step(change, now, now, parts)
        if any(part.is_conflict for part in parts):
            return replace(step, conflict="both changed the same lines" if before else "both created it")
        return step.taking(parts)
    if now == before:
        return Step(change, now, after)
    if now is None:
        return Step(change, now, now, conflict="it was deleted in the workspace")
    if before and after and before.data == after.data and stat.S_ISREG(now.mode) and stat.S_ISREG(after.mode):
        return Step(change, now, replace(now, mode=_mode(change, now)))
    return Step(change, now, now, conflict="both changed it" if after else "it was changed in the workspace")


def _mode(change: FileChange, now: Version) -> int:
    return change.after.mode if change.after and change.before and change.before.mode == now.mode else now.mode
