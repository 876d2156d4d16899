"""What is known of the agent's running commands, besides the paths in the journal."""

import os
import time
from collections.abc import Iterable

from treadle_tools.checkpoints.journal import Journal
from treadle_tools.checkpoints.tree import FileTree
from treadle_tools.disk.open_files import holders, main_file, sandboxed_processes
from treadle_tools.sandbox.writes import WriteLog

_BUSY_SECONDS = 0.02
_PATHS_WHILE_BUSY = 100


class Commands:
    """The commands that can write, from their start to their end. The write monitor adds what it sees them do."""

    def __init__(self, tree: FileTree, journal: Journal) -> None:
        self._tree = tree
        self._root = tree.root
        self._journal = journal
        self.running: set[WriteLog] = set()
        self.stopped_git: str | None = None  # a path that git had to change, and couldn't
        self.written_by_git: set[str] = set()  # guarded paths that git did change
        self.uncovered: set[str] = set()  # granted paths that were written, where undo doesn't follow
        self.too_busy: set[str] = set()  # the granted paths in which undo has stopped following
        # The paths written since the last checkpoint, and whether each existed. None unless all are ordinary ones.
        self.routine: dict[str, bool] | None = None

    def has_blind_job(self) -> bool:
        """Whether a background command keeps no write log. One that was never announced keeps none."""
        jobs = [log for log in list(self.running) if log.background]
        return not jobs or not all(log.complete for log in jobs)

    def needs_follow_up(self) -> bool:
        """Whether the step must be taken back, or has written where undo doesn't follow."""
        return bool(self.stopped_git or self.uncovered)

    def end_step(self) -> tuple[str | None, set[str]]:
        """Return `stopped_git` and `uncovered`, and start afresh."""
        found = self.stopped_git, self.uncovered
        self.stopped_git = None
        self.uncovered = set()
        self.written_by_git = set()
        return found

    def note_reverted(self, paths: list[str]) -> None:
        """If the guard reverts a file that git wrote, git's work is half done, just as if it had been refused."""
        self.stopped_git = self.stopped_git or next((path for path in paths if path in self.written_by_git), None)

    def held_files(self) -> set[str]:
        """The journal's files that a command still has open. It can write to them with no further call."""
        return self._held_among(self._journal.opened())

    def note_closed_files(self) -> None:
        """Tell the journal which paths the commands are done with, so that a later change shows as someone else's."""
        now = time.monotonic()
        keys = self._journal.unsettled()
        if now - self._journal.latest < _BUSY_SECONDS:  # this thread would hold up the one that answers their calls
            keys = keys[:_PATHS_WHILE_BUSY]
        else:
            with self._tree.lock:
                self._tree.watch.collect()
        self._journal.settle(keys, self._held_among(keys), now)

    def _held_among(self, keys: Iterable[str]) -> set[str]:
        if not (paths := {os.path.join(self._root, key): key for key in keys}):
            return set()
        return {paths[holder.path] for holder in holders(paths, sandboxed_processes()) if holder.writing}

    def find_shared_databases(self) -> None:
        """A server writes through descriptors that stay open, so no event tells its writes from a command's."""
        opened = self._journal.opened()
        databases = {main_file(key) for key in opened if main_file(key) != key}
        files = {str(self._root / key): key for key in databases}
        if found := [holder for holder in holders(files) if holder.writing]:
            ours = sandboxed_processes()
            shared = {files[holder.path] for holder in found if holder.pid not in ours}
            self._journal.share(*(key for key in opened if main_file(key) in shared))
