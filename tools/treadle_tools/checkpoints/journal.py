"""The paths that the agent's processes have written since the last checkpoint, kept where `kill -9` can't lose them.

The snapshot says what changed, and this says by whom. Each call is also set against the file system's events: more
events than calls mean that someone else wrote the same path. Where there are no events, as after a kill, so does
a change to a file after the command has closed it.
"""

import itertools
import json
import os
import shutil
import stat
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from treadle_tools.checkpoints.keys import split, within
from treadle_tools.checkpoints.state import How, State, pack, unpack
from treadle_tools.checkpoints.watch import Event
from treadle_tools.disk.spelling import folded

_LOG = "log"
_MAX_LINKED_BYTES = 64 * 2**20
_SETTLING_SECONDS = 1.0  # a call that was seen this long ago has been carried out

_Mark = tuple[int, ...]


@dataclass(slots=True)
class Version:
    """A state that a path passed through between two checkpoints."""

    state: State | None
    how: How | None = None  # None if the agent found it so
    copy: str | None = None  # the name of its content in the journal's folder
    taken: bool = False  # a checkpoint is recording it


@dataclass(slots=True)
class _Calls:
    """The calls on one file, under any of its names."""

    unmatched: dict[Event, int] = field(default_factory=dict)  # less the events that they explain
    names: list[str] = field(default_factory=list)
    latest: float = 0.0
    opened: bool = False
    held: bool = False  # a running command had it open at the last checkpoint
    forgiven: int = 0  # others' saves that a version already accounts for


