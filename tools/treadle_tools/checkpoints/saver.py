"""Saves what a command is about to change and no snapshot holds, as versions in the journal.

That is a file that is too large, one in `node_modules` or a granted folder, or one just saved or moved by the user.
"""

import errno
import os
import shutil
import stat
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from treadle_tools.checkpoints import notices
from treadle_tools.checkpoints.git_dirs import git_dir_around, is_object
from treadle_tools.checkpoints.journal import Version
from treadle_tools.checkpoints.keys import contents, join, key_of, lineage, parent_of, split, within
from treadle_tools.checkpoints.rebuildable import CACHES, is_installed, is_scratch
from treadle_tools.checkpoints.recorder import Recorder
from treadle_tools.checkpoints.state import CLOCK_SLACK_NS, REBUILDABLE, REPLACED, How, State, identity, state_of
from treadle_tools.checkpoints.tree import MAX_FILE_BYTES
from treadle_tools.checkpoints.watch import Event
from treadle_tools.disk.copying import copy_file, link_or_copy
from treadle_tools.disk.safe_path import open_in
from treadle_tools.disk.spelling import as_listed
from treadle_tools.grants import Grant, Grants
from treadle_tools.sandbox.writes import Write

MAX_TREE_CHANGES = 2000  # that are followed one by one in an installed tree or a granted folder, in each step
EVENTS: dict[str, Event] = {"open": "written", "move": "arrived", "remove": "removed"}


class CannotSave(Exception):
    """A write has to be refused, as it would destroy the only copy of something."""

    def __init__(self, key: str) -> None:
        self.key = key


