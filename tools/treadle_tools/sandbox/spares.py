"""Sandboxes that are set up ahead of time, so that a command need not wait for one."""

import asyncio
import os
import stat
from collections import deque
from contextlib import suppress

from treadle_tools.sandbox.backend import Backend, SandboxError
from treadle_tools.sandbox.policy import Policy
from treadle_tools.sandbox.process import Process

_MAX_SPARES = 2  # a second one helps only if commands come faster than sandboxes are made
_HOLD = getattr(os, "O_PATH", os.O_RDONLY)

_Watched = tuple[str, bool]  # a path, and whether it changes all the time if it is a folder


class Spares:
    """The spares for one kind of access. There are none at first, as many a shell runs only one command."""

    def __init__(self, env: dict[str, str]) -> None:
        self._env = env
        self._waiting: deque[_Spare] = deque()
        self._watched: tuple[Policy | None, list[_Watched]] = (None, [])
        self._waits = 0  # how often a command has had to wait

    async def take(self, backend: Backend, policy: Policy) -> Process:
        """A spare if one still fits, or else a new sandbox."""
        self._waits += not (self._waiting and self._waiting[0].process.is_ready())
        while self._waiting:
            if process := await self._waiting.popleft().claim(backend, policy):
                return process
        return Process(backend, policy, self._env)

    def refill(self, backend: Backend, policy: Policy) -> None:
        if self._watched[0] is not policy:
            self._watched = policy, _watched(policy)
        with suppress(OSError, SandboxError):  # the next command will meet the same fault, and report it
            while len(self._waiting) < min(self._waits - 1, _MAX_SPARES):
                self._waiting.append(_Spare(backend, policy, self._env, self._watched[1]))

    async def close(self) -> None:
        spares, self._waiting = self._waiting, deque()
        for spare in spares:
            spare.let_go()
        await asyncio.gather(*(spare.process.end() for spare in spares))


class _Spare:
    """A sandbox set up in advance, with what it was made from."""

    def __init__(self, backend: Backend, policy: Policy, env: dict[str, str], watched: list[_Watched]) -> None:
        self._backend = backend
        self._watched = watched
        self._policy = policy
        self._held: list[int] = []
        try:
            self._stamp = self._take_stamp(hold=True)
            self.process = Process(backend, policy, env)
        except BaseException:
            self.let_go()
            raise

    async def claim(self, backend: Backend, policy: Policy) -> Process | None:
        """Its process, if a sandbox made now would be the same. If not, it is ended."""
        fits = False
        try:
            same = (backend, policy) == (self._backend, self._policy) and self._take_stamp() == self._stamp
            fits = same and await self.process.ready()
        finally:
            self.let_go()
            if not fits:
                self.process.discard()
        return self.process if fits else None

    def let_go(self) -> None:
        while self._held:
            os.close(self._held.pop())

    def _take_stamp(self, *, hold: bool = False) -> object:
        """Identify each path in the policy. A rule is tied to a file, and is lost if that file is replaced."""
        stamp: list[object] = [self._backend.surroundings(self._policy)]
        for path, changes in self._watched:
            try:
                status = os.lstat(path)
            except OSError:
                stamp.append(None)
                continue
            # A new file may get an old number. Its time tells them apart, but a busy folder's always moves,
            # so that is held open instead, which keeps its number taken.
            busy = stat.S_ISDIR(status.st_mode) and changes
            stamp.append((status.st_dev, status.st_ino, busy or status.st_ctime_ns))
            if busy and hold:
                with suppress(PermissionError):
                    self._held.append(os.open(path, _HOLD))
        return stamp


def _watched(policy: Policy) -> list[_Watched]:
    return [
        (str(policy.sources.get(place, place)), level != "read" or place == policy.root)
        for place, level in policy.rules.items()
        if place not in policy.private  # the session's own folder is there, whatever becomes of the user's
    ]
