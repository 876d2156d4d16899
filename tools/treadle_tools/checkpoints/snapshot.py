"""The store's copy of the workspace. Bringing it up to date saves new content and logs each difference."""

import errno
import os
import stat
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from treadle_tools.checkpoints.changes import Change, ChangeLog
from treadle_tools.checkpoints.claims import Claim, claimant
from treadle_tools.checkpoints.git_dirs import git_dir_around
from treadle_tools.checkpoints.journal import Version
from treadle_tools.checkpoints.keys import ROOT, join, lineage, parent_of, parents_first, split, within
from treadle_tools.checkpoints.layout import SETTINGS
from treadle_tools.checkpoints.prune import make_room
from treadle_tools.checkpoints.rebuildable import CACHES
from treadle_tools.checkpoints.recovery import keep_tree
from treadle_tools.checkpoints.state import (
    CHUNKS,
    REBUILDABLE,
    REPLACED,
    How,
    State,
    identity,
    is_dir,
    is_file,
    is_unsaved,
    pack,
    stamp,
    state_of,
    unpack,
)
from treadle_tools.checkpoints.store import CHUNK_BYTES, Store
from treadle_tools.checkpoints.tree import MAX_FILE_BYTES, FileTree, Pending, Stopped
from treadle_tools.checkpoints.turn_ref import TurnRef
from treadle_tools.disk.spelling import folded, other_spellings

LINK_OVER_BYTES = 16 * 2**20  # smaller git objects are copied, which also survives an overwrite in place
MAX_SAVING_SECONDS = 60  # for the workspace as found; what a step changes is saved however long that takes
_COMMIT_BYTES = 8 * 2**20
_SMALL_BYTES = 16 * 2**10  # the spare room on a full disk takes a few such files
_UNREACHABLE = (FileNotFoundError, NotADirectoryError, PermissionError)

Trace = tuple[Claim, dict[str, list[Version]]]  # the versions in a claim's journal
_Row = tuple[int, bytes]  # stamp and packed state


class Snapshot:
    """Reads the store's copy."""

    def __init__(self, store: Store) -> None:
        self._db = store.db

    def row(self, key: str) -> _Row | None:
        query = "SELECT stamp, state FROM files WHERE folder = ? AND name = ?"
        row: _Row | None = self._db.execute(query, _columns(key)).fetchone()
        return row

    def state(self, key: str) -> State | None:
        row = self.row(key)
        return unpack(row[1]) if row else None

    def rows(self, folder: str) -> dict[str, _Row]:
        rows = self._db.execute("SELECT name, stamp, state FROM files WHERE folder = ?", (os.fsencode(folder),))
        return {os.fsdecode(name): (stamp, state) for name, stamp, state in rows}

    def below(self, top: str) -> dict[str, State]:
        found = {}
        folders = [top]
        while folders:
            folder = folders.pop()
            for name, (_, packed) in self.rows(folder).items():
                if state := unpack(packed):
                    found[key := join(folder, name)] = state
                    folders += [key] if is_dir(state) else []
        return found

    def unsaved(self) -> frozenset[str]:
        rows = self._db.execute("SELECT folder, name FROM files WHERE unsaved")
        return frozenset(join(os.fsdecode(folder), os.fsdecode(name)) for folder, name in rows)


