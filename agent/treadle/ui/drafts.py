"""Lists, shows, applies and drops drafts, for the shell's commands and the REPL's alike."""

import asyncio
import os
import shlex
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from treadle.config.state_dirs import StateDirs
from treadle.core.frontend import HUNK_OPTIONS, YES_OR_NO, Question
from treadle.errors import UsageError
from treadle.features.verify.check import check_merged, run_check
from treadle.result import EXIT_CODES, Check
from treadle.session import drafts
from treadle.session.drafts import Draft
from treadle.ui.text.escaping import escape_controls, one_line, strip_controls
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
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(draft.info.updated))
        try:
            files = counted(len(draft.copy.changes().paths), "file")
        except ToolError as error:
            complaints.append(str(error))
            continue
        lines.append(f"{draft.id}  {when}  {draft.info.status:<11} {files:<9} {one_line(draft.info.title)}")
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
    """It need not be readable."""
    draft = drafts.unread(dirs, drafts.full_id(dirs, id))
    draft.lock()
    await draft.copy.delete()
    return f"Dropped draft {draft.id}."


def _diff(change: FileChange, draft: Draft, workspace: Workspace) -> str:
    secret = any(workspace.secrets.is_secret(root, change.path) for root in (workspace.root, draft.copy.tree))
    return change.diff(secret=secret and not workspace.root.joinpath(change.path).is_dir())


