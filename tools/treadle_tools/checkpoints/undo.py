"""Undo, redo, diffs and exports: everything that reads the log back."""

import errno
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from treadle_tools.checkpoints import hunks, notices, recovery
from treadle_tools.checkpoints.changes import ChangeLog, net
from treadle_tools.checkpoints.diffs import Differ
from treadle_tools.checkpoints.effect import Effect
from treadle_tools.checkpoints.keys import join, within
from treadle_tools.checkpoints.plan import UndoPlan, is_chosen
from treadle_tools.checkpoints.recorder import Recorder
from treadle_tools.checkpoints.restore import copy_out
from treadle_tools.checkpoints.snapshot import Snapshot
from treadle_tools.checkpoints.state import State, is_dir, is_file, is_link, is_rebuildable
from treadle_tools.checkpoints.turn_ref import TurnRef
from treadle_tools.output import ToolError
from treadle_tools.text import escape_newlines

_LOCK_SECONDS = 2
_WORTH_RETRYING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
_EXPECTED = (errno.ENOTEMPTY, errno.EBUSY)  # someone else's file is in the way


class UndoHistory:
    """The recorded turns, as things to show and to take back. `name` gives a path as the user knows it."""

    def __init__(self, recorder: Recorder, name: Callable[[str], str]) -> None:
        self._recorder = recorder
        self._root = recorder.root
        self._name = name
        self._net = recorder.net_changes

    def plan_undo(self, session: str | None, back_to: int | None, only: Collection[str] | None) -> UndoPlan | None:
        with self._up_to_date() as log:
            candidates = [[entry] for entry in reversed(log.turns(session))]
            if session is not None and back_to is not None:
                self._refuse_if_pruned(session, back_to)
                candidates = [[entry for entry in log.turns(session) if entry.number >= back_to]]
            for entries in filter(None, candidates):
                if only is not None and not any(is_chosen(change.path, only) for change in log.of(entries)):
                    continue
                due = bool(self._net(entries) or log.unfinished(entries) or log.uncovered(entries))
                if due or any(change.doubtful for change in log.of(entries)):
                    plan = self._plan(UndoPlan("undo", entries, self._name, only))
                    if plan.left or (plan.steps if only is not None else due):
                        return plan
            return None

    def plan_redo(self) -> UndoPlan | None:
        with self._up_to_date() as log:
            undos = log.entries("kind = 'undo'")[-1:]
            later = log.entries("kind = 'turn' AND id > ?", undos[0].id) if undos else []
            if not undos or any(self._net([turn]) for turn in later):
                return None
            return self._plan(UndoPlan("redo", undos, self._name))

    def pieces(self, plan: UndoPlan) -> list[hunks.Piece]:
        with self._recorder.using_store():
            return list(hunks.pieces(self._recorder.store, plan, self._differ().describe, self._is_secret))

    def apply(self, preview: UndoPlan) -> UndoPlan:
        recorder = self._recorder
        recorder.recheck(preview.steps)  # a write through a memory map or another link raises no event
        with self._up_to_date() as log:
            entries = [standing for entry in preview.entries for standing in log.entries("id = ?", entry.id)]
            if len(entries) != len(preview.entries):
                raise ToolError(f"Another Treadle has changed the history since this {preview.kind} was planned.")
            checked_at = time.time_ns()
            plan = self._plan(UndoPlan(preview.kind, entries, self._name, preview.only, preview.hunks))
            for path, numbers in plan.hunks.items():
                if (step := plan.steps.get(path)) and step.before == preview.steps[path].before:
                    plan.steps[path] = hunks.with_hunks_only(recorder.store, step, numbers)
                elif step:
                    plan.withhold(plan.steps.pop(path), "it has changed since you chose")

            # Until it is finished, it counts as a part of what it takes back. So a second try goes on from there.
            whole = plan.only is None
            first = entries[0]
            turn = TurnRef(
                first.session, first.number, first.prompt, plan.kind, part_of=entries[-1].id, finished=not whole
            )
            if whole and (earlier := log.unfinished(entries)):
                turn = replace(turn, key=earlier.key)
            own = log.entry_for(turn)
            plan.recovery, failures = recorder.write(plan.steps.values(), turn, plan.title(), checked_at)
            for path, error in failures.items():
                plan.withhold(plan.steps.pop(path), (error.strerror or str(error)).lower())
                plan.failed |= error.errno not in _EXPECTED
            with recorder.store.transaction():
                log.extend(turn)
                if whole and not any(error.errno in _WORTH_RETRYING for error in failures.values()):
                    log.finish(own)
                    log.mark_undone(entries, by=own)
            plan.done = True
            plan.kept_in = recovery.keep_withheld(recorder.store, own, plan.withheld)
            notices.post(recorder.folder, turn.session, plan.notice())
            return plan

    def recoveries(self) -> list[recovery.Recovery]:
        with self._recorder.using_store():
            return recovery.recoveries(self._recorder.store)

    def recover(self, id: int, only: Collection[str] | None, destination: Path) -> list[str]:
        with self._recorder.using_store():
            try:
                return recovery.write_out(self._recorder.store, id, only, destination)
            except OSError as error:
                path = escape_newlines(str(error.filename or "all of it"))
                raise ToolError(f"Can't get back {path}: {error.strerror or 'it could not be copied'}.") from error

    def changed(self, session: str) -> list[str]:
        with self._recorded() as log:
            effect = Effect()
            effect.add(self._recorder.store, self._root, self._net(log.turns(session)))
            return sorted(map(self._name, effect.paths))

    def diff(self, session: str | None, whole: bool) -> str:
        with self._recorded() as log:
            entries = log.turns(session)
            candidates = [entries] if whole else [[entry] for entry in reversed(entries)]
            return self._differ().describe(next(filter(None, map(self._net, candidates)), []))

    def export_start(self, session: str, top: str, destination: Path) -> None:
        with self._up_to_date():
            recorder = self._recorder
            self._refuse_if_pruned(session, 0)
            states: dict[str, State | None] = {**Snapshot(recorder.store).below(top)}
            entries = recorder.log.turns(session, undone=True)
            since = net(recorder.log.since(entries[0].first)) if entries else {}
            states.update({path: change.before for path, change in since.items()})
            omitted = {path for path, state in states.items() if is_rebuildable(state)}
            if not is_dir(states.get(dot_git := join(top, ".git"))):
                omitted.add(dot_git)  # it points to a repository that isn't exported
            wanted = {
                self._name(path): state
                for path, state in states.items()
                if state and path != top and within(path, (top,)) and not within(path, omitted)
                if not is_file(state)
                or (recorder.store.has(state) and not self._recorder.secrets.is_secret(self._root, path))
            }
            try:
                for error in copy_out(recorder.store, destination, wanted).values():
                    raise error
                # Some files are secret for their content, and the workspace no longer has this version.
                for path in wanted.keys() & map(self._name, since):
                    if is_file(wanted[path]) and self._recorder.secrets.is_secret(destination, path):
                        (destination / path).unlink()
            except OSError as error:
                raise ToolError(f"Can't write the starting files to {destination}: {error.strerror}.") from error

    def export_originals(self, session: str, since: int, wanted: Callable[[str], bool], destination: Path) -> list[str]:
        with self._recorded() as log:
            changes = self._net([entry for entry in log.turns(session) if entry.number >= since])
            files = {
                change.path: change.before
                for change in changes
                if not change.git_dir and change.path[0] != "/" and wanted(change.path)
                if any(is_file(state) or is_link(state) for state in (change.before, change.after))
            }
            existed = {path: state for path, state in files.items() if state and not is_dir(state)}
            folders = {str(above): State(0o040700) for path in existed for above in Path(path).parents[:-1]}
            for path, error in copy_out(self._recorder.store, destination, folders | existed).items():
                raise ToolError(f"Can't get back the earlier {escape_newlines(path)}: {error.strerror}.")
            return sorted(files)

    @contextmanager
    def _up_to_date(self) -> Iterator[ChangeLog]:
        recorder = self._recorder
        with recorder.using_store():
            with recorder.tree.lock:
                recorder.tree.include(recorder.log.outside())  # the turn may have deleted the way there
            self._wait_for_git()
            recorder.sync(at_any_cost=True)
            yield recorder.log

    def _wait_for_git(self) -> None:
        """An editor that polls git locks the index for a moment. An older lock was left behind."""
        for git_dir in self._recorder.survey().git_dirs:
            with suppress(OSError):
                lock = self._root / git_dir / "index.lock"
                made = lock.stat().st_ctime
                while lock.exists() and abs(time.time() - made) < _LOCK_SECONDS:
                    time.sleep(0.01)

    @contextmanager
    def _recorded(self) -> Iterator[ChangeLog]:
        """Only the turns' own changes are needed, so the workspace is read only if someone has a claim on it."""
        recorder = self._recorder
        with recorder.using_store():
            if recorder.claims.mine or recorder.claims.others():
                recorder.sync(at_any_cost=True)
            yield recorder.log

    def _plan(self, plan: UndoPlan) -> UndoPlan:
        recorder = self._recorder
        with recorder.tree.lock:
            closed = set(recorder.tree.closed)
        # Nothing else looks inside a rebuildable tree, or outside the workspace.
        paths = {change.path for change in recorder.log.of(plan.entries)}
        if unwatched := {
            key for key in paths if within(key, closed) or (key[0] == "/" and not recorder.tree.covers(key))
        }:
            recorder.recheck(unwatched)
            recorder.sync(at_any_cost=True)
        return recorder.plan(plan)

    def _differ(self) -> Differ:
        return Differ(self._recorder.store, self._root, self._is_secret, self._name)

    def _is_secret(self, key: str) -> bool:
        top = Path("/") if key.startswith("/") else self._root
        return self._recorder.secrets.is_secret(top, key.lstrip("/"))

    def _refuse_if_pruned(self, session: str, back_to: int) -> None:
        if (last := self._recorder.log.pruned_through(session)) is not None and last >= back_to:
            raise ToolError(f"The checkpoints of this session up to turn {last} have been dropped to save space.")
