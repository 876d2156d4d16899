"""Keeps the store in step with the workspace, and knows whose each change is."""

import os
import sqlite3
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from treadle_tools.checkpoints import notices
from treadle_tools.checkpoints.changes import Change, ChangeLog, LogEntry, net
from treadle_tools.checkpoints.claims import Claim, Claims, after_step
from treadle_tools.checkpoints.commands import Commands
from treadle_tools.checkpoints.effect import Effect, significant
from treadle_tools.checkpoints.git_guard import GitGuard
from treadle_tools.checkpoints.journal import Journal
from treadle_tools.checkpoints.keys import join, lineage, split, within
from treadle_tools.checkpoints.layout import Layout
from treadle_tools.checkpoints.plan import UndoPlan
from treadle_tools.checkpoints.planner import Planner
from treadle_tools.checkpoints.prune import tidy
from treadle_tools.checkpoints.rebuildable import changed_since, is_installed
from treadle_tools.checkpoints.recovery import keep_overwritten, trees_folder
from treadle_tools.checkpoints.restore import TEMPORARY, Restore, let_owner_read
from treadle_tools.checkpoints.snapshot import Snapshot, Trace, Update
from treadle_tools.checkpoints.state import LOCKED, REBUILDABLE, State, is_dir, is_file, is_unsaved
from treadle_tools.checkpoints.store import Store, explain_failure, is_disk_full
from treadle_tools.checkpoints.tree import FileTree, Pending
from treadle_tools.checkpoints.turn_ref import TurnRef
from treadle_tools.output import ToolError
from treadle_tools.secrets.secrets import Secrets
from treadle_tools.secrets.untracked import Untracked

_MAX_NAMED = 10


