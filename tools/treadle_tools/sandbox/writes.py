"""The write log: which paths a command tried to change, as the kernel tells it.

It is evidence, not a guard. A program can change a path after Treadle has read it, so the sandbox stays the wall.
"""

import errno
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, Protocol

from treadle_tools.sandbox.policy import TMP, Policy

DISCARD = -1  # an answer to an open: it succeeds, and what is written goes nowhere
MAX_PATHS = 10_000  # kept for each command. An observer hears of them all.

# open: for writing, which may create it. make: a folder, link or pipe. alter: its mode or length. time: its times.
WriteKind = Literal["open", "make", "remove", "move", "alter", "time"]


@dataclass(slots=True)
class Write:
    """A system call that is about to change a path. Paths are absolute and resolved, as the command sees them."""

    kind: WriteKind
    path: str
    found: os.stat_result | None  # what is there now
    pid: int
    source: str | None = None  # what is being moved or hard-linked there
    source_found: os.stat_result | None = None
    mode: int | None = None  # the new one, if that is what it alters
    refused: bool = False  # the policy forbids it

    def program(self) -> str:
        """The name of the program that makes the call."""
        with suppress(OSError):
            return os.path.basename(os.readlink(f"/proc/{self.pid}/exe"))
        return ""


class WriteObserver(Protocol):
    """Follows the commands that can write."""

    def began(self, log: "WriteLog") -> None:
        """The command is about to be sent."""

    def before(self, log: "WriteLog", write: Write) -> int | None:
        """Called on the log's thread while the call waits. None lets it go on; else it ends with this errno, or 0."""

    def ended(self, log: "WriteLog") -> None:
        """None of its processes is left."""


class WriteLog:
    """The paths that one command or job has tried to change so far, whether or not it was allowed to."""

    def __init__(self, policy: Policy, *, private_tmp: bool = False) -> None:
        self.complete = False  # whether it hears of every write: not on macOS, nor outside the sandbox
        self.recording = False  # not while the sandbox is being set up
        self.background = False
        self.observer: WriteObserver | None = None
        self.root = str(policy.root)  # where the command finds the workspace
        self.policy = policy
        self.in_tmp: set[str] = set()  # the names that it had in the real /tmp, where that is shared
        self._private_tmp = private_tmp
        self._paths: dict[str, None] = {}
        self._refused: dict[str, None] = {}
        self._taken = 0

    @property
    def paths(self) -> list[Path]:
        """In the order of their first write."""
        return [*map(Path, list(self._paths))]

    @property
    def refused(self) -> list[Path]:
        """Those that the sandbox kept it from changing."""
        return [*map(Path, list(self._refused))]

    @property
    def touched(self) -> bool:
        return bool(self._paths)

    def wrote(self, path: str) -> bool:
        return path in self._paths

    def names_in(self, folder: Path) -> list[str]:
        """Those of `paths` that are right in a folder. It makes no `Path`s, as a build can write thousands."""
        parent = str(folder).rstrip("/")
        parts = (path.rpartition("/") for path in list(self._paths))
        return [name for above, _, name in parts if above == parent and name]

    def take_refused(self) -> list[Path]:
        """Those refused since the last call."""
        new = self.refused[self._taken :]
        self._taken += len(new)
        return new

    def add(self, write: Write) -> int | None:
        """Note a call, and say how to answer it, as `WriteObserver.before` does."""
        if write.kind == "time":  # which matters only to an observer
            return self.observer.before(self, write) if self.observer else None
        changed = (write.path, write.source) if write.kind == "move" and write.source else (write.path,)
        forbidden = []
        for path in changed:
            if len(self._paths) < MAX_PATHS:
                self._paths[path] = None
            if not self._allows(path):
                forbidden.append(path)
                write.refused = True
        answer = self.observer.before(self, write) if self.observer else None
        if forbidden or answer:
            if answer is None and any(f"{path}/".startswith(self._reserved) for path in forbidden):
                answer = errno.EROFS
            if answer not in (0, DISCARD) and len(self._refused) < MAX_PATHS:
                self._refused.update(dict.fromkeys(forbidden or changed))
        return answer

    def _allows(self, path: str) -> bool:
        writable = self._writable
        if path not in writable:
            path = path.rpartition("/")[0]
            if path not in writable:
                writable[path] = self._allows(path)
        return writable[path]

    @cached_property
    def _writable(self) -> dict[str, bool]:
        """The policy as text, which is many times faster to look up. The root is the empty string."""
        policy = self.policy
        writable = {str(path).rstrip("/"): level == "write" for path, level in policy.rules.items()}
        if self._private_tmp:
            writable = dict.fromkeys(map(str, policy.fresh_folders), False) | writable | {str(TMP): True}
            writable |= dict.fromkeys(map(str, policy.private), policy.writes)
        elif not policy.writes:  # its throwaway folder is in here
            writable[str(policy.scratch)] = True
        else:  # with no mounts, nothing in a writable folder can be kept read-only
            folders = tuple(f"{path}/" for path, allowed in writable.items() if allowed)
            shown = (
                str(path) for path, level in policy.rules.items() if level != "hidden" and path not in policy.reserved
            )
            writable |= dict.fromkeys((path for path in shown if path.startswith(folders)), True)
        return dict.fromkeys(map(str, policy.reserved), False) | writable

    @cached_property
    def _reserved(self) -> tuple[str, ...]:
        return tuple(f"{path}/" for path in self.policy.reserved)