class Update(Snapshot):
    """One pass over what is pending, to be run in a transaction. `closed` is the tree's, as of that moment."""

    def __init__(
        self, store: Store, tree: FileTree, git_dirs: set[str], closed: dict[str, bytes], stop: threading.Event
    ) -> None:
        super().__init__(store)
        self.files_seen = 0
        self.met_unsaved = False
        self.kept_trees: dict[str, int] = {}  # the reinstalled ones, with the recovery that has what each held
        self._store, self._log, self._tree, self._stop = store, ChangeLog(store), tree, stop
        self._git_dirs = git_dirs
        self._closed = closed
        self._entries: dict[TurnRef, int] = {}
        self._adopted: set[str] = set()  # folders seen into for the first time, whose content nobody just made
        self._traced: dict[str, How | None] = {}  # paths with versions in a journal, and whose the last one was
        self._pruned = False
        self._deadline = time.monotonic() + MAX_SAVING_SECONDS

    def run(self, pending: Pending, claims: list[Claim], traces: Sequence[Trace], max_bytes: int) -> None:
        """With `max_bytes` 0, changes are logged but next to no content is saved."""
        self._claims = claims
        self._max_bytes = max_bytes
        self._logging = not self._log.is_empty()
        self._used = self._committed = self._store.used()
        for claim, traced in traces:
            for key, versions in traced.items():
                self._trace(claim, key, versions)
        for folder in self._order(pending):
            names = pending.named.get(folder, set())
            mark = pending.whole.get(folder)
            if mark is not None and (not mark or mark != self._mark(folder)):
                self._check_whole(folder, mark, names)
            elif names:
                self._check_names(folder, names)
            # A first snapshot that is cut short keeps what it has. Claimed changes are recorded all or not at all.
            if not claims and self._used - self._committed > _COMMIT_BYTES:
                self._db.commit()
                self._db.execute("BEGIN")
                self._committed = self._used

    def _trace(self, claim: Claim, key: str, versions: list[Version]) -> None:
        """Log the states that a path is known to have passed through, up to the last of them."""
        assert claim.journal is not None
        state = self.state(key)
        for version in versions:
            after = version.state
            if after and after.ref == REPLACED:  # no row says so: the next look at the folder ends this state
                self._log_change(key, after, replace(after, ref=REBUILDABLE), (claim.turn, "logged"))
                if version.copy and (
                    recovery := keep_tree(self._store, key, after, claim.journal.folder / version.copy)
                ):
                    self.kept_trees[key] = recovery
                return
            if after and is_file(after):
                after = self._take_in(key, after, state, version.copy and str(claim.journal.folder / version.copy))
            if after != state:
                self._log_change(key, state, after, version.how and (claim.turn, version.how))
            state = after
        self._traced[key] = versions[-1].how
        if state:
            self._put(key, 0, state)
        else:
            self._db.execute("DELETE FROM files WHERE folder = ? AND name = ?", _columns(key))

    def _take_in(self, key: str, found: State, known: State | None, copy: str | None) -> State | None:
        """A journal's copy of a file goes in the database if it can, and otherwise beside it."""
        if copy:
            with suppress(FileNotFoundError):
                if found != known and (ref := self._save(key, None, copy, os.lstat(copy), known)):
                    return replace(found, ref=ref)
                self._store.hold(found.ref, None, copy)
        return found if self._store.has(found) or not is_file(known) or is_unsaved(known) else known

    def _order(self, pending: Pending) -> list[str]:
        """Parents first, and light trees before heavy ones: if room or time runs out, data is what goes unsaved."""
        folders = sorted({*pending.whole, *pending.named}, key=parents_first)
        weights = {folder: self._tree.size(folder) for folder in folders}
        for folder in reversed(folders):
            if (parent := split(folder)[0]) in weights and parent != folder:
                weights[parent] += weights[folder]
        ranks: dict[str, tuple[tuple[int, str], ...]] = {}
        for folder in folders:
            above = ranks.get(split(folder)[0])
            ranks[folder] = ((0, parents_first(folder)),) if above is None else (*above, (weights[folder], folder))
        return sorted(folders, key=ranks.__getitem__)

    def _mark(self, folder: str) -> int | None:
        row = self._db.execute("SELECT mark FROM folders WHERE folder = ?", (os.fsencode(folder),)).fetchone()
        return int(row[0]) if row else None

    def _check_whole(self, folder: str, mark: int, named: set[str]) -> None:
        with ExitStack() as stack:
            try:
                parent, name = stack.enter_context(parent_of(self._tree.root, folder))
            except _UNREACHABLE:
                return  # gone again; its parent will be pending
            state = self._check(folder, parent, name, self.row(folder), True)
            if not state or not is_dir(state) or state.ref:
                return
            try:
                fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            except _UNREACHABLE:
                return
            stack.callback(os.close, fd)
            rows = self.rows(folder)
            listed = set(os.listdir(fd))  # not `lstat`, which finds an old spelling on a disk that ignores case
            for name in rows.keys() - listed:
                self._record(join(folder, name), unpack(rows[name][1]), None, None)
            for name in listed:
                self._check(join(folder, name), fd, name, rows.get(name), name in named)
        self._db.execute("INSERT OR REPLACE INTO folders VALUES (?, ?)", (os.fsencode(folder), mark))

    def _check_names(self, folder: str, names: set[str]) -> None:
        with ExitStack() as stack:
            try:
                fd, first = stack.enter_context(parent_of(self._tree.root, join(folder, next(iter(names)))))
                gone = self._misspelled(fd, names) if self._is_spelled_so(folder) else names
            except PermissionError:
                return
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                    raise
                gone = names
            for key in (join(folder, name) for name in gone):
                self._record(key, self.state(key), None, None)
            for name in names - gone:
                key = join(folder, name)
                self._check(key, fd, first if key == ROOT else name, self.row(key), True)

    def _is_spelled_so(self, folder: str) -> bool:
        for key in lineage(folder):
            if key == ROOT or self._tree.knows(key) or not self._tree.covers(key):
                break
            with parent_of(self._tree.root, key) as (fd, name):
                if self._misspelled(fd, {name}):
                    return False
        return True

    def _misspelled(self, fd: int | None, names: set[str]) -> set[str]:
        """The names that a folder doesn't list. It is read only if the disk seems to ignore case or Unicode form."""
        others = (other for name in names for other in other_spellings(name))
        if fd is None or not any(os.access(other, os.F_OK, dir_fd=fd, follow_symlinks=False) for other in others):
            return set()
        return names - set(os.listdir(fd))

    def _check(self, key: str, folder: int | None, name: str, row: _Row | None, reread: bool) -> State | None:
        """Compare one path with its row. The result is reliable only for a folder."""
        if self._stop.is_set():
            raise Stopped
        if self._tree.skips(key):
            return None
        self.files_seen += 1
        try:
            status = os.lstat(name, dir_fd=folder)
            mark = 0 if stat.S_ISDIR(status.st_mode) else stamp(status)
            if row and mark and mark == row[0] and not reread:
                return None
        except FileNotFoundError:
            self._record(key, unpack(row[1]) if row else None, None, None)
            return None
        except PermissionError:
            return None  # its folder has just been locked, and will be pending
        before = unpack(row[1]) if row else None
        after = self._read(key, folder, name, status, before)
        self.met_unsaved |= is_unsaved(before) or is_unsaved(after)
        if before and after and is_unsaved(before) and before == State(status.st_mode, identity(status)) != after:
            self._log.fill_in(key, before, after)
        elif before != after:
            self._record(key, before, after, status.st_ctime_ns)
        if after and (row is None or row != (mark, pack(after))):
            self._put(key, mark, after)
        return after

    def _put(self, key: str, mark: int, state: State) -> None:
        # A locked folder that belongs to someone else is as safe from a command as it is from us.
        unsaved = is_unsaved(state) and not (is_dir(state) and state.uid != os.geteuid())
        values = (*_columns(key), mark, pack(state), unsaved)
        self._db.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?)", values)
        self._used += 100

    def _read(
        self, key: str, folder: int | None, name: str, status: os.stat_result, before: State | None
    ) -> State | None:
        try:
            state = state_of(status, folder, name)
        except OSError:
            return None
        if state and is_file(state):
            return State(state.mode, self._save(key, folder, name, status, before) or state.ref, state.uid, state.gid)
        if state and is_dir(state):
            cache = split(key)[1] in CACHES and not self._tree.knows(key)  # as in a tree that is itself closed
            return replace(state, ref=self._closed.get(key, REBUILDABLE if cache else b""))
        return state

    def _save(
        self, key: str, folder: int | None, name: str, status: os.stat_result, before: State | None
    ) -> bytes | None:
        size = status.st_size
        in_git = size > LINK_OVER_BYTES and git_dir_around(key, self._git_dirs)
        if in_git and "/objects/" in f"/{key}" and (linked := self._store.link(folder, name, status)):
            return linked
        as_found = not self._claims
        new = before is None or is_unsaved(before)
        if size and as_found and new and time.monotonic() > self._deadline:
            return None
        if (size > MAX_FILE_BYTES and not in_git) or not self._has_room(size, new, as_found):
            return None
        try:
            fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        except OSError:
            return None
        try:
            ref = CHUNKS
            # A file that is still growing is pending again, so its size a moment ago is enough.
            while size > 0 and (chunk := os.read(fd, min(size, CHUNK_BYTES))):
                if self._stop.is_set():
                    raise Stopped
                ref += self._store.put(chunk)
                size -= len(chunk)
                self._used += len(chunk)
        except OSError:
            return None
        finally:
            os.close(fd)
        return ref

    def _has_room(self, size: int, new: bool, as_found: bool) -> bool:
        """The workspace as found may fill three quarters of the store. No turn is dropped for a `new` file's sake."""
        if not self._max_bytes:
            return size <= _SMALL_BYTES and self._used - self._committed < 8 * _SMALL_BYTES
        limit = self._max_bytes * 3 // 4 if new and (as_found or size > _SMALL_BYTES) else self._max_bytes
        if self._used + size > limit and size <= limit and not new and not self._pruned:
            self._pruned = True
            make_room(self._store, min(limit - size, self._max_bytes * 5 // 8), self._max_bytes)
            self._used = self._committed = self._store.used()
            self._entries.clear()
        return self._used + size <= limit or not size

    def _record(self, key: str, before: State | None, after: State | None, changed_at: int | None) -> None:
        if before is None and (after is None or not (self._claims or self._logging or key[0] == "/")):
            return  # with no turn yet, as in the first snapshot, there is nothing to log
        if is_dir(before) and not is_dir(after):
            for inner, state in self.below(key).items():
                self._forget(inner, state)
                self._add(inner, state, None, None)
        if before and (after is None or is_dir(before)):
            self._forget(key, before)
        if before is None and key.startswith("/") and self._tree.covers(key) and not self._tree.covers(split(key)[0]):
            self._adopted.add(key)
        self._add(key, before, after, changed_at)
        if before and after and is_dir(before) and is_dir(after) and before.ref != after.ref:
            if not after.ref:
                self._adopted.add(key)
            elif not before.ref:  # a last look at what was saved here, in case it was source after all
                for folder, name in map(split, self.below(key)):
                    self._check_names(folder, {name})

    def _forget(self, key: str, state: State) -> None:
        self.met_unsaved |= is_unsaved(state)
        self._db.execute("DELETE FROM files WHERE folder = ? AND name = ?", _columns(key))
        if is_dir(state):
            self._db.execute("DELETE FROM folders WHERE folder = ?", (os.fsencode(key),))

    def _add(self, key: str, before: State | None, after: State | None, changed_at: int | None) -> None:
        owner = self._claimant(key, after, changed_at)
        # The sandbox makes an empty settings folder to mount over.
        mount_point = split(key)[1] == SETTINGS and (before is None or after is None) and is_dir(before or after)
        adopted = self._adopted and key not in self._traced and within(key, self._adopted)
        if owner and owner[0].kind == "turn" and (adopted or (mount_point and owner[1] not in ("tool", "logged"))):
            owner = None
        self._log_change(key, before, after, owner)

    def _claimant(self, key: str, after: State | None, changed_at: int | None) -> tuple[TurnRef, How] | None:
        if self._traced.get(key):
            return None  # the agent's last version is known, and this is a later one
        if owner := claimant(self._claims, key, changed_at, folder=is_dir(after)):
            return owner
        # On a disk that ignores case or Unicode form, a file can be written under another spelling.
        for claim in self._claims:
            written = (path for path in claim.paths or () if folded(path) == folded(key))
            other = next(written, None) or (claim.journal and claim.journal.spelling(key))
            if other and self._is_alias(other, deleted=after is None):
                return claimant([claim], other, changed_at, folder=is_dir(after))
        return None

    def _is_alias(self, key: str, *, deleted: bool) -> bool:
        """Whether it is the disk that takes this spelling for another, rather than two files having one each."""
        if not os.path.lexists(self._tree.root / key):
            return deleted
        with suppress(OSError):
            return not self._is_spelled_so(key)
        return False

    def _log_change(
        self, key: str, before: State | None, after: State | None, owner: tuple[TurnRef, How] | None
    ) -> None:
        if owner or self._logging:
            git_dir = git_dir_around(key, self._git_dirs) if key[0] != "/" or self._tree.covers(key) else None
            change = Change(key, git_dir, before, after)
            if owner:
                turn, change.how = owner
                change.turn = self._entries[turn] = self._entries.get(turn) or self._log.entry_for(turn)
                self._logging = True
            self._log.add(change)


def _columns(key: str) -> tuple[bytes, bytes]:
    folder, name = split(key)
    return os.fsencode(folder), os.fsencode(name)
