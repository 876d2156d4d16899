"""Where attempts run. Both ways give each a clean tree at the workspace's real path, so its check means something."""

import asyncio
import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from treadle.core.hooks import Ending, TurnState
from treadle.events import Checked, Notice
from treadle.features.attempts.attempt import Trying
from treadle.features.verify.check import run_check
from treadle.features.verify.check_files import is_installed
from treadle_tools.checkpoints.rebuildable import CACHES
from treadle_tools.copies import history, merging, versions
from treadle_tools.copies.private_copy import PrivateCopy
from treadle_tools.output import ToolError
from treadle_tools.tasks import cancel_once, finish, finish_in_thread
from treadle_tools.text import first_names
from treadle_tools.workspace import Workspace


class Arena(ABC):
    """Runs the attempts of one turn. Until one is applied, the workspace is as it was between any two."""

    def __init__(self, turn: TurnState, copies: Path) -> None:
        self.finished: list[Trying] = []  # in the order in which they ended
        self.left: list[str] = []  # paths that could not be taken back, as when the user has edited them too
        self._turn = turn
        self._workspace = turn.agent.workspace
        self._copies = copies

    @abstractmethod
    async def race(self, attempts: Sequence[Trying]) -> Trying | None:
        """The first to pass, if any does."""

    @abstractmethod
    async def apply(self, winner: Trying) -> Ending | None:
        """Make its work the workspace's. If that fails, nothing has changed, and the ending says why."""

    @abstractmethod
    async def close(self) -> PrivateCopy | None:
        """Returns the latest work that is worth keeping and was not applied, if there is any."""

    async def _set_aside(self, paths: Sequence[str]) -> None:  # noqa: B027
        """These paths are about to be taken back."""

    async def _take_back(self) -> None:
        """Undo what this turn has done to the workspace so far."""
        turn = self._turn
        checkpoints = self._workspace.checkpoints
        await checkpoints.end_turn()
        plan = await checkpoints.plan_undo(turn.agent.session, back_to=turn.number)
        await self._set_aside([path for path, step in plan.steps.items() if not step.git_dir] if plan else [])
        done = plan and await checkpoints.apply(plan)
        checkpoints.take_notices(turn.agent.session)  # they would say that the user did it
        checkpoints.begin_turn(turn.agent.session, turn.number, turn.prompt)
        self.left += done.left if done else ()


