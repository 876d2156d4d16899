"""Sees each write of a command before it happens, on the thread that answers the call.

Most writes need only a line in the journal. The rest go to `git_writes` and the `saver` first.
"""

import errno
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from treadle_tools.checkpoints import notices
from treadle_tools.checkpoints.agent_files import AT_THE_TOP
from treadle_tools.checkpoints.git_dirs import GIT_DIR_PARTS
from treadle_tools.checkpoints.git_writes import GitWrites
from treadle_tools.checkpoints.keys import key_of, lineage, split, within
from treadle_tools.checkpoints.provenance import note_if_commit
from treadle_tools.checkpoints.rebuildable import CACHES, is_scratch, may_be_rebuildable
from treadle_tools.checkpoints.recorder import Recorder
from treadle_tools.checkpoints.saver import EVENTS, CannotSave, Saver
from treadle_tools.checkpoints.state import CLOCK_SLACK_NS
from treadle_tools.checkpoints.tree import MAX_FILE_BYTES
from treadle_tools.checkpoints.watch import Event
from treadle_tools.git import lfs
from treadle_tools.grants import Grants
from treadle_tools.sandbox.writes import Write, WriteLog

# Names that git or another agent may act on, wherever they are.
_NOTEWORTHY = frozenset({*lfs.HOOKS, *GIT_DIR_PARTS, ".git", *AT_THE_TOP})

# What a write needs, judged once for each folder.
# none: nothing, as undo doesn't follow it
# note: a line in the journal
# new: the same, but no checkpoint has seen the folder, so a file that is already there must be saved
# full: a closer look by `git_writes` and the `saver`
_Care = Literal["none", "note", "new", "full"]