class Saver:
    """Prepares for one write at a time, with the journal locked. It calls `regroup` when folders change their kind."""

    def __init__(self, recorder: Recorder, grants: Grants, regroup: Callable[[], None]) -> None:
        self._recorder = recorder
        self._journal = recorder.journal
        self._tree = recorder.tree
        self._root = recorder.root
        self._grants = grants
        self._regroup = regroup
        self._changes_in: Counter[str] = Counter()  # for each installed tree or granted folder
        self._linked: dict[int, set[str]] = {}  # by inode, the names that commands have hard-linked

    def start_over(self) -> None:
        """After a checkpoint."""
        self._changes_in.clear()
        self._linked.clear()

    def grant_around(self, path: str) -> str | None:
        granted = self._grants.values("write")
        return next((above for above in (*lineage(path), "/") if above in granted), None)

    def prepare(self, write: Write, key: str | None, source: str | None) -> int | None:
        found = write.found
        if write.kind == "move":
            self._move(write, key, source)
        elif key:
            in_place = write.kind in ("open", "alter")
            self._touch(key, found, EVENTS.get(write.kind), in_place=in_place)
            linked = in_place and found is not None and found.st_nlink > 1 and stat.S_ISREG(found.st_mode)
            if linked and found and self._mind_other_names(key, found) and write.mode is not None:
                with parent_of(self._root, key) as (folder, name), open_in(folder, name) as file:
                    os.fchmod(file.fileno(), write.mode)  # the call may name the old file, by its descriptor
                return 0
            if source and write.source_found:
                self._linked.setdefault(write.source_found.st_ino, set()).update((key, source))
        return None

    def _move(self, write: Write, key: str | None, source: str | None) -> None:
        assert write.source and write.source_found
        exact = key and source and not stat.S_ISDIR(write.source_found.st_mode) and self._is_traced(key)
        if exact and key:
            # Git replaces its files whole and under a lock, so both versions are exactly known.
            self.version_now(key, write.found, None)
            self.version_now(key, write.source_found, "logged", source)
            self._journal.add(key, "arrived")
        elif key:
            self._touch(key, write.found, "arrived")
        if source in self._recorder.closed and source:
            if self._changes_in[source] <= MAX_TREE_CHANGES:
                self._replace_tree(source)
        elif source:
            self._touch(source, write.source_found, "removed", stays=True)
        if key and source and not exact:
            self._join(source, key)
        if stat.S_ISDIR(write.source_found.st_mode):
            self._move_contents(write.source if source else f"/proc/{write.pid}/root{write.source}", key, source)

    def _move_contents(self, folder: str, key: str | None, source: str | None) -> None:
        ends = [end for end in (key, source) if end]
        self._tree.watch.stop_counting()  # they would come under the old names
        self._regroup()
        if source not in self._recorder.closed and not all(map(self.is_ignored, ends)):
            for inner, status in contents(folder):
                if source:
                    self._touch(join(source, inner), status, None, stays=True)
                if key:
                    self._touch(join(key, inner), None, None)
                if key and source:
                    self._join(join(source, inner), join(key, inner))
        layout = self._recorder.layout
        for end in ends:  # whatever turns up in a place that git obeys is the command's, and is judged
            if layout and (end in layout.pinned or layout.is_guarded(end)):
                self._journal.add_tree(end)

    def _join(self, source: str, target: str) -> None:
        with suppress(KeyError):  # one of them is in a tree that isn't followed
            self._journal.join(source, target)

    def _touch(
        self, key: str, found: os.stat_result | None, event: Event | None, in_place: bool = False, stays: bool = False
    ) -> None:
        """Note a call on a path. If it `stays`, the file lives on under another name."""
        journal = self._journal
        recorder = self._recorder
        top = self.tree_around(key)
        if top and not self._follows(top, key, event):
            return
        first = not journal.has(key)
        versions = journal.versions.get(key)
        # A small file that lives on is copied, since a link to it would look like a second name.
        copy = in_place or (stays and found is not None and found.st_size <= MAX_FILE_BYTES)
        newer = False
        plain = found is not None and stat.S_ISREG(found.st_mode)
        if event == "removed" and plain and not key.endswith(".lock") and self._is_traced(key):
            self.version_now(key, found, None)
            self.version_now(key, None, "logged")
        elif versions and versions[-1].how:
            self.version_now(key, found, None, copy=copy)
        elif first and top:
            self.version_now(key, found, None, copy=copy)
            journal.unwatched.add(key)
        elif first and found and not stat.S_ISDIR(found.st_mode):
            newer = found.st_ctime_ns > recorder.synced_at - CLOCK_SLACK_NS
            unsaved = found.st_size > MAX_FILE_BYTES or within(key, recorder.unsaved)
            if newer or unsaved or not self._tree.is_recorded(split(key)[0]):
                key = key if key[0] == "/" else key_of(self._root, as_listed(self._root / key, self._root))
                if not journal.has(key):
                    self.version_now(key, found, None, copy=copy)
        journal.add(key, event)
        if newer and found and found.st_ctime_ns > recorder.synced_at:
            journal.forgive(key)

    def tree_around(self, key: str) -> str | None:
        """The rebuildable tree or granted folder that a path is in. No snapshot looks in those."""
        if key[0] == "/" and not self._tree.covers(key):
            return self.grant_around(key)
        closed = self._recorder.closed
        return next((above for above in lineage(key) if above in closed), None) if closed else None

    def is_ignored(self, key: str) -> bool:
        top = self.tree_around(key)
        is_output = top is not None and top in self._recorder.closed and not is_installed(top)
        return is_output or (top is not None and self._changes_in[top] > MAX_TREE_CHANGES)

    def _follows(self, top: str, key: str, event: Event | None) -> bool:
        """Whether a write in such a tree is saved like any other: not build output, caches or a reinstall."""
        rebuildable = top in self._recorder.closed
        if key == top and rebuildable:
            if event == "removed" and self._changes_in[top] and not self.is_ignored(top):
                return True  # all that it held has been saved
            self._journal.add(key, event)
            return False
        inner = key[len(top) + 1 :]
        if self.is_ignored(key) or (is_scratch(inner) if rebuildable else not CACHES.isdisjoint(inner.split("/")[:-1])):
            return False
        if split(key)[1] in CACHES:
            return True
        if not self._journal.has(key):
            self._changes_in[top] += 1
        if self._changes_in[top] <= MAX_TREE_CHANGES:
            return True
        if rebuildable:
            self._replace_tree(top)
        else:
            self._stop_following(top)
            self._recorder.commands.too_busy.add(top)
            self.note_uncovered(top)
        return False

    def _replace_tree(self, top: str) -> None:
        """Treat a rebuildable tree as one path from here on. An installed one may hold edits, so it is kept whole."""
        kept = self._link_tree(top) if is_installed(top) else None
        self._stop_following(top)
        with suppress(OSError):
            mode = os.lstat(self._root / top).st_mode
            self._journal.set_versions(top, [Version(State(mode, REPLACED), copy=kept)])
            self._journal.add(top)

    def _stop_following(self, top: str) -> None:
        journal = self._journal
        self._changes_in[top] = MAX_TREE_CHANGES + 1
        self._regroup()
        for key in [key for key in journal.versions if key.startswith(f"{top}/")]:
            journal.set_versions(key, [])
            journal.unwatched.discard(key)

    def _link_tree(self, top: str) -> str | None:
        """Hard-link the tree's files, as the step found them, into the journal. Returns the name of that folder."""
        journal = self._journal
        found = {key: versions[0] for key, versions in journal.versions.items() if key.startswith(f"{top}/")}
        files = {
            inner: f"{self._root / top}/{inner}"
            for inner, status in contents(self._root / top)
            if not stat.S_ISDIR(status.st_mode) and not is_scratch(inner) and f"{top}/{inner}" not in found
        }
        files |= {key[len(top) + 1 :]: f"{journal.folder}/{first.copy}" for key, first in found.items() if first.copy}
        try:
            target = journal.new_copy()
            for folder in {inner.rpartition("/")[0] for inner in files}:
                os.makedirs(target / folder, exist_ok=True)
        except OSError:
            return None
        for inner, path in files.items():
            with suppress(OSError):
                link_or_copy(None, path, f"{target}/{inner}")
        for key, first in found.items():
            if first.state and stat.S_ISLNK(first.state.mode):
                with suppress(OSError):
                    (link := target / key[len(top) + 1 :]).parent.mkdir(parents=True, exist_ok=True)
                    os.symlink(first.state.ref, link)
        return target.name if files else None

    def _is_traced(self, key: str) -> bool:
        """Whether it is one of git's own files, and no command has written it in any other way."""
        layout = self._recorder.layout
        in_git = layout is not None and git_dir_around(key, layout.git_dirs) not in (None, key)
        return in_git and not is_object(key) and not self._journal.is_open_ended(key)

    def version_now(
        self, key: str, found: os.stat_result | None, how: How | None, at: str | None = None, copy: bool = False
    ) -> None:
        """Add what is now at the path, or `at` another, as the path's next version."""
        journal = self._journal
        versions = list(journal.versions.get(key, ()))
        how = how or ("logged" if self._journal.is_open_ended(key) else None)
        try:
            with parent_of(self._root, at or key) as (folder, name):
                state = found and state_of(found, folder, name)
                if state and stat.S_ISDIR(state.mode) and split(key)[1] in CACHES:
                    state = State(state.mode, REBUILDABLE)
                if versions and versions[-1].state == state and not copy:
                    version = Version(state, how, versions[-1].copy)
                else:
                    version = Version(state, how, self._copy(key, folder, name, found, copy))
        except (FileNotFoundError, NotADirectoryError):
            version = Version(None, how)
        except OSError:
            return  # it is as unreadable to undo as it was to the checkpoint
        # Of a run of the agent's own versions, only the last matters.
        run = versions[-2:]
        if how and len(run) == 2 and run[0].how == how and not run[1].how and run[0].state == run[1].state:
            versions = versions if run[0].taken else versions[:-2]
        journal.set_versions(key, [*versions, version])

    def _copy(self, key: str, folder: int | None, name: str, found: os.stat_result | None, copy: bool) -> str | None:
        if not found or not stat.S_ISREG(found.st_mode):
            return None
        recorder = self._recorder
        large = found.st_size > MAX_FILE_BYTES
        if large and key in recorder.expendable:
            return None
        with suppress(OSError):
            kept = os.lstat(recorder.folder / "links" / identity(found)[1:].decode())
            if not (copy and os.path.samestat(kept, found)):
                return None  # an earlier step has saved this very version
        try:
            target = self._journal.new_copy()
            if not copy:
                with suppress(OSError):
                    os.link(name, target, src_dir_fd=folder, follow_symlinks=False)
                    return target.name
            if large and found.st_size > min(recorder.max_bytes, shutil.disk_usage(recorder.folder).free // 2):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            copy_file(folder, name, target)
        except OSError:
            unsaved = large or within(key, recorder.unsaved)
            if unsaved and not self._grants.cover(Grant("write", str(self._root / key))):
                raise CannotSave(key) from None
            return None
        return target.name

    def _mind_other_names(self, key: str, found: os.stat_result) -> bool:
        """A write in place reaches all of a file's names. If one is elsewhere, split this one off and return True."""
        names = set()
        for other in {key, *self._tree.names_of(found.st_ino), *self._linked.get(found.st_ino, ())}:
            with suppress(OSError):
                if os.path.samestat(os.lstat(self._root / other), found):
                    names.add(other)
        if key not in names or len(names) >= found.st_nlink:  # if not there, it is under an overlay
            for other in names - {key}:
                self._touch(other, found, None, in_place=True)
                self._journal.unwatched.add(other)
            return False
        draft = f".treadle-{threading.get_native_id()}.tmp"
        try:
            with parent_of(self._root, key) as (folder, name):
                copy_file(folder, name, draft, folder)
                os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            raise CannotSave(key) from None
        if self._journal.has(key):
            self._journal.add(key, "arrived")
        return True

    def note_uncovered(self, path: str) -> None:
        commands = self._recorder.commands
        if (grant := self.grant_around(path)) and grant in commands.too_busy:
            commands.uncovered.add(grant)
            self._recorder.notes.tell_once(notices.uncovered(grant))
