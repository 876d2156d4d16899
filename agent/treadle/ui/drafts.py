"""Lists, shows, applies and drops drafts, for the shell's commands and the REPL's alike."""

import asyncio
import os
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from treadle.config.state_dirs import StateDirs
from treadle.errors import UsageError
from treadle.features.verify.check import check_merged, run_check
from treadle.result import EXIT_CODES, Check
from treadle.session import drafts
from treadle.session.drafts import Draft
from treadle.ui.dialog import Dialog
from treadle.ui.text.escaping import escape_controls, one_line, strip_controls
from treadle.ui.text.numbers import date
from treadle_tools.checkpoints.keys import within
from treadle_tools.copies import history, merging
from treadle_tools.copies.merging import Merge, Step
from treadle_tools.copies.private_copy import Changes
from treadle_tools.copies.versions import FOLDER, FileChange
from treadle_tools.disk.merge import Region
from treadle_tools.output import ToolError
from treadle_tools.text import clip, counted
from treadle_tools.workspace import Workspace

_MAX_NAMED = 40


def listing(dirs: StateDirs) -> list[str]:
    found, complaints = drafts.readable(dirs)
    lines = []
    for draft in found:
        try:
            files = counted(len(draft.copy.changes().paths), "file")
        except ToolError as error:
            complaints.append(str(error))
            continue
        lines.append(
            f"{draft.id}  {date(draft.info.updated)}  {draft.info.status:<11} {files:<9} {one_line(draft.info.title)}"
        )
    return [*lines, *map(one_line, complaints)]


def find(dirs: StateDirs, id: str) -> Draft:
    return drafts.load(dirs, drafts.full_id(dirs, id))


async def diff(draft: Draft, workspace: Workspace) -> str:
    changes = await asyncio.to_thread(draft.copy.changes)
    parts = await asyncio.to_thread(lambda: [_diff(change, draft, workspace) for change in changes.files])
    if changes.dependencies:
        parts.append(f"Changed {counted(len(changes.dependencies), 'path')} in installed dependencies\n")
    if history.has_commits(changes.git):
        parts.append("Changed .git: commits or branches\n")
    return "".join(parts)


async def drop(dirs: StateDirs, id: str) -> str:
    """Works on a damaged draft too."""
    draft = drafts.unread(dirs, drafts.full_id(dirs, id))
    draft.lock()
    await draft.copy.delete()
    return f"Dropped draft {draft.id}."


def _diff(change: FileChange, draft: Draft, workspace: Workspace) -> str:
    secret = any(workspace.secrets.is_secret(root, change.path) for root in (workspace.root, draft.copy.tree))
    return change.diff(secret=secret and not workspace.root.joinpath(change.path).is_dir())


