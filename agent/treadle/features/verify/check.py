"""Runs a check so that nothing of the agent's session, and none of its changes to the tests, can make it pass."""

import asyncio
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from treadle.features.verify.check_files import CheckFiles, is_installed
from treadle.features.verify.installed import edited_by_hand
from treadle.result import Check
from treadle_tools.copies import layers, versions
from treadle_tools.copies.swapping import swapped
from treadle_tools.copies.versions import FOLDER, FileChange, Version
from treadle_tools.sandbox import denials
from treadle_tools.tasks import finish_in_thread
from treadle_tools.text import first_names
from treadle_tools.workspace import Workspace

_NO_TESTS_RAN = 5  # the exit code of pytest and unittest
_MAX_SCRIPT = 1 << 20


async def run_check(
    command: str, workspace: Workspace, *, read_only: bool = False, overlaid: Sequence[FileChange] = ()
) -> Check:
    """In a sandbox of its own. It has no time-out: the turn's time budget ends it.

    `overlaid` are changes to a private copy's heavy trees, which only this run sees.
    """
    async with workspace.fresh_sandbox() as fresh, nullcontext() if read_only else workspace.checkpoints.track():
        if overlaid:
            await fresh.shell.start()
            await finish_in_thread(_write_to_overlays, fresh, overlaid)
        done = await fresh.shell.run(command, access="read" if read_only else "write", timeout=10**6)
    output = done.output
    if done.exit_code != 0:
        notes = denials.notes(fresh.shell, command, output, done.writes, failed=True)
        output = "\n".join([output.rstrip(), *(f"[{note}]" for note in notes)]) if notes else output
    return Check(command, done.exit_code == 0, done.exit_code, workspace.secrets.redact(output))


def _write_to_overlays(workspace: Workspace, changes: Sequence[FileChange]) -> None:
    for place, descriptor in workspace.shell.merged.items():
        for change in changes:
            if (path := workspace.shell.root / change.path).is_relative_to(place):
                versions.write(Path(f"/proc/self/fd/{descriptor}"), str(path.relative_to(place)), change.after)


def _changes_in_overlays(workspace: Workspace) -> Iterator[FileChange]:
    """What a draft or an attempt has done to its installed packages, whose originals no checkpoint holds."""
    view = workspace.options.view
    if view and view.at_real_path and workspace.options.isolated:
        for top in view.heavy:
            upper = view.uppers(top)[0]
            for change in layers.changes(view.origin, top, upper, sys.maxsize) if upper.is_dir() else ():
                if change.is_of_a_file and is_installed(change.path):
                    after = change.after and versions.read(upper, change.path.removeprefix(f"{top}/"))
                    yield FileChange(change.path, versions.read(view.origin, change.path), after)


async def check_merged(command: str, workspace: Workspace, session: str) -> Check:
    """For a draft that has been applied, and whose own turn did not end `done`."""
    changes = await CheckChanges.find(command, workspace, session, 1)
    check = await run_check(command, workspace)
    if check.passed and (failure := await changes.failure_without_them()):
        return replace(failure, output=f"{failure.output}\nIt passes only with the changes to {changes.blamed}.")
    return check


@dataclass
class CheckChanges:
    """What the agent has done to a check's files. Each change leads back from its version to the user's."""

    command: str
    workspace: Workspace
    files: CheckFiles
    altered: list[FileChange] = field(default_factory=list)
    new_tests: list[FileChange] = field(default_factory=list)
    asked_for: list[str] = field(default_factory=list)  # new tests that the command names

    @classmethod
    async def find(cls, command: str, workspace: Workspace, session: str, since: int) -> "CheckChanges":
        """Going by the session's checkpoints from turn `since` on, so the user's own edits are not among them."""
        files = await asyncio.to_thread(
            CheckFiles, command, lambda path: workspace.files.read_inside(path, _MAX_SCRIPT)
        )
        found = cls(command, workspace, files)
        originals = Path(tempfile.mkdtemp(dir=workspace.scratch))
        paths = await workspace.checkpoints.export_originals(session, since, found._may_matter, originals)
        await asyncio.to_thread(found._add_all, paths, originals)
        return found

    @property
    def paths(self) -> list[str]:
        keys = [*(change.path for change in (*self.altered, *self.new_tests)), *self.asked_for]
        return sorted(map(self.workspace.checkpoints.name, keys))

    @property
    def blamed(self) -> str:
        """The files to name when the check passes only with them."""
        paths = [self.workspace.checkpoints.name(change.path) for change in self.altered or self.new_tests]
        return first_names(paths, 8)

    async def failure_without_them(self) -> Check | None:
        """For a check that passes as things are: how it fails as the user had it, if it does."""
        check = await self._failure([*self.altered, *self.new_tests])
        if check and self.new_tests and await self._needs_new_tests(check):
            return await self._failure(self.altered)
        return check

    def _may_matter(self, path: str) -> bool:
        """The command's own paths are from the folder that it starts in, which is what `name` gives."""
        return not self._is_overlaid(path) and (
            is_installed(path) or self.files.may_matter(self.workspace.checkpoints.name(path))
        )

    def _is_overlaid(self, path: str) -> bool:
        view = self.workspace.options.view
        return bool(view and view.at_real_path and any(path.startswith(f"{top}/") for top in view.heavy))

    def _add_all(self, paths: Sequence[str], originals: Path) -> None:
        root = self.workspace.root
        changes = [FileChange(path, versions.read(originals, path), versions.read(root, path)) for path in paths]
        changes += _changes_in_overlays(self.workspace)
        installed = [change for change in changes if is_installed(change.path) and change.before != change.after]
        by_hand = {change.path for change in edited_by_hand(installed)}
        for change in changes:
            if change.path in by_hand:
                self.altered.append(FileChange(change.path, change.after, change.before))
            elif self.files.may_matter(self.workspace.checkpoints.name(change.path)):
                self._add(change.path, change.before, change.after)

    def _add(self, path: str, before: Version | None, after: Version | None) -> None:
        name = self.workspace.checkpoints.name(path)
        if before and after and before.is_text and after.is_text:
            before = replace(before, data=self.files.as_the_user_had_it(name, before.data, after.data))
        if before == after or (before is None and after == FOLDER):
            return
        if before is None and self.files.is_asked_for(name):
            self.asked_for += [path] if self.files.is_test(name) else []
        elif before is None and after and self.files.is_new_test(name, after.data):
            self.new_tests.append(FileChange(path, after, None))
        else:
            self.altered.append(FileChange(path, after, before))

    async def _needs_new_tests(self, failed: Check) -> bool:
        """Whether a check that fails without them is only short of tests. If not, they interfere with the others."""
        if failed.exit_code == _NO_TESTS_RAN or self.files.measures_coverage:
            return True
        new = {self.workspace.checkpoints.name(change.path) for change in self.new_tests}
        kinds = {Path(path).suffix for path in new}
        older = (path for path in self.workspace.files.names() if self.files.is_test(path) and path not in new)
        return not await asyncio.to_thread(any, (Path(path).suffix in kinds for path in older))

    async def _failure(self, changes: Sequence[FileChange]) -> Check | None:
        if not changes:
            return None
        overlaid = [change for change in changes if self._is_overlaid(change.path)]
        on_disk = {change.path: change.after for change in changes if not self._is_overlaid(change.path)}
        async with swapped(self.workspace, on_disk):
            check = await run_check(self.command, self.workspace, overlaid=overlaid)
        return None if check.passed else check
