"""Checkpoints: saves the workspace around every step that can change it, and undoes turns.

Blocking work runs on one worker thread. A step that changed no files skips it.
"""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from treadle_tools.checkpoints import notices, peek
from treadle_tools.checkpoints.claims import HEARTBEAT_SECONDS, Claim, after_step
from treadle_tools.checkpoints.effect import Effect
from treadle_tools.checkpoints.hunks import Piece
from treadle_tools.checkpoints.keys import key_of, lineage, within
from treadle_tools.checkpoints.layout import Layout
from treadle_tools.checkpoints.monitor import WriteMonitor
from treadle_tools.checkpoints.plan import UndoPlan
from treadle_tools.checkpoints.recorder import Recorder
from treadle_tools.checkpoints.recovery import Recovery
from treadle_tools.checkpoints.rules import protected_paths_for
from treadle_tools.checkpoints.state import How
from treadle_tools.checkpoints.turn_ref import TurnRef
from treadle_tools.checkpoints.undo import UndoHistory
from treadle_tools.git.index import repository_of
from treadle_tools.grants import Grant, Grants
from treadle_tools.output import ToolError
from treadle_tools.sandbox.protected import ProtectedPaths
from treadle_tools.sandbox.writes import WriteLog
from treadle_tools.secrets.secrets import Secrets
from treadle_tools.tasks import finish

MAX_STORE_BYTES = 2 * 2**30
_MANY_PATHS = 500  # a step that wrote more doesn't wait for its checkpoint
_PROGRESS_SECONDS = 0.5
_BEATS_PER_LOOK = 4  # at which files the running commands have open

T = TypeVar("T")


