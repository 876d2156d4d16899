"""Writes saved states to disk: back into the workspace, or into a fresh folder."""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from treadle_tools.checkpoints.changes import Change
from treadle_tools.checkpoints.keys import lineage, parent_of, parents_first, split
from treadle_tools.checkpoints.rebuildable import is_installed
from treadle_tools.checkpoints.state import CHUNKS, State, is_dir, is_file, is_link, is_rebuildable, is_unsaved
from treadle_tools.checkpoints.store import Store
from treadle_tools.disk.copying import link_or_copy

TEMPORARY = ".treadle-restoring"  # one name, so that the next attempt clears what a killed one left


def is_set_aside(step: Change) -> bool:
    """Whether it removes an installed tree. Nothing has saved that, and the user may have edited it."""
    return is_rebuildable(step.before) and not is_dir(step.after) and is_installed(step.path)


def copy_out(store: Store, destination: Path, states: dict[str, State]) -> dict[str, OSError]:
    destination.mkdir(parents=True, exist_ok=True)
    steps = (Change(key.lstrip("/"), None, None, state) for key, state in states.items())
    return Restore(store, destination).run(steps)


def let_owner_read(folder: Path) -> bool:
    """Whether that was both needed and possible."""
    with suppress(OSError):
        mode = os.lstat(folder).st_mode
        if stat.S_ISDIR(mode) and ~mode & 0o500:
            os.chmod(folder, stat.S_IMODE(mode) | 0o500)
            return True
    return False


@dataclass
class Restore:
    """One pass that writes a list of changes to disk."""

    _store: Store
    _root: Path
    _aside: Path | None = None  # where installed trees are moved to. With none, it fills a fresh folder with copies
    _checked_at: int | None = None  # a file that was written after this time is left alone
    _beat: Callable[[], None] = lambda: None  # called after each write
    _failures: dict[str, OSError] = field(default_factory=dict)
    _opened: set[str] = field(default_factory=set)
    _modes: dict[str, int] = field(default_factory=dict)  # set last, since a folder may be read-only

    def run(self, changes: Iterable[Change]) -> dict[str, OSError]:
        """Take each path from its `before` to its `after`, and return the failures."""
        steps = sorted(changes, key=lambda step: parents_first(step.path))
        for step in reversed(steps):
            if step.before and (step.after is None or is_dir(step.before) != is_dir(step.after)):
                self._attempt(self._remove, step)
        for step in steps:
            if step.after and step.path not in self._failures:
                self._attempt(self._make, step)
        for key in sorted(self._modes, key=parents_first, reverse=True):
            with suppress(OSError), parent_of(self._root, key) as (folder, name):
                if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
                    os.chmod(name, stat.S_IMODE(self._modes[key]), dir_fd=folder)
            self._beat()
        return self._failures

    def _attempt(self, action: Callable[[Change, int | None, str], None], step: Change) -> None:
        try:
            self._open_up(split(step.path)[0])
            with parent_of(self._root, step.path, create=step.after is not None) as (folder, name):
                self._refuse_if_newer(folder, name)
                if step.before and is_file(step.before) and is_unsaved(step.before):
                    with suppress(FileNotFoundError):
                        self._store.hold(step.before.ref, folder, name)  # or undo would destroy the only copy
                action(step, folder, name)
        except OSError as error:
            if step.after or not isinstance(error, FileNotFoundError):
                self._failures[step.path] = error
        self._beat()

    def _open_up(self, innermost: str) -> None:
        """Make our own folders writable for the time being."""
        if innermost in self._opened:
            return
        for key in [innermost] if innermost.startswith("/") else reversed(list(lineage(innermost))):
            if key not in self._opened:
                self._opened.add(key)
                with suppress(OSError), parent_of(self._root, key) as (folder, name):
                    mode = os.lstat(name, dir_fd=folder).st_mode
                    if stat.S_ISDIR(mode) and ~mode & stat.S_IRWXU:
                        os.chmod(name, stat.S_IMODE(mode) | stat.S_IRWXU, dir_fd=folder)
                        self._modes.setdefault(key, mode)

    def _refuse_if_newer(self, folder: int | None, name: str) -> None:
        if self._checked_at is not None:
            with suppress(FileNotFoundError):
                status = os.lstat(name, dir_fd=folder)
                if not stat.S_ISDIR(status.st_mode) and min(status.st_mtime_ns, status.st_ctime_ns) > self._checked_at:
                    raise OSError(errno.EBUSY, "it changed just now")

    def _remove(self, step: Change, folder: int | None, name: str) -> None:
        if self._aside and is_set_aside(step):
            (target := self._aside / step.path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self._root / step.path, target)
        elif is_rebuildable(step.before):
            shutil.rmtree(name, dir_fd=folder)
        elif is_dir(step.before):
            os.rmdir(name, dir_fd=folder)
        else:
            os.unlink(name, dir_fd=folder)

    def _make(self, step: Change, folder: int | None, name: str) -> None:
        before = step.before
        after = step.after
        assert after
        if is_dir(after):
            if not is_dir(before):
                with suppress(FileExistsError):
                    os.mkdir(name, 0o700, dir_fd=folder)
                _give_back(after, folder, name)
            self._modes[step.path] = after.mode
        elif before and is_file(before) and is_file(after) and before.ref == after.ref:
            if stat.S_ISREG(os.lstat(name, dir_fd=folder).st_mode):
                os.chmod(name, stat.S_IMODE(after.mode), dir_fd=folder)
        else:
            try:
                try:
                    self._write(after, folder)
                except FileExistsError:
                    os.unlink(TEMPORARY, dir_fd=folder)
                    self._write(after, folder)
                os.rename(TEMPORARY, name, src_dir_fd=folder, dst_dir_fd=folder)
            except BaseException:
                with suppress(OSError):
                    os.unlink(TEMPORARY, dir_fd=folder)
                raise

    def _write(self, state: State, folder: int | None) -> None:
        if is_link(state):
            os.symlink(state.ref, TEMPORARY, dir_fd=folder)
        elif not is_file(state):
            os.mkfifo(TEMPORARY, 0o600, dir_fd=folder)
        elif self._aside and not state.ref.startswith(CHUNKS):
            link_or_copy(None, str(self._store.link_path(state.ref)), TEMPORARY, folder)
        else:
            with open(os.open(TEMPORARY, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                for chunk in self._store.chunks(state.ref):
                    file.write(chunk)
                    self._beat()
                file.flush()
                _give_back(state, folder, TEMPORARY)
                os.fchmod(file.fileno(), stat.S_IMODE(state.mode))
            return
        _give_back(state, folder, TEMPORARY)
        if not is_link(state):
            os.chmod(TEMPORARY, stat.S_IMODE(state.mode), dir_fd=folder)


def _give_back(state: State, folder: int | None, name: str) -> None:
    """To its owner and group, as far as we may."""
    with suppress(OSError):
        os.chown(name, state.uid, state.gid, dir_fd=folder, follow_symlinks=False)