class Journal:
    """One process's journal. Hold `lock` to change it."""

    def __init__(self, folder: Path, root: Path) -> None:
        self.folder = folder
        self._root = root
        self.lock = threading.RLock()
        self.versions: dict[str, list[Version]] = {}
        self.unwatched: set[str] = set()  # paths whose changes raise no event
        self.fresh = False  # whether a call has come since the last checkpoint
        self.latest = 0.0  # when the last one came
        self._calls: dict[str, _Calls] = {}
        self._folded: dict[str, str] = {}
        self._trees: set[str] = set()  # moved folders, with all that is in them
        self._shared: set[str] = set()
        self._deleted_by_others: set[str] = set()
        self._moved_in: set[str] = set()  # by others. The files in such a folder raise no event, and keep their times
        self._unsettled: dict[str, bool] = {}  # paths still in use, and whether the last look found them closed
        self._settled: dict[str, _Mark] = {}  # the rest, as the commands left them
        self._linked: list[tuple[str, Path]] = []  # see `keep_if_saved_since`
        self._linked_bytes = 0
        self._file: int | None = None
        self._copies = itertools.count()

    @classmethod
    def read(cls, folder: Path, root: Path) -> Self:
        """Another process's journal."""
        journal = cls(folder, root)
        with suppress(OSError, ValueError), open(folder / _LOG, "rb") as log:
            for kind, key, *rows in map(json.loads, log):
                if kind == "versions":
                    journal.versions[key] = [
                        Version(unpack(state and bytes.fromhex(state)), how, copy) for state, how, copy in rows
                    ]
                elif kind == "settled":
                    journal._settled[key] = tuple(rows)
                elif kind == "shared":
                    journal.share(key)
                elif kind == "tree":
                    journal._trees.add(key)
                else:
                    journal._settled.pop(key, None)
                    journal._calls[key] = _Calls()
                    journal._folded[folded(key)] = key
        return journal

    def has(self, key: str) -> bool:
        return key in self._calls or (bool(self._trees) and within(key, self._trees))

    def is_open_ended(self, key: str) -> bool:
        """Whether a command has written it since its last known version."""
        versions = self.versions.get(key)
        return self.has(key) and not (versions and versions[-1].how)

    def spelling(self, key: str) -> str | None:
        """A written path that differs from this one only in case or Unicode form."""
        return self._folded.get(folded(key))

    def is_shared(self, key: str, *, deleted: bool) -> bool:
        """Whether someone else had a hand in the path's new state."""
        with self.lock:
            if key in self._settled and self._mark(key) != self._settled[key]:
                return True
            if key not in self.versions and within(split(key)[0], self._moved_in):
                return True
            return key in (self._deleted_by_others if deleted else self._shared)

    def has_recent(self) -> bool:
        """Whether a checkpoint would retire something, sooner or later. It needs no lock."""
        return self.fresh or not all(calls.held for calls in list(self._calls.values()))

    def add(self, key: str, event: Event | None = None) -> None:
        """Note a call, which will raise this event."""
        if (calls := self._calls.get(key)) is None:
            calls = self._calls[key] = _Calls(names=[key])
            self._folded[folded(key)] = key
            self._append(f'["path", {json.dumps(key)}]')  # several times faster than `_write`
        elif key in self._settled:
            self._write("path", key)
            if self._settled.pop(key) != self._mark(key):
                self.share(key)
                self._write("shared", key)
        calls.latest = self.latest = time.monotonic()
        self._unsettled[key] = False
        self.fresh = True
        if event:
            calls.unmatched[event] = calls.unmatched.get(event, 0) + 1
            calls.opened |= event == "written"

    def add_tree(self, key: str) -> None:
        self._trees.add(key)
        self._write("tree", key)

    def join(self, source: str, target: str) -> None:
        """A file is moving, and its events may come under either name."""
        merged, kept = sorted((self._calls[source], self._calls[target]), key=lambda calls: len(calls.names))
        if merged is not kept:
            for event, count in merged.unmatched.items():
                kept.unmatched[event] = kept.unmatched.get(event, 0) + count
            kept.opened |= merged.opened
            kept.forgiven += merged.forgiven
            kept.names += merged.names
            self._calls.update({name: kept for name in merged.names if self._calls.get(name) is merged})

    def keep_if_saved_since(self, key: str, found: os.stat_result) -> None:
        """Link a file that is about to be removed or replaced, if it was written after the last call on it.

        Only the next checkpoint can tell whether that was the command or the user.
        """
        calls = self._calls.get(key)
        age = time.time() - found.st_mtime
        if calls and age < time.monotonic() - calls.latest and stat.S_ISREG(found.st_mode):
            with suppress(OSError):
                if self._linked_bytes + found.st_size <= _MAX_LINKED_BYTES:
                    os.link(self._root / key, link := self.new_copy(), follow_symlinks=False)
                    self._linked.append((key, link))
                    self._linked_bytes += found.st_size

    def take_destroyed_saves(self) -> Iterator[tuple[str, os.stat_result, bytes]]:
        """Of the linked files, those that others wrote too. Call it after `reconcile`."""
        with self.lock:
            linked, self._linked = self._linked, []
            self._linked_bytes = 0
        for key, link in linked:
            with suppress(OSError):
                if key in self._shared:
                    yield key, link.stat(), link.read_bytes()
                link.unlink()

    def forgive(self, key: str) -> None:
        """Expect one event from a save of the user's that came before the command's write."""
        self._calls[key].forgiven += 1

    def share(self, *keys: str) -> None:
        """Note that someone else has written these too."""
        self._shared.update(keys)
        self._deleted_by_others.update(keys)

    def unsettled(self) -> list[str]:
        """The paths that a command may still have open. It needs no lock."""
        return list(self._unsettled)

    def settle(self, keys: Iterable[str], held: Collection[str], looked_at: float) -> None:
        """Note the state of those that were not `held` open in two checks running. One check can miss an open."""
        for key in keys:
            with self.lock:
                if key not in self._unsettled or self._calls[key].latest >= looked_at:
                    continue
                if self._unsettled[key] and key not in held:
                    del self._unsettled[key]
                    self._settled[key] = self._mark(key)
                    self._write("settled", key, *self._settled[key])
                else:
                    self._unsettled[key] = key not in held

    def new_copy(self) -> Path:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        return self.folder / str(next(self._copies))

    def set_versions(self, key: str, versions: list[Version]) -> None:
        """The copies that only the old list needed are deleted."""
        for copy in {old.copy for old in self.versions.get(key, ())} - {new.copy for new in versions}:
            if copy:
                try:
                    os.unlink(self.folder / copy)
                except OSError:  # it is a tree, or has been moved into the store
                    shutil.rmtree(self.folder / copy, ignore_errors=True)
        self.versions[key] = versions
        self._write_versions(key)
        if not versions:
            del self.versions[key]

    def take_versions(self) -> dict[str, list[Version]]:
        with self.lock:
            self.fresh = False
            for version in itertools.chain(*self.versions.values()):
                version.taken = True
            return {key: list(versions) for key, versions in self.versions.items()}

    def reconcile(self, events: Counter[tuple[str, Event]], ignored: Collection[str] = ()) -> None:
        """Find the paths that others wrote too."""
        with self.lock:
            for (key, event), count in events.items():
                if key in ignored:
                    continue
                if calls := self._calls.get(key):
                    calls.unmatched[event] = calls.unmatched.get(event, 0) - count
                if event == "arrived" and self._calls and (not calls or calls.unmatched[event] < 0):
                    self._moved_in.add(key)
            for key, calls in self._calls.items():
                surplus = {event: -count for event, count in calls.unmatched.items() if count < 0}
                if surplus.pop("removed", 0) > calls.forgiven:
                    self._deleted_by_others.add(key)
                if sum(surplus.values()) > calls.forgiven:
                    self._shared.add(key)

    def opened(self) -> list[str]:
        with self.lock:
            return [key for key, calls in self._calls.items() if calls.opened]

    def retire(self, began: float, held: Collection[str] | None) -> None:
        """Forget what the checkpoint that `began` then has recorded.

        `held` is the files that running commands have open for writing, or None if no command is running.
        """
        with self.lock:
            if not self._calls:
                return
            for key, versions in list(self.versions.items()):
                self.set_versions(key, [version for version in versions if not version.taken])
            done = began if held is None else began - _SETTLING_SECONDS
            staying = {}
            for key, calls in self._calls.items():
                calls.held = key in (held or ())
                if calls.held or calls.latest >= done:
                    calls.unmatched = {event: count for event, count in calls.unmatched.items() if count > 0}
                    calls.forgiven = 0
                    staying[key] = calls
            self._calls = staying
            self._folded = {folded(key): key for key in staying}
            self._unsettled = dict.fromkeys(staying, False)
            self._settled = {}
            self._trees &= staying.keys()
            self.unwatched &= staying.keys()
            self._shared = set()
            self._deleted_by_others = set()
            self._moved_in = set()
            self._write_anew()

    def close(self) -> None:
        """What is left is for the next process to settle."""
        with self.lock:
            if self._file is not None:
                os.close(self._file)
                self._file = None
            if not self._calls:
                shutil.rmtree(self.folder, ignore_errors=True)

    def _mark(self, key: str) -> _Mark:
        """What differs once a file has been saved. It is empty for a folder, and for nothing."""
        with suppress(OSError):
            status = os.lstat(os.path.join(self._root, key))
            if not stat.S_ISDIR(status.st_mode):
                return status.st_ino, status.st_size, status.st_mtime_ns
        return ()

    def _write_anew(self) -> None:
        if self._file is not None:
            os.ftruncate(self._file, 0)
        for key in self._calls:
            self._write("tree" if key in self._trees else "path", key)
        for key in self.versions:
            self._write_versions(key)

    def _write_versions(self, key: str) -> None:
        rows = ([(packed := pack(each.state)) and packed.hex(), each.how, each.copy] for each in self.versions[key])
        self._write("versions", key, *rows)

    def _write(self, *record: Any) -> None:
        self._append(json.dumps(record))

    def _append(self, line: str) -> None:
        try:
            if self._file is None:
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                self._file = os.open(self.folder / _LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            os.write(self._file, f"{line}\n".encode())
        except OSError:
            return  # on a full disk it is still known in memory