class Checkpoints:
    """A workspace's undo history, and the paths that must be protected for it to hold.

    A failure of the store raises ToolError, except on the way out of a step or a turn, where it is a note.
    """

    def __init__(
        self,
        root: Path,
        store: Path,
        grants: Grants,
        secrets: Secrets,
        *,
        subfolder: Path = Path(),
        added: Sequence[Path] = (),
        skip: Sequence[Path] = (),
        protected_config: Sequence[Path] = (),
        progress: Callable[[str], None] = lambda text: None,
        max_bytes: int = MAX_STORE_BYTES,
    ) -> None:
        """Paths are shown as from `subfolder`. `added` is other folders to cover, and `skip` names Treadle's own.

        `protected_config` is files such as --mcp-config, which commands must not change. `progress` hears of a slow
        first snapshot, and "" when it is over.
        """
        self._root = root.resolve()
        self._cwd = self._root / subfolder
        self._added = [folder.resolve() for folder in added]
        self._for_recorder = (self._root, store.absolute(), secrets, skip, max_bytes, protected_config)
        self._looked_at: set[str] = set()  # write grants
        self._awaiting_command: list[Claim] = []
        self._store = store
        self._grants = grants
        self._progress = progress
        self._notes: list[str] = []
        self._worker = ThreadPoolExecutor(1, "checkpoints")
        self._work: set[asyncio.Future[Any]] = set()
        self._baseline: asyncio.Future[None] | None = None
        self._heartbeat: asyncio.Task[None] | None = None
        self.turn = TurnRef()  # that changes are recorded under
        self._tracked = False
        self._step_began = 0  # the last change before the latest step
        self._job: Claim | None = None
        self._last_command: Claim | None = None
        self._begun = 0  # commands so far
        self._entering = 0  # the steps that are waiting to begin
        self._blind_since: int | None = None  # when the turn's first command with no write log began
        self._protected = ProtectedPaths()
        self._basis: object = None  # what that was worked out from
        self._closed = False
        self.failure: str | None = None  # why this turn's latest write was stopped, if it was

    # These three are made on first use, on the loop's thread, so that their modules load after the first request.
    @cached_property
    def _recorder(self) -> Recorder:
        recorder = Recorder(*self._for_recorder)
        for folder in self._added:
            recorder.tree.add_folder(folder)
        return recorder

    @cached_property
    def monitor(self) -> WriteMonitor:
        return WriteMonitor(self._recorder, self._grants, self._command_began, self._command_ended)

    @cached_property
    def _history(self) -> UndoHistory:
        return UndoHistory(self._recorder, self.name)

    def start(self) -> None:
        """Begin the first snapshot in the background. If it fails, the first write tries again and says why."""
        if self._baseline is None:
            self._baseline = self._submit(self._recorder.settle)
            timer = asyncio.get_running_loop().call_later(_PROGRESS_SECONDS, self._show_progress, True)
            self._baseline.add_done_callback(lambda _: timer.cancel())

    async def close(self) -> None:
        if self._closed:
            return
        recorder = self._recorder
        if self._heartbeat:
            self._heartbeat.cancel()
        if recorder.held():  # a background command's last changes still have to be judged
            self._submit(recorder.settle, [])
        else:
            recorder.stop.set()
        closing = self._submit(recorder.close, self.turn)
        self._closed = True
        try:
            await finish(closing)
        finally:
            recorder.stop.set()
            self._worker.shutdown()

    def begin_turn(self, session: str, turn: int, prompt: str) -> None:
        self.failure = None
        self.turn = TurnRef(session, turn, prompt[:200])
        self._tracked = False
        self._last_command = None
        self._blind_since = None
        peek.note_latest(self._store, peek.LatestTurn(session, self.turn.started))
        if self._job and self._baseline:  # from here on, a background command's changes are this turn's
            self._tracked = True
            self._job = self._job_claim()
            self._submit(self._recorder.settle, [self._job])

    def name(self, key: str) -> str:
        """A path of the workspace as the user and the model know it: from the folder that Treadle started in."""
        root = self._root
        return key if self._cwd == root and key[0] != "/" else os.path.relpath(root / key, self._cwd)

    async def end_turn(self) -> Effect:
        """The turn's net effect. The model gets the notes that nobody took with the session's next turn."""
        if not self._tracked:
            return Effect()
        try:
            effect = await self._finish(self._recorder.end_turn, self.turn, self._last_command, self._blind_since)
        finally:
            untold = self.take_notes()
            for note in untold:
                notices.post(self._store, self.turn.session, note)
        effect.notes[:0] = untold
        return effect

    def take_notes(self) -> list[str]:
        """What the model and the user must hear about the steps since the last call, such as a reverted hook."""
        notes, self._notes = self._notes, []
        return notes

    @property
    def is_watching(self) -> bool:
        """Whether the system reports changes. If not, each look at the workspace lists all of it."""
        return self._recorder.tree.watch.active

    @asynccontextmanager
    async def track(self, *paths: Path, trusted: bool = False, opaque: bool = False) -> AsyncIterator[Effect]:
        """Wrap anything that can change the workspace. The effect is filled in on the way out, however that comes.

        A file tool gives the paths that it writes, and a command none. Whatever a command does to git's hooks and
        config, or to Treadle's, is reverted, unless it is `trusted`. With no paths, only what the kernel saw a command
        write counts as the agent's. If no command has a write log, or the work is `opaque`, every change does.
        """
        recorder = self._recorder
        effect = Effect()
        self._cover_grants()
        self.start()
        keys = None
        if paths:
            await self._layout()
            written = [key_of(recorder.root, os.path.join(os.path.realpath(path.parent), path.name)) for path in paths]
            lineages = (above for key in written for above in lineage(key) if not recorder.tree.is_own(above))
            keys = [key for key in lineages if key in written or recorder.tree.covers(key) or not os.path.lexists(key)]
        how: How = "tool" if paths else "approved" if trusted else "command"
        claim = Claim(self.turn, how, keys, self._grants.values("write"), journal=None if paths else recorder.journal)
        try:
            since = await self._enter(claim)
            self.failure = None
        except ToolError as error:
            self.failure = str(error)
            raise
        self._tracked = True
        self._last_command = self._last_command if paths else claim
        self._step_began = since
        self._keep_beating()
        self._awaiting_command += [] if paths or opaque else [claim]
        began, begun = time.time_ns(), self._begun
        try:
            yield effect
        except asyncio.CancelledError:
            if not (paths or opaque) and self._begun == begun:  # its command never began, so no change is its own
                claim.blind = False
            raise
        finally:
            if claim.blind and not paths:
                self._blind_since = self._blind_since or began
            self._awaiting_command = [other for other in self._awaiting_command if other is not claim]
            job = self._job = self._job and self._job_claim()
            if routine := self._many_routine_writes(claim):
                effect.add_written(recorder.root, routine)
                self._leave_in_background(claim, since)
            elif paths or self._claim_if_idle(after_step(recorder.held(), claim, job), since) is None:
                try:
                    await self._finish(recorder.leave, claim, since, effect, job)
                finally:
                    self._notes += effect.notes

    def covers(self, path: Path, *, logged: bool = False) -> bool:
        """Whether changes in a granted path are recorded, for a command with or without a write log."""
        is_followed = logged and str(path) not in self._recorder.commands.too_busy
        return is_followed or self._recorder.tree.covers(key_of(self._root, path))

    async def take_back_step(self, *, dry_run: bool = False) -> bool:
        """Revert the latest tracked step. False if not all of it can be, or a job's changes may be mixed up in it."""
        if self._job:
            return False
        return await self._finish(self._recorder.take_back, self.turn, self._step_began, dry_run)

    async def protected_paths(self, *, logged: bool = False) -> ProtectedPaths:
        """What a sandbox with or without a write log must enforce. For a command that writes, ask in `track`."""
        recorder = self._recorder
        self._cover_grants()
        layout = await self._layout()
        basis = layout, recorder.unsaved, recorder.expendable, recorder.made, list(self._grants), logged
        if basis != self._basis:
            unsaved = (layout.large | recorder.unsaved) - recorder.expendable
            self._protected = protected_paths_for(layout, unsaved, recorder.made, self._grants, logged=logged)
            self._basis = basis
        return self._protected

    async def protection(self, path: Path) -> str | None:
        """Why a file tool needs a grant to write here, if it does. The path need not exist."""
        recorder = self._recorder
        self._cover_grants()
        layout = await self._layout()
        key = key_of(recorder.root, path)
        if why := layout.why_protected(key):
            return None if layout.is_lifted(key, self._grants.values("write")) else why
        if self._grants.cover(Grant("write", str(path))):
            return None
        if self._baseline:  # only then is it known what found no room
            await asyncio.wait([self._baseline])
        if key in recorder.expendable:
            return None
        if key in layout.large:
            return "too large to save"
        return "undo couldn't save it" if within(key, recorder.unsaved) else None

    def jobs_running(self, running: bool) -> None:
        """Say whether a background command may be writing between steps."""
        if self._closed or running == (self._job is not None):
            return
        self._job = self._job_claim() if running else None
        if self._baseline:
            self._submit(self._recorder.set_job, self._job)
            self._keep_beating()

    async def plan_undo(
        self, session: str | None = None, back_to: int | None = None, paths: Iterable[Path] | None = None
    ) -> UndoPlan | None:
        """For the last turn that changed anything, or any of `paths`; or for a session's turns from `back_to` on."""
        only = None if paths is None else self._keys(paths)
        return await self._run(self._history.plan_undo, session, back_to, only) if self._has_store() else None

    async def plan_redo(self) -> UndoPlan | None:
        return await self._run(self._history.plan_redo) if self._has_store() else None

    def is_behind_idle_turn(self, plan: UndoPlan, session: str | None = None) -> bool:
        """Whether the latest turn came after the plan's, and so left nothing to undo.

        A whole plan is told once, so that asking again goes further back.
        """
        latest = peek.latest(self._store)
        if latest is None or session not in (None, latest.session):
            return False
        if plan.only is None:
            peek.note_latest(self._store, None)
        return latest.started > plan.entries[-1].ended

    async def pieces(self, plan: UndoPlan) -> list[Piece]:
        """A plan's hunks, and whole paths where it has none, for a person to choose from."""
        return await self._run(self._history.pieces, plan)

    async def apply(self, plan: UndoPlan, chosen: Iterable[Piece] | None = None) -> UndoPlan:
        """Check each path again, and return what was really done. Once begun, it finishes."""
        if chosen is not None:
            numbers: dict[str, set[int | None]] = {}
            for piece in chosen:
                numbers.setdefault(piece.path, set()).add(piece.number)
            in_part = {path: {n for n in some if n is not None} for path, some in numbers.items() if None not in some}
            plan = replace(plan, only=set(numbers), hunks={**in_part})
        return await self._finish(self._history.apply, plan)

    async def recoveries(self) -> list[Recovery]:
        """What undo and the git guard have overwritten in the last 30 days, newest first."""
        return await self._run(self._history.recoveries) if self._has_store() else []

    async def recover(self, id: int, paths: Iterable[Path], destination: Path) -> list[str]:
        """Write those files, or only the ones in `paths`, into a folder."""
        if not self._has_store():
            return []
        return await self._finish(self._history.recover, id, self._keys(paths), destination)

    async def diff(self, session: str | None = None, *, whole: bool = True) -> str:
        """Of the last turn that changed anything, or of a session: all of it, or its last such turn."""
        return await self._run(self._history.diff, session, whole and bool(session)) if self._has_store() else ""

    async def changed(self, session: str) -> list[str]:
        return await self._run(self._history.changed, session) if self._has_store() else []

    async def export_start(self, session: str, destination: Path) -> None:
        """Write out the starting folder as it was before a session's first change, less secrets and the unsaved."""
        await self._finish(self._history.export_start, session, self._keys([Path()]).pop(), destination)

    async def export_originals(self, session: str, since: int, wanted: Callable[[str], bool], to: Path) -> list[str]:
        """The `wanted` files that a session has changed from turn `since` on. Those that existed are written out."""
        return await self._finish(self._history.export_originals, session, since, wanted, to)

    def take_notices(self, session: str) -> list[str]:
        """Words for the model about what any process has undone or redone in a session since the last call."""
        return notices.take(self._store, session)

    def _claim_if_idle(self, claims: list[Claim], since: int | None = None) -> int | None:
        return None if self._work else self._recorder.claim_if_settled(claims, since)

    async def _enter(self, claim: Claim) -> int:
        recorder = self._recorder
        if claim.paths is None and (since := self._claim_if_idle([*recorder.held(), claim])) is not None:
            return since
        self._entering += 1
        try:
            return await self._run(recorder.enter, claim)
        except asyncio.CancelledError:
            if not self._closed:
                self._submit(recorder.withdraw, claim)
            raise
        finally:
            self._entering -= 1

    def _many_routine_writes(self, claim: Claim) -> dict[str, bool] | None:
        """The paths of a step that need not wait for its checkpoint. It must be the only one at work."""
        commands = self._recorder.commands
        is_alone = self._recorder.held() == [claim] and not (self._entering or self._job or commands.running)
        is_plain = not claim.blind and self.is_watching and not commands.needs_follow_up()
        return commands.routine if is_alone and is_plain and len(commands.routine or ()) > _MANY_PATHS else None

    def _leave_in_background(self, claim: Claim, since: int) -> None:
        """The git guard has nothing to check, so the step's checkpoint can be taken while the model replies.

        Whatever needs that checkpoint runs on the same worker, after it.
        """
        claim.ended = time.time_ns()
        with suppress(OSError):
            self._recorder.claims.publish()  # another process may take that checkpoint, as after a kill
        effect = Effect()
        leaving = self._submit(self._recorder.leave, claim, since, effect, None)
        leaving.add_done_callback(lambda _: self._notes.extend(effect.notes))

    async def _layout(self) -> Layout:
        recorder = self._recorder
        if recorder.tree.quiet() and (layout := recorder.layout) and layout.version == recorder.tree.version:
            return layout
        return await asyncio.to_thread(recorder.survey)  # not on the worker, which may be saving content

    def _job_claim(self) -> Claim:
        recorder = self._recorder
        blind = recorder.commands.has_blind_job()
        return Claim(self.turn, "job", None, self._grants.values("write"), blind=blind, journal=recorder.journal)

    def _command_began(self, log: WriteLog) -> None:
        """A step whose commands all have a write log claims only what is in the logs."""
        self._begun += 1
        for claim in self._awaiting_command:
            claim.blind = not log.complete
        if not log.complete:
            self._awaiting_command = []
            if self._job and log.background:
                self._job.blind = True
        if self._recorder.is_open:
            with suppress(OSError):
                self._recorder.claims.publish()

    def _command_ended(self, log: WriteLog) -> None:
        if not log.complete:  # it may have been so only from some moment on
            for claim in self._recorder.held():
                claim.blind |= (claim.how == "job") == log.background

    def _cover_grants(self) -> None:
        """A granted folder in a repository is someone's project, so it gets the workspace's guards and undo."""
        for granted in set(self._grants.values("write")) - self._looked_at:
            self._looked_at.add(granted)
            top = repository_of(folder := Path(granted))
            if top and folder.is_dir() and not Path.home().resolve().is_relative_to(top):
                self._recorder.tree.add_folder(folder, granted=True)

    def _keys(self, paths: Iterable[Path]) -> set[str]:
        """The last part of a path is taken as it is, since a link can be undone too."""
        full = (Path(os.path.normpath(self._cwd / path)) for path in paths)
        return {key_of(self._recorder.root, path.parent.resolve() / path.name) for path in full}

    def _keep_beating(self) -> None:
        if self._heartbeat is None or self._heartbeat.done():
            self._heartbeat = asyncio.create_task(self._beat())

    async def _beat(self) -> None:
        """Touch the claims, which dates a kill. Also record background commands' changes between steps."""
        recorder = self._recorder
        rest = 0
        beats = 0
        while self._job or recorder.held() or self._work:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            held = [claim for claim in recorder.held() if not claim.died]
            if held:
                with suppress(OSError):
                    recorder.claims.beat()
            rest -= 1
            is_due = rest <= 0 and not self._work and [claim.how for claim in held] == ["job"]
            if is_due and (not recorder.tree.quiet() or recorder.journal.has_recent()):
                rest = 100 if not recorder.tree.watch.active else 4 if held[0].blind else 10
                self._submit(recorder.patrol)
            beats += 1
            if beats % _BEATS_PER_LOOK == 0 and not self._work and recorder.journal.unsettled():
                self._submit(recorder.commands.note_closed_files)

    def _show_progress(self, first: bool) -> None:
        assert self._baseline
        if self._baseline.done():
            return
        if first:
            self._baseline.add_done_callback(lambda _: self._progress(""))
        update = self._recorder.update
        self._progress(
            f"Taking the first checkpoint: {update.files_seen:,} files" if update else "Listing the workspace"
        )
        asyncio.get_running_loop().call_later(_PROGRESS_SECONDS, self._show_progress, False)

    def _has_store(self) -> bool:
        return os.path.exists(self._store / peek.DATABASE)

    def _submit(self, function: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
        if self._closed:
            raise ToolError("The session is closed.")
        future = asyncio.get_running_loop().run_in_executor(self._worker, function, *arguments)
        self._work.add(future)
        future.add_done_callback(self._retire)
        return future

    def _retire(self, future: asyncio.Future[Any]) -> None:
        self._work.discard(future)
        if not future.cancelled():
            future.exception()  # nobody may be waiting, and whatever failed is tried again by the next step

    async def _finish(self, function: Callable[..., T], *arguments: object) -> T:
        """A cancelled caller waits until the work is done."""
        return await finish(self._submit(function, *arguments))

    async def _run(self, function: Callable[..., T], *arguments: object) -> T:
        """A cancelled caller leaves at once, and the work goes on."""
        future = self._submit(function, *arguments)
        await asyncio.wait([future])
        return future.result()