@dataclass
class Applying:
    """One `apply`: plans the merge, lets the person choose, writes it and runs the draft's check."""

    draft: Draft
    workspace: Workspace
    dialog: Dialog
    paths: Sequence[str] = ()  # from the workspace's root
    yes: bool = False  # ask for no confirmation
    patch: bool = False
    markers: bool = False  # write each conflict into its file, with both sides
    allow_test_changes: bool = False
    is_open: bool = False  # this process is working in the draft

    async def run(self) -> int:
        """Returns an exit code."""
        changes = await asyncio.to_thread(self.draft.copy.changes)
        chosen = self._chosen(changes)
        merge = await merging.plan(self.workspace, chosen)
        planned = [step.effect for step in merge.steps]
        marked = [step for step in merge.conflicts if self.markers and step.regions]
        merge.steps += [step.taking(step.regions) for step in marked]
        self._show_conflicts(merge, marked)
        if self.patch:
            merge.steps = await self._by_hunk(merge)
        every_path = len(chosen) == len(changes.files) + len(changes.dependencies)
        whole = every_path and not merge.conflicts and planned == [step.effect for step in merge.steps]
        commits = await asyncio.to_thread(history.plan, self.workspace.root, changes.git) if whole else None
        has_commits = history.has_commits(changes.git)
        if not await self._agreed(merge, has_commits=has_commits and bool(commits)):
            self.dialog.tell("Nothing was changed.")
            return 1
        steps = [*merge.steps, *(commits or ())]
        check = await self._write(steps, check=whole)
        self.draft.copy.note_applied(step.change for step in steps if step.result == step.change.after)
        done = f"Applied {counted(len(_files(merge.steps)), 'file')}. Undo takes that back."
        self.dialog.tell(done if steps else "Nothing to apply.")
        if check and not check.passed:
            output = strip_controls(clip(check.output, 4000)).splitlines()
            self.dialog.tell(*output, f"The check fails in the workspace. Draft {self.draft.id} is kept.")
            return EXIT_CODES["unverified"]
        if check:
            self.dialog.tell("The check passes.")
        await self._keep_or_remove(whole=whole, lost_commits=whole and has_commits and commits is None)
        return 1 if merge.conflicts else 0

    def _chosen(self, changes: Changes) -> list[FileChange]:
        every = [*changes.files, *changes.dependencies]
        wanted = {os.path.normpath(path) for path in self.paths}
        if not wanted or "." in wanted:
            return every
        for path in wanted:
            if not any(within(change.path, {path}) for change in every):
                raise UsageError(f"draft {self.draft.id} doesn't change {path}")
        return [change for change in every if within(change.path, wanted)]

    def _show_conflicts(self, merge: Merge, marked: Sequence[Step]) -> None:
        if merge.remark:
            self.dialog.tell(merge.remark)
        for step in merge.conflicts[:_MAX_NAMED]:
            fate = "Both sides go in, between markers" if step in marked else "It is left as it is"
            lines = [f"Conflict in {one_line(step.path)}: {step.conflict}. {fate}."]
            for region in () if self.workspace.secrets.is_secret(self.workspace.root, step.path) else step.regions:
                if region.is_conflict:
                    lines += [f"  at line {region.line}:", *(f"    {line}" for line in _lines(region.merged()))]
            self.dialog.tell(*lines)
        if len(merge.conflicts) > _MAX_NAMED:
            self.dialog.tell(f"… and {counted(len(merge.conflicts) - _MAX_NAMED, 'more conflict')}.")

    async def _by_hunk(self, merge: Merge) -> list[Step]:
        """The steps that the person picks. A file with a conflict offers its other hunks."""
        heavy = set(self.draft.copy.view.heavy)
        steps = {step.path: step for step in (*(step for step in merge.conflicts if step.regions), *merge.steps)}
        offers: list[tuple[Step, Region | None]] = []  # None stands for the whole file
        unasked = []  # folders and installed dependencies, which go with whatever is picked
        for path, step in sorted(steps.items()):
            hunks = [part for part in step.regions if part.is_incoming and (self.markers or not part.is_conflict)]
            if not within(path, heavy) and _files([step]) and (hunks or not step.conflict):
                offers += [(step, hunk) for hunk in hunks] or [(step, None)]
            elif not step.conflict and step.result != FOLDER:
                unasked.append(step)
        picked = await self.dialog.pick_hunks(
            (
                (step, hunk),
                _diff((step.taking([hunk]) if hunk else step).effect, self.draft, self.workspace),
                f"Apply this to {one_line(step.path)}?",
            )
            for step, hunk in offers
        )
        kept = unasked if picked or not offers else []
        for path, own in groupby(picked, lambda offer: offer[0].path):
            hunks = [hunk for _, hunk in own if hunk]
            kept.append(steps[path].taking(hunks) if hunks else steps[path])
        return sorted(kept, key=lambda step: step.path)

    async def _agreed(self, merge: Merge, *, has_commits: bool) -> bool:
        if not (merge.steps or has_commits) or self.patch:
            return True
        files = _files(merge.steps)
        lines = [f'Draft {self.draft.id} ({self.draft.info.status}), "{one_line(self.draft.info.title)}"']
        lines += [f"  {_verb(step):<8}{one_line(step.path)}" for step in files[:_MAX_NAMED]]
        lines += [f"  … and {len(files) - _MAX_NAMED:,} more"] if len(files) > _MAX_NAMED else []
        self.dialog.tell(*lines, *["  and its commits"] if has_commits else [])
        return self.yes or await self.dialog.confirm("Apply this?")

    async def _write(self, steps: Sequence[Step], *, check: bool) -> Check | None:
        """Writes the steps as a turn of their own, so that undo takes them back."""
        checkpoints = self.workspace.checkpoints
        session = f"apply-{self.draft.id}-{time.time_ns()}"
        checkpoints.begin_turn(session, 1, f"Apply draft {self.draft.id}: {self.draft.info.title}")
        try:
            await merging.apply(self.workspace, steps)
            return await self._check(session) if check and steps else None
        finally:
            self.dialog.tell(*map(one_line, (await checkpoints.end_turn()).notes))

    async def _check(self, session: str) -> Check | None:
        """Runs the draft's check again, since the merged tree differs from the one that passed it."""
        if not (command := self.draft.info.verify):
            return None
        self.dialog.tell(f"Running the check: {one_line(command)}")
        if (folder := self.workspace.checkpoints.name(self.draft.info.subfolder)) != ".":
            command = f"cd {shlex.quote(folder)} && (\n{command}\n)"
        if self.allow_test_changes or self.draft.info.status == "done":
            return await run_check(command, self.workspace)
        return await check_merged(command, self.workspace, session)

    async def _keep_or_remove(self, *, whole: bool, lost_commits: bool) -> None:
        id = self.draft.id
        copy = self.draft.copy
        if lost_commits:
            self.dialog.tell(f"Its commits can't be added to your repository as that is now. They are in {copy.tree}")
        if whole and not lost_commits and not self.is_open and copy.lock():
            await copy.delete()
            self.dialog.tell(f"All of draft {id} is in the workspace, so the draft is removed.")
        else:
            self.dialog.tell(f"Draft {id} is kept.")


def _files(steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if step.conflict or step.effect.is_of_a_file]


def _verb(step: Step) -> str:
    if not (step.now and step.result):
        return "create" if step.result else "delete"
    return "change" if step.now == step.change.before else "merge"


def _lines(text: bytes) -> list[str]:
    return escape_controls(clip(text.decode(errors="replace").replace("\r\n", "\n"), 4000)).splitlines()