@dataclass
class Applying:
    """One `apply`. `tell` shows plain lines, and `show_diff` a diff. With no `ask`, nothing is asked."""

    draft: Draft
    workspace: Workspace
    tell: Callable[[Sequence[str]], None]
    show_diff: Callable[[str], None]
    ask: Callable[[Question], Awaitable[str | None]] | None
    paths: Sequence[str] = ()  # from the workspace's root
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
        whole = len(chosen) == len(changes.files) + len(changes.dependencies) and not merge.conflicts
        whole = whole and planned == [step.effect for step in merge.steps]
        commits = await asyncio.to_thread(history.plan, self.workspace.root, changes.git) if whole else None
        if not await self._agreed(merge, has_commits=bool(commits) and history.has_commits(changes.git)):
            self.tell(["Nothing was changed."])
            return 1
        check = await self._write([*merge.steps, *(commits or ())], check=whole)
        self.draft.copy.note_applied(
            step.change for step in [*merge.steps, *(commits or ())] if step.result == step.change.after
        )
        done = f"Applied {counted(len(_files(merge.steps)), 'file')}. Undo takes that back."
        self.tell([done if merge.steps or commits else "Nothing to apply."])
        await self._conclude(
            check, whole=whole, lost_commits=whole and commits is None and history.has_commits(changes.git)
        )
        return EXIT_CODES["unverified"] if check and not check.passed else 1 if merge.conflicts else 0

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
        self.tell([merge.remark] if merge.remark else [])
        for step in merge.conflicts[:_MAX_NAMED]:
            fate = "Both sides go in, between markers" if step in marked else "It is left as it is"
            lines = [f"Conflict in {one_line(step.path)}: {step.conflict}. {fate}."]
            for region in () if self.workspace.secrets.is_secret(self.workspace.root, step.path) else step.regions:
                if region.is_conflict:
                    lines += [f"  at line {region.line}:", *(f"    {line}" for line in _lines(region.merged()))]
            self.tell(lines)
        if len(merge.conflicts) > _MAX_NAMED:
            self.tell([f"… and {counted(len(merge.conflicts) - _MAX_NAMED, 'more conflict')}."])

    async def _by_hunk(self, merge: Merge) -> list[Step]:
        """The hunks of a file that has a conflict are offered too, but for the conflict itself."""
        assert self.ask
        heavy = set(self.draft.copy.view.heavy)
        offered = {step.path: step for step in (*(step for step in merge.conflicts if step.regions), *merge.steps)}
        kept = []
        for path, step in sorted(offered.items()):
            hunks = [part for part in step.regions if part.is_incoming and (self.markers or not part.is_conflict)]
            if within(path, heavy) or not _files([step]) or (step.conflict and not hunks):
                kept += [] if step.conflict or step.result == FOLDER else [step]
                continue
            taken: list[Region] = []
            answer = None
            for hunk in [*hunks, *([] if hunks else [None])]:  # None is the whole file
                self.show_diff(_diff((step.taking([hunk]) if hunk else step).effect, self.draft, self.workspace))
                answer = await self.ask(Question(f"Apply this to {one_line(path)}?", HUNK_OPTIONS))
                if answer == "y" and not hunk:
                    kept.append(step)
                taken += [hunk] if answer == "y" and hunk else []
                if answer not in ("y", "n"):
                    break
            kept += [step.taking(taken)] if taken else []
            if answer not in ("y", "n"):
                break
        return kept

    async def _agreed(self, merge: Merge, *, has_commits: bool) -> bool:
        if not (merge.steps or has_commits) or self.patch:
            return True
        files = _files(merge.steps)
        lines = [f'Draft {self.draft.id} ({self.draft.info.status}), "{one_line(self.draft.info.title)}"']
        lines += [f"  {_verb(step):<8}{one_line(step.path)}" for step in files[:_MAX_NAMED]]
        lines += [f"  … and {len(files) - _MAX_NAMED:,} more"] if len(files) > _MAX_NAMED else []
        self.tell([*lines, "  and its commits"] if has_commits else lines)
        return not self.ask or await self.ask(Question("Apply this?", YES_OR_NO)) == "y"

    async def _write(self, steps: Sequence[Step], *, check: bool) -> Check | None:
        """As a turn of its own, for undo."""
        checkpoints = self.workspace.checkpoints
        session = f"apply-{self.draft.id}-{time.time_ns()}"
        checkpoints.begin_turn(session, 1, f"Apply draft {self.draft.id}: {self.draft.info.title}")
        try:
            await merging.apply(self.workspace, steps)
            return await self._check(session) if check and steps else None
        finally:
            self.tell([one_line(note) for note in (await checkpoints.end_turn()).notes])

    async def _check(self, session: str) -> Check | None:
        """The merged tree is not the one that was checked in the draft."""
        if not (command := self.draft.info.verify):
            return None
        self.tell([f"Running the check: {one_line(command)}"])
        if (folder := self.workspace.checkpoints.name(self.draft.info.subfolder)) != ".":
            command = f"cd {shlex.quote(folder)} && (\n{command}\n)"
        if self.allow_test_changes:
            return await run_check(command, self.workspace)
        return await check_merged(command, self.workspace, session, 1, tests_accepted=self.draft.info.status == "done")

    async def _conclude(self, check: Check | None, *, whole: bool, lost_commits: bool) -> None:
        id = self.draft.id
        if check and not check.passed:
            output = strip_controls(clip(check.output, 4000)).splitlines()
            self.tell([*output, f"The check fails in the workspace. Draft {id} is kept."])
            return
        lines = ["The check passes."] if check else []
        if lost_commits:
            lines.append(
                f"Its commits can't be added to your repository as that is now. They are in {self.draft.copy.tree}"
            )
        if whole and not lost_commits and not self.is_open and self.draft.copy.lock():
            await self.draft.copy.delete()
            self.tell([*lines, f"All of draft {id} is in the workspace, so the draft is removed."])
        else:
            self.tell([*lines, f"Draft {id} is kept."])


def _files(steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if step.conflict or step.effect.is_of_a_file]


def _verb(step: Step) -> str:
    if not (step.now and step.result):
        return "create" if step.result else "delete"
    return "change" if step.now == step.change.before else "merge"


def _lines(text: bytes) -> list[str]:
    return escape_controls(clip(text.decode(errors="replace").replace("\r\n", "\n"), 4000)).splitlines()