class Recorder:
    """Records each change to the workspace under the turn that made it. For one thread at a time, except `survey`."""

    store: Store
    log: ChangeLog
    claims: Claims

    def __init__(
        self,
        root: Path,
        folder: Path,
        secrets: Secrets,
        skip: Sequence[Path],
        max_bytes: int,
        protected_config: Sequence[Path],
    ) -> None:
        self.root = root
        self.folder = folder
        self.secrets = secrets
        self.stop = threading.Event()
        self.tree = FileTree(root, [*skip, folder], self.stop, secrets)
        self._name = os.urandom(12).hex()  # of this process's claims and journal
        self.journal = Journal(folder / "journals" / self._name, root)
        self.commands = Commands(self.tree, self.journal)
        self.closed: frozenset[str] = frozenset()  # the rebuildable trees
        self.synced_at = 0  # when the store was last known to be up to date
        self.passes = 0  # how often it has been brought up to date
        self.max_bytes = max_bytes
        self._protected_config = protected_config
        self.layout: Layout | None = None
        self.is_open = False
        self.update: Update | None = None  # the pass in progress
        self.unsaved: frozenset[str] = frozenset()
        self.expendable: frozenset[str] = frozenset()  # unsaved files whose state before this turn is saved
        self.made: frozenset[str] = frozenset()  # the git folders that our own commands created
        self.settled: Layout | None = None  # the layout when the last changes were judged
        self._judged = 0  # log position up to which GitGuard has checked changes
        self._git_dirs: set[str] = set()  # deleted ones too
        self.notes = notices.PendingNotices(folder)
        self._untracked = Untracked(root, folder)

    def survey(self) -> Layout:
        with self.tree.lock:
            self.tree.refresh()
            if self.layout is None or self.layout.version != self.tree.version:
                self.layout = Layout(self.tree, self._protected_config)
            return self.layout

    @contextmanager
    def using_store(self) -> Iterator[None]:
        try:
            if self.is_open and self.store.was_deleted():
                self._close_store()
                with self.tree.lock:
                    self.tree.forget_all()
            if not self.is_open:
                self._open_store()
            with self.store.locked():
                yield
        except (OSError, sqlite3.Error) as error:
            raise ToolError(explain_failure(self.folder, error)) from error

    def _open_store(self) -> None:
        self.store = Store(self.folder, self.stop)
        try:
            with self.store.locked():
                self.log = ChangeLog(self.store)
                self._judged, self.unsaved = self.log.last(), Snapshot(self.store).unsaved()
                self.claims = Claims(self.folder, self._name, self.root)
        except BaseException:
            self.store.close()
            raise
        self.is_open = True
        self.recheck(self.unsaved)  # there may be room for them by now

    def close(self, turn: TurnRef) -> None:
        self.notes.post(turn.session)
        self._untracked.release()
        self.journal.close()
        self._close_store()
        self.tree.close()

    def _close_store(self) -> None:
        if self.is_open:
            self.is_open = False
            self.settled = None
            self.claims.close()
            self.store.close()

    def claim_if_settled(self, claims: list[Claim], since: int | None = None) -> int | None:
        """The quick way into or out of a step, for when nothing has changed: a few system calls, no database."""
        if self.settled is None or self.notes.waiting or since not in (None, self._judged) or not self.store.try_lock():
            return None
        try:
            unfinished = any(claim.died for claim in self.claims.mine)
            now = time.time_ns()
            if unfinished or self.journal.fresh or self.commands.needs_follow_up():
                return None
            if not self.tree.quiet() or self.tree.pending or self.store.was_deleted():
                return None
            self.claims.set(claims)
            self.synced_at = now
        except OSError:
            return None
        finally:
            self.store.unlock()
        return self._judged

    def held(self) -> list[Claim]:
        return self.claims.mine if self.is_open else []

    def enter(self, claim: Claim) -> int:
        """Save whatever has changed, then claim what changes next. Returns the position in the log."""
        if not self.root.is_dir():
            raise ToolError(f"The workspace {self.root} no longer exists.")
        with self.using_store():
            self.recheck(claim.paths or ())
            began = time.monotonic()
            self.sync()
            if time.monotonic() - began > 0.05:  # long enough for the user to have saved a file meanwhile
                self.sync()
            self.store.keep_spare()
            self.log.note_added(self.tree.added)
            self.claims.set([*self.claims.mine, claim])
            return self._judged

    def leave(self, claim: Claim, since: int, effect: Effect, job: Claim | None) -> None:
        try:
            with self.using_store():
                self.sync(at_any_cost=True, step=(claim, since))
                self.claims.set(after_step(self.claims.mine, claim, job))
                changes = self.net_changes(self.log.entries_of(claim.turn), since + 1)
                effect.add(self.store, self.root, changes)
        except ToolError as error:
            # The claim stays, so these changes are recorded and judged as soon as that can be done.
            if self.is_open:
                self.claims.mine = [replace(c, died=time.time_ns()) if c is claim else c for c in self.claims.mine]
            effect.notes.append(f"What this step changed isn't recorded yet. {error}")
        else:
            self.made |= {c.path for c in changes if c.before is None and c.path in self._git_dirs}
            self.expendable |= {c.path for c in changes if is_unsaved(c.after) and not is_unsaved(c.before)}
        effect.notes += self.notes.take()

    def settle(self, keep: Iterable[Claim] | None = None) -> None:
        """Bring everything up to date, and then hold only the claims in `keep`, if given."""
        with self.using_store():
            self.sync(at_any_cost=keep is not None)
            if keep is not None:
                self.claims.set(list(keep))

    def take_back(self, turn: TurnRef, since: int, dry_run: bool) -> bool:
        """Revert a turn's changes after `since`, if all of them can be. Returns whether it did, or would."""
        with self.using_store():
            checked_at = time.time_ns()
            self.sync(at_any_cost=True)
            plan = self.plan(UndoPlan("undo", self.log.entries_of(turn)), since + 1)
            if plan.left or dry_run:
                return not plan.left
            return not self.write(plan.steps.values(), turn, "Revert of a command before it ran again", checked_at)[1]

    def withdraw(self, claim: Claim) -> None:
        """For a step that was cancelled before it began."""
        if claim in self.held():
            with self.using_store():
                self.claims.set([held for held in self.claims.mine if held is not claim])

    def set_job(self, job: Claim | None) -> None:
        with self.using_store():
            steps = [claim for claim in self.claims.mine if claim.how != "job"]
            if not steps and not job:
                self.sync(at_any_cost=True)
            self.claims.set([*steps, job] if job else steps)

    def patrol(self) -> None:
        """Record a background command's changes now if the user's could get mixed up with them, or they are near
        anything guarded. The rest can wait.
        """
        if self.survey() is not self.settled or self.journal.has_recent():
            self.settle()

    def end_turn(self, turn: TurnRef, last_command: Claim | None, blind_since: int | None) -> Effect:
        """`blind_since` is when the turn's first command with no write log began."""
        effect = Effect()
        try:
            with self.using_store():
                if last_command and last_command.blind and self.tree.watch.active and self.tree.is_small():
                    # A write through a hard link that is removed again raises no event for the name that stays.
                    self.sync(at_any_cost=True)
                    self.tree.distrust()
                    self.sync(at_any_cost=True, extra=[last_command])
                elif self.claims.mine:
                    self.sync(at_any_cost=True)
                effect.add(self.store, self.root, changes := self.net_changes(self.log.entries_of(turn)))
                if blind_since and (unseen := self._changed_in_installed_trees(blind_since, changes)):
                    self.log.note_uncovered(self.log.entry_for(turn), unseen)
                    self.notes.waiting.append(notices.changed_unseen(unseen))
                self.log.extend(turn)
                tidy(self.store, self.max_bytes)
        except ToolError as error:
            effect.notes.append(str(error))
        self.expendable = frozenset()
        effect.notes += self.notes.post(turn.session)
        return effect

    def _changed_in_installed_trees(self, since: int, recorded: list[Change]) -> list[str]:
        """With no write log, only file times tell. A tree with many changes is named in their place."""
        known = {key for change in recorded for key in (change.path, split(change.path)[0])}
        found = []
        for top in sorted(filter(is_installed, self.closed - {change.path for change in recorded})):
            newer = {join(top, inner) if inner else top for inner in changed_since(self.root / top, since)} - known
            found += sorted(newer) if len(newer) <= _MAX_NAMED else [top]
        return found

    def net_changes(self, entries: list[LogEntry], since: int = 0) -> list[Change]:
        changes = self.log.of(entries, since)
        return significant(self.store, net(change for change in changes if not change.unclaimed).values())

    def recheck(self, keys: Iterable[str]) -> None:
        with self.tree.lock:
            self.tree.pending.name(*keys)

    def sync(
        self, at_any_cost: bool = False, extra: Iterable[Claim] = (), step: tuple[Claim, int] | None = None
    ) -> None:
        """Record every change under its claim. `at_any_cost` gives up on saving content if the disk is full.

        `step` is a step that is ending, and its place in the log.
        """
        started = time.time_ns()
        began = time.monotonic()
        running = bool(self.commands.running)
        self.commands.routine = None if running else {}
        mine = [*self.claims.mine, *extra]
        claims = [*mine, *self.claims.others()]
        traces = self._traces(claims)
        self.recheck(key for claim in claims for key in claim.paths or ())
        self.recheck([*self.journal.unwatched, *(key for _, versions in traces for key in versions)])
        layout = self.survey()
        while any(claim.how == "command" for claim in self.claims.mine) and self._unlock_folders():
            layout = self.survey()
        with self.tree.lock:
            self.journal.reconcile(self.tree.watch.take_events())
        self._keep_destroyed_saves()
        self.commands.find_shared_databases()
        self._untracked.note(layout.secrets)
        self._record(None, claims, at_any_cost, traces)
        self.journal.retire(began, self.commands.held_files() if running else None)
        self.synced_at = started
        self.passes += 1
        for claim in {claim.turn: claim for claim in claims if claim.how in ("command", "job")}.values():
            if claim.died or claim in mine:  # a live process judges its own, once the command is over
                self._guard(claim, layout)
        if step:
            self._finish_step(*step)
        self.claims.drop_dead()
        if any(claim.died for claim in self.claims.mine):
            self.claims.set([claim for claim in self.claims.mine if not claim.died])
        self._judged, self.settled = self.log.last(), self.layout

    def write(
        self, steps: Collection[Change], turn: TurnRef | None, title: str, checked_at: int | None = None
    ) -> tuple[int | None, dict[str, OSError]]:
        """Change the workspace ourselves, and record that under `turn`.

        Returns the id under which what it overwrote is kept, and the failures.
        """
        paths = {step.path for step in steps}
        # These are claimed beforehand, so that what a kill leaves half done is not taken for the user's.
        folders = {above for path in paths for above in lineage(split(path)[0]) if self.tree.covers(above)}
        claims = [Claim(turn, "tool", {*paths, *folders, *(join(key, TEMPORARY) for key in folders)})] if turn else []
        with self.store.transaction():
            recovery = keep_overwritten(self.store, title, steps)
        aside = trees_folder(self.store, recovery)
        held = self.claims.mine
        self.claims.set([*claims, *held])
        try:
            failures = Restore(self.store, self.root, aside, checked_at, self.claims.beat).run(steps)
            self.survey()
            with self.tree.lock:
                self.journal.reconcile(self.tree.watch.take_events(), ignored=paths)
            pending = Pending()
            pending.name(*paths)
            self._record(pending, claims, at_any_cost=True)
        finally:
            self.claims.set(held)
        snapshot = Snapshot(self.store)
        for step in steps:  # an unsaved file that had to be copied back has a new inode
            if is_file(step.after) and is_unsaved(step.after) and step.after and step.path not in failures:
                self.log.fill_in(step.path, step.after, snapshot.state(step.path) or step.after)
        return recovery, failures

    def plan(self, plan: UndoPlan, since: int = 0) -> UndoPlan:
        """Add the steps to a plan that only names its turns, from place `since` in a log that is up to date."""
        Planner(plan, self.store, self.root).run(self._git_dirs, since)
        return plan

    def _record(
        self, pending: Pending | None, claims: list[Claim], at_any_cost: bool, traces: Sequence[Trace] = ()
    ) -> None:
        with self.tree.lock:
            if pending is None:
                pending, self.tree.pending = self.tree.pending, Pending()
            self._git_dirs |= self.tree.git_dirs
            closed = dict(self.tree.closed)
        self.closed = frozenset(key for key, why in closed.items() if why == REBUILDABLE)
        if not pending:
            return

        def run(max_bytes: int) -> None:
            self.update = Update(self.store, self.tree, self._git_dirs, closed, self.stop)
            with self.store.transaction():
                self.update.run(pending, claims, traces, max_bytes)
            self.notes.waiting += (notices.tree_kept(*kept) for kept in self.update.kept_trees.items())
            if self.store.others_wrote() or self.update.met_unsaved:
                self.unsaved = self.update.unsaved()

        try:
            try:
                run(self.max_bytes)
            except (OSError, sqlite3.Error) as error:
                if not at_any_cost or not is_disk_full(error):
                    raise
                self.store.free_spare()
                run(0)
                self.recheck(self.unsaved)
        except BaseException:
            with self.tree.lock:
                self.tree.pending.take_back(pending)
            raise
        finally:
            self.update = None

    def _keep_destroyed_saves(self) -> None:
        """The user saved over a command's write, and the command then removed or replaced the file."""
        for key, status, content in self.journal.take_destroyed_saves():
            with suppress(sqlite3.Error), self.store.transaction():  # a full disk must not stop the checkpoint
                state = State(status.st_mode, self.store.put_bytes(content), status.st_uid, status.st_gid)
                recovery = keep_overwritten(self.store, "A save during a command", [Change(key, None, state, None)])
                self.notes.waiting.append(notices.save_kept(key, recovery))

    def _traces(self, claims: list[Claim]) -> list[Trace]:
        """The versions in this process's journal, and in those of killed ones. A step outranks a job."""
        traces: dict[int, Trace] = {}
        for claim in sorted(claims, key=lambda claim: claim.how == "job"):
            journal = claim.journal
            if journal is not None and id(journal) not in traces and (claim.died or journal is self.journal):
                traces[id(journal)] = claim, journal.take_versions()
        if id(self.journal) not in traces:
            self.journal.take_versions()  # nothing claims them
        return list(traces.values())

    def _unlock_folders(self) -> bool:
        """A folder that its owner can't read would hide its changes from undo and from the git guard."""
        with self.tree.lock:
            locked = [key for key, why in self.tree.closed.items() if why == LOCKED and key not in self.unsaved]
        opened = [key for key in locked if let_owner_read(self.root / key)]
        if opened:
            self.notes.waiting.append(notices.unlocked(opened))
        return bool(opened)

    def _guard(self, claim: Claim, layout: Layout) -> None:
        earlier = self.settled or layout
        fresh = self.log.of(self.log.entries_of(claim.turn), self._judged + 1)
        unchecked = (change for change in fresh if change.how not in ("tool", "approved", "late"))
        changes = net(c for c in unchecked if c.path[0] != "/" or self.tree.covers(c.path))
        steps = GitGuard(self.store, earlier, layout, changes).repairs(claim.granted)
        notes = []
        if not claim.died and not claim.blind:
            # The log can be fooled, and not every tier has a wall behind it.
            others = (c for c in self.log.since(self._judged + 1, [None]) if c.after and not is_dir(c.after))
            guarded = net(c for c in others if within(c.path, earlier.controls) or earlier.why_sealed(c.path))
            if suspects := GitGuard(self.store, earlier, layout, guarded).repairs(claim.granted):
                notes.append(notices.changed_by_others(sorted(step.path for step in suspects)))
        if steps:
            # Between steps the change may have been the user's, so undo stays out of it.
            turn = None if any(step.how == "job" and step.before for step in steps) else claim.turn
            recovery, failures = self.write(steps, turn, "Revert of what git or Treadle would obey")
            paths = sorted(step.path for step in steps if not is_dir(step.before or step.after)) or [steps[0].path]
            self.commands.note_reverted(paths)
            notes.append(notices.reverted(paths, recovery, sorted(failures)))
        for note in notes:
            if claim in self.claims.mine:
                self.notes.waiting.append(note)
            else:
                notices.post(self.folder, claim.turn.session, note)

    def _finish_step(self, claim: Claim, since: int) -> None:
        """Note where it wrote beyond undo's reach, and take it back if git was stopped halfway."""
        stopped_at, uncovered = self.commands.end_step()
        if uncovered:
            self.log.note_uncovered(self.log.entry_for(claim.turn), uncovered)
        if stopped_at and self.net_changes(entries := self.log.entries_of(claim.turn), since + 1):
            plan = self.plan(UndoPlan("undo", entries), since + 1)
            _, failures = self.write(plan.steps.values(), claim.turn, "Revert of a step that git left half done")
            self.notes.waiting.append(notices.git_stopped(stopped_at, sorted({*plan.left, *failures})))
