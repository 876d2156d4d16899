"""Hears from the kernel which names changed, so that a step doesn't have to walk the tree."""

import os
import select
import sys
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from treadle_tools.checkpoints.keys import join

Event = Literal["written", "arrived", "removed"]  # closed after writing; renamed to; deleted or renamed from

_MAX_UNREAD = 50_000
_MAX_COUNTED = 1000  # so that a large archive doesn't use up the watches
# A change made at the other end of one of these raises no event here.
_REMOTE = ("nfs", "cifs", "smb", "9p", "fuse", "virtiofs", "vboxsf", "ceph", "lustre", "gpfs", "afs", "fakeowner")


class Watch:
    """Works on Linux until watches run out or a remote folder turns up. From then on it reports nothing for sure."""

    def __init__(self) -> None:
        self.started = False
        self.active = False
        self._events: Counter[tuple[str, Event]] = Counter()  # by key, until someone takes them
        self._folders: dict[int, str] = {}
        self._watches: dict[str, int] = {}
        self._unread: list[Any] = []  # events taken from the kernel, for `changes`
        self._counted: dict[int, str] = {}  # new folders, whose events are only counted
        self._counting: list[int] = []  # those of them that are still watched

    def start(self) -> None:
        self.started = True
        if sys.platform == "linux":
            from inotify_simple import INotify, flags

            # CLOSE_WRITE is the only sign of a write through mmap.
            counted = flags.CLOSE_WRITE | flags.MOVED_TO | flags.MOVED_FROM | flags.DELETE
            others = flags.CREATE | flags.MODIFY | flags.ATTRIB | flags.MOVE_SELF | flags.DELETE_SELF
            options = flags.ONLYDIR | flags.DONT_FOLLOW | flags.EXCL_UNLINK
            self._mask = int(counted | others | options)
            self._count_mask = int(counted | options | flags.MASK_ADD)
            self._kinds: dict[int, Event] = {
                flags.CLOSE_WRITE: "written",
                flags.MOVED_TO: "arrived",
                flags.MOVED_TO | flags.ISDIR: "arrived",
                flags.MOVED_FROM: "removed",
                flags.DELETE: "removed",
            }
            self._lost = int(flags.Q_OVERFLOW | flags.UNMOUNT)
            try:
                self._remote = _remote_devices()
                self._inotify = INotify()
            except OSError:
                return
            self._poll = select.poll()
            self._poll.register(self._inotify)
            self.active = True

    def add(self, key: str, path: str, device: int) -> None:
        if self.active and device in self._remote:
            self.close()
        if not self.active:
            return
        try:
            watch = self._inotify.add_watch(path, self._mask)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            raise
        except OSError:
            self.close()
        else:
            self._folders[watch] = key
            self._watches[key] = watch

    def remove(self, key: str) -> None:
        watch = self._watches.pop(key, None)
        # A folder that was moved keeps its watch, which by now may stand for the new name.
        if self.active and watch is not None and self._folders.get(watch) == key:
            del self._folders[watch]
            with suppress(OSError):  # it went with its folder
                self._inotify.rm_watch(watch)

    def count_in(self, key: str, path: str) -> None:
        """Count a new folder's events until the next `changes`. Any thread may call this."""
        if self.active and len(self._counted) < _MAX_COUNTED:
            with suppress(OSError, ValueError):
                watch = self._inotify.add_watch(path, self._count_mask)
                self._counted[watch] = key
                self._counting.append(watch)

    def stop_counting(self) -> None:
        """Any thread may call this."""
        watches, self._counting = self._counting, []
        for watch in watches:
            if self.active and watch not in self._folders:
                with suppress(OSError, ValueError):
                    self._inotify.rm_watch(watch)

    def quiet(self) -> bool:
        return self.active and not self._unread and not self._poll.poll(0)

    def collect(self) -> None:
        """The kernel merges an event with the one before it if that is the same, and still in its queue."""
        if self.active and len(self._unread) < _MAX_UNREAD:
            self._unread += self._inotify.read(timeout=0)

    def changes(self) -> dict[str, set[str]] | None:
        """The changed names in each folder, with "" for the folder itself. None if anything may have changed."""
        if not self.active:
            return None
        changed: dict[str, set[str]] = {}
        self.stop_counting()
        counted, self._counted = self._counted, {}
        events, self._unread = self._unread + self._inotify.read(timeout=0), []
        for event in events:
            if event.mask & self._lost:
                return None
            if (folder := self._folders.get(event.wd)) is not None:
                changed.setdefault(folder, set()).add(event.name)
            if (folder := folder or counted.get(event.wd)) and (kind := self._kinds.get(event.mask)):
                self._events[join(folder, event.name), kind] += 1
        return changed

    def take_events(self) -> Counter[tuple[str, Event]]:
        events, self._events = self._events, Counter()
        return events

    def close(self) -> None:
        if self.active:
            self.active = False
            # The kernel takes longer to let go of the watches than a whole step takes, and nobody need wait.
            threading.Thread(target=self._inotify.close, daemon=True).start()


def _remote_devices() -> set[int]:
    devices = set()
    for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
        fields = line.split(" ")
        if fields[fields.index("-") + 1].startswith(_REMOTE):
            devices.add(os.makedev(*map(int, fields[2].split(":"))))
    return devices