class WriteMonitor:
    """The `WriteObserver` of a workspace's commands."""

    def __init__(
        self, recorder: Recorder, grants: Grants, began: Callable[[WriteLog], None], ended: Callable[[WriteLog], None]
    ) -> None:
        self._began = began
        self._ended = ended
        self._recorder = recorder
        self._journal = recorder.journal
        self._tree = recorder.tree
        self._root = recorder.root
        self._inside = f"{str(recorder.root).rstrip('/')}/"
        self._grants = grants
        self._care: dict[str, _Care] = {}  # by folder
        self._saver = Saver(recorder, grants, self._care.clear)
        self._git = GitWrites(recorder, grants, self._saver)
        self._layout = recorder.layout
        self._pass = 0

    def began(self, log: WriteLog) -> None:
        self._recorder.notes.told.clear()
        self._care.clear()  # the grants may have changed
        self._recorder.commands.running.add(log)
        self._began(log)

    def ended(self, log: WriteLog) -> None:
        self._recorder.commands.running.discard(log)
        self._ended(log)

    def before(self, log: WriteLog, write: Write) -> int | None:
        if write.source:
            note_if_commit(self._recorder.folder, write)
        if log.root != self._inside[:-1]:
            if not write.refused and self._is_under_overlay(log, write):
                return None  # it goes to an upper layer, which the copy itself compares
            write = replace(
                write, path=self._real(log, write.path), source=write.source and self._real(log, write.source)
            )
        with self._journal.lock:
            self._keep_up()
            if write.kind == "time":  # or the file would look as if the user had saved it
                if self._journal.has(path := write.path.removeprefix(self._inside)):
                    self._journal.add(path)
                return None
            if write.found and write.kind in ("remove", "move") and "/.git/" not in write.path:
                self._journal.keep_if_saved_since(write.path.removeprefix(self._inside), write.found)
            if self._note_if_routine(write):
                return None
            key = self._key(write.path, write.found)
            source = self._key(write.source, write.source_found) if write.source else None
            if key or source:
                self._recorder.commands.routine = None
            if (answer := self._git.judge(write, key, source, background=log.background)) is not None:
                return answer
            if key is None and not write.refused:
                self._saver.note_uncovered(write.path)
            if write.refused:  # it can get through all the same, if an editor's save has taken a mount away
                for end in filter(None, (key, source if write.kind == "move" else None)):
                    self._journal.add(end)
            elif key or source:
                try:
                    return self._saver.prepare(write, key, source)
                except CannotSave as error:
                    self._recorder.notes.tell_once(notices.unsaved_refused(error.key, str(self._root / error.key)))
                    return errno.EROFS
        return None

    def _keep_up(self) -> None:
        recorder = self._recorder
        if self._pass != recorder.passes:
            self._saver.start_over()
        elif self._layout is recorder.layout:
            return
        self._pass = recorder.passes
        self._layout = recorder.layout
        self._care.clear()

    def _note_if_routine(self, write: Write) -> bool:
        """Deal with a call for which nothing must be saved or vetted first. Most are such, so it has to be quick."""
        if write.refused:
            return False
        key = write.path.removeprefix(self._inside)
        care = self._care_for(key, write.found)
        if write.source is None:
            if care == "note":
                self._note(key, write.found, EVENTS.get(write.kind))
            return care != "full"
        source = write.source.removeprefix(self._inside)
        moves_file = write.kind == "move" and write.source_found and not stat.S_ISDIR(write.source_found.st_mode)
        if not moves_file or care == "full" or self._care_for(source, write.source_found) != care:
            return False
        if care == "note":
            self._note(key, write.found, "arrived")
            self._note(source, write.source_found, "removed")
            self._journal.join(source, key)
        return True

    def _note(self, key: str, found: os.stat_result | None, event: Event | None) -> None:
        self._journal.add(key, event)
        if (routine := self._recorder.commands.routine) is not None:
            routine.setdefault(key, found is not None)

    def _care_for(self, key: str, found: os.stat_result | None) -> _Care:
        layout = self._layout
        recorder = self._recorder
        if layout is None or key in layout.pinned or key in layout.secrets or key in recorder.closed:
            return "full"
        folder, name = split(key)
        if name in _NOTEWORTHY or key == self._inside[:-1]:
            return "full"
        if (care := self._care.get(folder)) is None:
            care = self._care[folder] = self._care_in(folder)
        if care == "full" or (found and found.st_nlink > 1 and not stat.S_ISDIR(found.st_mode)):
            return "full"
        if care == "none":
            return care
        if found is None or self._journal.is_open_ended(key):
            return "note"
        is_saved = (
            care == "note"
            and key not in self._journal.versions
            and (stat.S_ISDIR(found.st_mode) or found.st_ctime_ns <= recorder.synced_at - CLOCK_SLACK_NS)
            and found.st_size <= MAX_FILE_BYTES
            and not within(key, recorder.unsaved)
        )
        return "note" if is_saved else "full"

    def _care_in(self, folder: str) -> _Care:
        """This runs before the first write in a folder, so it is also the time to start watching a new one."""
        layout = self._layout
        assert layout
        if not self._tree.covers(folder):
            granted = self._grants.values("write")
            return "full" if any(within(folder, [grant]) or split(grant)[0] == folder for grant in granted) else "none"
        if layout.is_guarded(folder):
            return "full"
        if top := self._saver.tree_around(folder):
            return "none" if self._saver.is_ignored(folder) or is_scratch(f"{folder[len(top) + 1 :]}/") else "full"
        unlisted = [split(above)[1] for above in lineage(folder) if not self._tree.knows(above)]
        if not CACHES.isdisjoint(unlisted):
            return "none"
        if any(map(may_be_rebuildable, unlisted)):
            self._recorder.commands.routine = None
        elif unlisted:
            self._tree.watch.count_in(folder, str(self._root / folder))
        return "note" if self._tree.is_recorded(folder) else "new"

    def _is_under_overlay(self, log: WriteLog, write: Write) -> bool:
        """A private copy is on one device, but for its heavy trees."""
        with suppress(OSError):
            if write.path.startswith(f"{log.root}/"):
                return (
                    os.stat(f"/proc/{write.pid}/root{os.path.dirname(write.path)}").st_dev != self._root.stat().st_dev
                )
        return False

    def _real(self, log: WriteLog, path: str) -> str:
        """A private copy is shown to its commands at the path of the original."""
        return str(self._root) + path.removeprefix(log.root) if f"{path}/".startswith(f"{log.root}/") else path

    def _key(self, path: str, found: os.stat_result | None) -> str | None:
        """None if undo doesn't follow the path."""
        key = path[len(self._inside) :] if path.startswith(self._inside) else key_of(self._root, path)
        if self._tree.covers(key):
            return key
        grant = self._saver.grant_around(path)
        if not grant or grant in self._recorder.commands.too_busy or self._tree.is_own(key):
            return None
        try:  # the sandbox may show something else there, such as its own home
            real = os.lstat(path)
        except OSError:
            return None if found else key
        return key if found and os.path.samestat(found, real) else None