class InCopies(Arena):
    """Each attempt has a private copy, and they run at once."""

    def __init__(self, turn: TurnState, copies: Path) -> None:
        super().__init__(turn, copies)
        self._held: dict[Trying, PrivateCopy] = {}
        self._made: dict[Path, PrivateCopy] = {}  # by their trees
        self._ready: list[Workspace] = []
        self._one_copying = asyncio.Lock()  # so that the first can start soonest
        self._winner: Trying | None = None
        self._applied = False

    async def works(self) -> bool:
        """Whether a copy can have the real path here. The first attempt gets the one that shows it."""
        await self._workspace.shell.start()
        if not self._workspace.shell.private_tmp:
            return False
        self._ready.append(workspace := await self._new_copy())
        return workspace.shown_at != workspace.root

    async def race(self, attempts: Sequence[Trying]) -> Trying | None:
        tasks = [asyncio.create_task(self._run(attempt)) for attempt in attempts]
        try:
            for next_to_end in asyncio.as_completed(tasks):
                if (attempt := await next_to_end).passed:
                    self._winner = attempt
                    break
        finally:
            for task in tasks:
                cancel_once(task)
            await finish(asyncio.gather(*tasks, return_exceptions=True))
        return self._winner

    async def apply(self, winner: Trying) -> Ending | None:
        workspace = self._workspace
        copy = self._held[winner]
        changes = await asyncio.to_thread(copy.changes)
        moved_on = await asyncio.to_thread(copy.changed_since, workspace.root)
        merge = await merging.plan(workspace, [*changes.files, *changes.dependencies])
        if merge.conflicts:
            conflicts = first_names([f"{step.path} ({step.conflict})" for step in merge.conflicts])
            return Ending("unverified", f"attempt {winner.number} passed, but can't be merged: {conflicts}")
        commits = await asyncio.to_thread(history.plan, workspace.root, changes.git)
        await merging.apply(workspace, [*merge.steps, *(commits or ())])
        self._applied = True
        if merge.remark:
            self._turn.agent.emit(Notice(merge.remark))
        assert winner.check
        lacks_git_changes = commits is None and changes.git
        if moved_on or changes.dependencies or changes.left_behind or lacks_git_changes:  # not the tree that passed
            check = await run_check(winner.check.command, self._workspace)
            winner.check = replace(check, changed_tests=winner.check.changed_tests)
            if not check.passed:
                self._turn.agent.emit(Checked(winner.check))
                self._applied = False
                await self._take_back()
                return Ending(
                    "unverified", f"attempt {winner.number} passed, but not once it was merged into the workspace"
                )
        if commits is None and history.has_commits(changes.git):
            self._turn.agent.emit(Notice("The attempt's files are applied. Its commits are not, and stay in a draft."))
            self._applied = False
        return None

    async def close(self) -> PrivateCopy | None:
        kept = None
        while self._ready:
            await self._ready.pop().close()
        for attempt in [] if self._applied else [self._winner] if self._winner else reversed(self.finished):
            if (copy := self._held.get(attempt)) and bool(await asyncio.to_thread(copy.changes)):
                kept = copy
                break
        await asyncio.gather(*(copy.delete() for copy in self._made.values() if copy is not kept))
        return kept

    async def _run(self, attempt: Trying) -> Trying:
        attempt.announce()
        try:
            workspace = self._ready.pop() if self._ready else await self._new_copy()
            self._held[attempt] = self._made[workspace.root]
            try:
                if workspace.shown_at == workspace.root:
                    raise ToolError("A private copy could not be shown at the workspace's path.")
                workspace.checkpoints.begin_turn(self._turn.agent.session, self._turn.number, self._turn.prompt)
                workspace.checkpoints.start()
                await attempt.run(workspace)
            finally:
                await finish(workspace.close())
        finally:
            self.finished.append(attempt)
            attempt.finish()
        return attempt

    async def _new_copy(self) -> Workspace:
        async with self._one_copying:
            copy = await PrivateCopy.make(self._workspace, self._copies)
            self._made[copy.tree] = copy
        return await copy.open(self._workspace)


class InPlace(Arena):
    """For tiers where a copy can't have the real path: attempts take turns, and undo clears each failure away."""

    def __init__(self, turn: TurnState, copies: Path) -> None:
        super().__init__(turn, copies)
        self._aside: tuple[Path, Sequence[str]] | None = None  # the last failure's files, and the paths it changed

    async def race(self, attempts: Sequence[Trying]) -> Trying | None:
        for attempt in attempts:
            if self.left or self._turn.budget.reached():
                break
            attempt.announce()
            try:
                async with self._workspace.fresh_sandbox() as workspace:
                    await attempt.run(workspace)
            finally:
                self.finished.append(attempt)
                attempt.finish()
                if not attempt.passed:
                    await finish(self._take_back())
            if attempt.passed:
                self._aside = None
                return attempt
        return None

    async def apply(self, winner: Trying) -> Ending | None:
        return None

    async def close(self) -> PrivateCopy | None:
        if not self._aside:
            return None
        copy = await PrivateCopy.make(self._workspace, self._copies)
        await finish_in_thread(_carry, self._aside[0], copy.tree, self._aside[1])
        return copy

    async def _set_aside(self, paths: Sequence[str]) -> None:
        if paths := [path for path in paths if not is_installed(path) and CACHES.isdisjoint(path.split("/"))]:
            self._aside = Path(tempfile.mkdtemp(dir=self._workspace.scratch)), paths
            await finish_in_thread(_carry, self._workspace.root, self._aside[0], paths)


def _carry(source: Path, target: Path, paths: Sequence[str]) -> None:
    """Make these paths the same in `target`. What lies outside it, or in a shared tree, is left out."""
    gone = [path for path in paths if not os.path.lexists(source / path)]
    for path in [*sorted(gone, reverse=True), *sorted({*paths} - {*gone})]:
        with suppress(OSError):
            if (version := versions.read(source, path)) != versions.SPECIAL:
                versions.write(target, path, version)
