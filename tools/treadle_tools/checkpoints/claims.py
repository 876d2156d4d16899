"""Says whose the workspace's changes are right now, in a file that other processes read and that outlives `kill -9`.

Whichever process notices a change next records it under the claim that it finds. A change nobody claims is the user's.
"""

import fcntl
import json
import os
import shutil
import threading
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from treadle_tools.checkpoints.journal import Journal
from treadle_tools.checkpoints.state import How
from treadle_tools.checkpoints.turn_ref import TurnRef

HEARTBEAT_SECONDS = 0.05
_GRACE_NS = 150_000_000  # how long after its last heartbeat a killed process may still have been at work


@dataclass(eq=False)
class Claim:
    """Says that changes are a turn's: those to its `paths`, those in its `journal`, or if it is `blind` all of them."""

    turn: TurnRef
    how: How
    paths: Collection[str] | None = None
    granted: Collection[str] = ()  # the write grants, for a process that has to run the git guard in our place
    died: int | None = None  # for a killed process, the latest time at which it can have changed anything
    blind: bool = True  # something is at work that keeps no write log
    journal: Journal | None = None
    ended: int | None = None  # when its step did, if that didn't wait for the checkpoint


class Claims:
    """This process's claims and everyone else's. Use it with the store locked."""

    def __init__(self, store: Path, name: str, root: Path) -> None:
        self._root = root
        self.mine: list[Claim] = []
        self._writing = threading.Lock()
        self._journals = store / "journals"
        self._folder = store / "claims"
        self._folder.mkdir(exist_ok=True)
        self._name = name
        self._file = os.open(self._folder / self._name, os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(self._file, fcntl.LOCK_EX)  # held for as long as we live
        self._dead: list[Path] = []

    def set(self, claims: list[Claim]) -> None:
        self.mine = claims
        self.publish()

    def publish(self) -> None:
        """Write out this process's claims as they now are. This alone needs no lock on the store."""
        with self._writing:
            rows = [
                [vars(c.turn), c.how, None if c.paths is None else list(c.paths), c.granted, c.blind, c.ended]
                for c in self.mine
            ]
            os.pwrite(self._file, json.dumps(rows).encode() + b"\n", 0)

    def beat(self) -> None:
        os.utime(self._file)

    def others(self) -> list[Claim]:
        claims = []
        self._dead = []
        for name in os.listdir(self._folder):
            if name != self._name:
                with open(self._folder / name, "rb") as file:
                    try:
                        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                        died = os.fstat(file.fileno()).st_mtime_ns + _GRACE_NS
                        self._dead.append(self._folder / name)
                    except BlockingIOError:
                        died = None
                    line = file.readline()
                rows = json.loads(line) if line.endswith(b"]\n") else []
                journal = Journal.read(self._journals / name, self._root) if rows else None
                for turn, how, paths, granted, *rest in rows:
                    blind, ended = rest if len(rest) == 2 else (all(rest), None)  # format 1 has neither
                    named = None if paths is None else set(paths)
                    own = journal if paths is None else None
                    claims.append(Claim(TurnRef(**turn), how, named, granted, died, blind, own, ended))
        return claims

    def drop_dead(self) -> None:
        """Drop the killed processes' claims that `others` found, once their changes are recorded."""
        while self._dead:
            file = self._dead.pop()
            shutil.rmtree(self._journals / file.name, ignore_errors=True)
            file.unlink(missing_ok=True)

    def close(self) -> None:
        """The next process to come by settles what is still claimed, and removes the file."""
        os.close(self._file)


def claimant(claims: list[Claim], key: str, changed_at: int | None, *, folder: bool) -> tuple[TurnRef, How] | None:
    """Whose a change is: a file tool's, or a command's that was seen to make it, or else a blind one's.

    `changed_at` is None for a deletion. A `folder` gets a new time with each name that comes or goes in it.
    """
    for claim in claims:
        if claim.paths and key in claim.paths:
            return claim.turn, _unless_late(claim, changed_at)
    commands = sorted((claim for claim in claims if claim.paths is None), key=lambda claim: claim.how == "job")
    for claim in commands:
        if claim.journal and claim.journal.has(key):
            late = not folder and _is_late(claim, changed_at)
            shared = late or claim.journal.is_shared(key, deleted=changed_at is None)
            return claim.turn, "shared" if shared else "logged"
    return next(((claim.turn, _unless_late(claim, changed_at)) for claim in commands if claim.blind), None)


def _is_late(claim: Claim, changed_at: int | None) -> bool:
    last = claim.ended or claim.died
    return last is not None and changed_at is not None and changed_at > last


def _unless_late(claim: Claim, changed_at: int | None) -> How:
    return "late" if _is_late(claim, changed_at) else claim.how


def after_step(held: list[Claim], step: Claim, job: Claim | None) -> list[Claim]:
    """The claims to hold once a step is over. A background command's changes go to the latest step's turn."""
    return [claim for claim in held if claim is not step and claim.how != "job"] + ([job] if job else [])
