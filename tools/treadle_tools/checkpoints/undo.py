"""Undo, redo, diffs and exports: everything that reads the log back."""

import errno
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from treadle_tools.checkpoints import notices
from treadle_tools.checkpoints.changes import Change, LogEntry, net
from treadle_tools.checkpoints.claims import Claim, TurnRef
from treadle_tools.checkpoints.effect import Effect, leaves, significant
from treadle_tools.checkpoints.keys import ROOT, within
from treadle_tools.checkpoints.plan import UndoPlan
from treadle_tools.checkpoints.planner import fill
from treadle_tools.checkpoints.recorder import Recorder
from treadle_tools.checkpoints.restore import copy_out
from treadle_tools.checkpoints.snapshot import Snapshot
from treadle_tools.checkpoints.state import State, is_dir, is_file, is_link, is_rebuildable
from treadle_tools.disk.diff import unified
from treadle_tools.output import ToolError
from treadle_tools.text import escape_newlines

MAX_DIFF_FILE_BYTES = 16 * 2**20
MAX_DIFF_CHARACTERS = 8 * 2**20
_WORTH_RETRYING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
_EXPECTED = (errno.ENOTEMPTY, errno.EBUSY)  # someone else's file is in the way


class UndoHistory:
    """The recorded turns, as things to show and to take back."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._root = recorder.root

    def plan_undo(self, session: str | None, back_to: int | None) -> UndoPlan | None:
        with self._up_to_date():
            candidates = [[entry] for entry in reversed(self._turns(session))]
            if session is not None and back_to is not None:
                self._refuse_if_pruned(session, back_to)
                candidates = [[entry for entry in self._turns(session) if entry.number >= back_to]]
            for entries in filter(None, candidates):
                changed = bool(self._net(entries))
                if changed or any(change.doubtful for change in self._recorder.log.of(entries)):
                    plan = self._plan("undo", entries)
                    if changed or plan.left:
                        return plan
            return None

    def plan_redo(self) -> UndoPlan | None:
        with self._up_to_date():
            undos = self._recorder.log.entries("kind = 'undo'")[-1:]
            later = self._recorder.log.entries("kind = 'turn' AND id > ?", undos[0].id) if undos else []
            return self._plan("redo", undos) if undos and not any(self._net([turn]) for turn in later) else None

    def apply(self, preview: UndoPlan) -> UndoPlan:
        recorder = self._recorder
        recorder.tree.distrust()
        with self._up_to_date():
            entries = [standing for entry in preview.entries for standing in recorder.log.entries("id = ?", entry.id)]
            if len(entries) != len(preview.entries):
                raise ToolError(f"Another Treadle has changed the history since this {preview.kind} was planned.")
            checked_at = time.time_ns()
            plan = self._plan(preview.kind, entries)
            turn = TurnRef(entries[0].session, entries[0].number, entries[0].prompt, plan.kind)
            failures = recorder.write(list(plan.steps.values()), Claim(turn, "tool"), checked_at)
            for path, error in failures.items():
                step = plan.steps.pop(path)
                plan.left[path] = (error.strerror or str(error)).lower()
                plan.withheld.update({path: step.after} if step.after else {})
                plan.failed |= error.errno not in _EXPECTED
            with recorder.store.transaction():
                own = recorder.log.entry_for(turn)
                if not any(error.errno in _WORTH_RETRYING for error in failures.values()):
                    recorder.log.mark_undone(entries, by=own)
            plan.done, plan.kept_in = True, recorder.keep(own, plan.withheld)
            notices.post(recorder.folder, turn.session, plan.notice())
            return plan

    def changed(self, session: str) -> list[str]:
        with self._recorded():
            effect = Effect()
            effect.add(self._root, self._net(self._turns(session)))
            return effect.paths

    def diff(self, session: str | None) -> str:
        with self._recorded():
            entries = self._turns(session)
            candidates = [[entry] for entry in reversed(entries)] if session is None else [entries]
            changes: list[Change] = next(filter(None, map(self._net, candidates)), [])
            parts = []
            size = 0
            for change in sorted(leaves([change for change in changes if not change.git_dir]), key=lambda c: c.path):
                parts.append(self._describe(change) if size < MAX_DIFF_CHARACTERS else _remark(change, "not shown"))
                size += len(parts[-1])
            git_dirs = sorted({change.git_dir for change in changes if change.git_dir})
            return "".join([*parts, *(f"Changed {escape_newlines(folder)}: git's own files\n" for folder in git_dirs)])

    def export_start(self, session: str, destination: Path) -> None:
        with self._up_to_date():
            recorder = self._recorder
            self._refuse_if_pruned(session, 0)
            states: dict[str, State | None] = {**Snapshot(recorder.store).below(ROOT)}
            entries = recorder.log.entries("kind = 'turn' AND session = ?", session, undone=True)
            since = net(recorder.log.since(entries[0].first)) if entries else {}
            states.update({path: change.before for path, change in since.items()})
            omitted = {path for path, state in states.items() if is_rebuildable(state)}
            if not is_dir(states.get(".git")):
                omitted.add(".git")  # it points to a repository that isn't exported
            wanted = {
                path: state
                for path, state in states.items()
                if state and path != ROOT and path[0] != "/" and not within(path, omitted)
                if not is_file(state)
                or (recorder.store.has(state) and not self._recorder.secrets.is_secret(self._root, path))
            }
            try:
                for error in copy_out(recorder.store, destination, wanted).values():
                    raise error
                # Some files are secret for their content, and the workspace no longer has this version.
                for path in since.keys() & wanted.keys():
                    if is_file(wanted[path]) and self._recorder.secrets.is_secret(destination, path):
                        (destination / path).unlink()
            except OSError as error:
                raise ToolError(f"Can't write the starting files to {destination}: {error.strerror}.") from error

    def export_originals(self, session: str, since: int, wanted: Callable[[str], bool], destination: Path) -> list[str]:
        with self._recorded():
            changes = self._net([entry for entry in self._turns(session) if entry.number >= since])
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
    def _up_to_date(self) -> Iterator[None]:
        recorder = self._recorder
        with recorder.using_store():
            with recorder.tree.lock:
                recorder.tree.include(recorder.log.outer_git_dirs())  # the turn may have deleted the way there
            recorder.sync(at_any_cost=True)
            yield

    @contextmanager
    def _recorded(self) -> Iterator[None]:
        """Only the turns' own changes are needed, so the workspace is read only if someone has a claim on it."""
        recorder = self._recorder
        with recorder.using_store():
            if recorder.claims.mine or recorder.claims.others():
                recorder.sync(at_any_cost=True)
            yield

    def _plan(self, kind: Literal["undo", "redo"], entries: list[LogEntry]) -> UndoPlan:
        recorder = self._recorder
        with recorder.tree.lock:
            closed = set(recorder.tree.closed)
        # A file tool can write inside a rebuildable tree, where nothing else looks.
        if closed and (unwatched := {c.path for c in recorder.log.of(entries) if within(c.path, closed)}):
            recorder.recheck(unwatched)
            recorder.sync(at_any_cost=True)
        return fill(UndoPlan(kind, entries), recorder.store, self._root)

    def _turns(self, session: str | None) -> list[LogEntry]:
        log = self._recorder.log
        return (
            log.entries("kind = 'turn'") if session is None else log.entries("kind = 'turn' AND session = ?", session)
        )

    def _net(self, entries: list[LogEntry]) -> list[Change]:
        changes = (change for change in self._recorder.log.of(entries) if not change.doubtful)
        return significant(self._recorder.store, net(changes).values())

    def _refuse_if_pruned(self, session: str, back_to: int) -> None:
        if (last := self._recorder.log.pruned_through(session)) is not None and last >= back_to:
            raise ToolError(f"The checkpoints of this session up to turn {last} have been dropped to save space.")

    def _describe(self, change: Change) -> str:
        before = change.before
        after = change.after
        if before and after and before.ref == after.ref and stat.S_IFMT(before.mode) == stat.S_IFMT(after.mode):
            return _remark(change, _modes(before, after))
        if all(state is None or is_dir(state) for state in (before, after)):
            return _remark(change, "a folder")
        if self._recorder.secrets.is_secret(self._root, change.path):
            return _remark(change, "a secret file, not shown")
        contents: list[bytes | None] = []
        for state in (before, after):
            content = self._recorder.store.content(state, MAX_DIFF_FILE_BYTES)
            if content is None and is_file(state):
                return _remark(change, "too large to show")
            contents.append(b"link to " + state.ref + b"\n" if state and is_link(state) else content)
        text = unified(change.path, *contents) or _remark(change, "not a regular file")
        if before and after and is_file(before) and is_file(after) and before.mode != after.mode:
            text = _remark(change, _modes(before, after)) + text
        return text


def _modes(before: State, after: State) -> str:
    return f"mode {stat.S_IMODE(before.mode):o} to {stat.S_IMODE(after.mode):o}"


def _remark(change: Change, words: str) -> str:
    verb = "Created" if change.before is None else "Changed" if change.after else "Deleted"
    return f"{verb} {escape_newlines(change.path)}: {words}\n"
