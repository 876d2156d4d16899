"""Says whose the workspace's changes are right now, in a file that other processes read and that outlives `kill -9`.

Whichever process notices a change next records it under the claim that it finds. A change nobody claims is the user's.
"""

import fcntl
import json
import os
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

HEARTBEAT_SECONDS = 0.05
_GRACE_NS = 150_000_000  # how long after its last heartbeat a killed process may still have been at work

# tool: a file tool, or something else that the user approved as it stands
# command: anything else in a step, which the git guard checks
# job: between steps, while a background command ran; it may be the user's, and the git guard checks it
# late: after Treadle was killed in a step; it may be the user's
How = Literal["tool", "command", "job", "late"]


@dataclass(frozen=True)
class TurnRef:
    session: str = ""
    number: int = 0
    prompt: str = ""
    kind: Literal["turn", "undo", "redo"] = "turn"
    key: str = field(default_factory=lambda: os.urandom(12).hex())
    started: int = field(default_factory=time.time_ns)


@dataclass(frozen=True, eq=False)
class Claim:
    turn: TurnRef
    how: How
    paths: Collection[str] | None = None  # None claims every path
    granted: Collection[str] = ()  # the write grants, for a process that has to run the git guard in our place
    died: int | None = None  # for a killed process, the latest time at which it can have changed anything


class Claims:
    """This process's claims and everyone else's. Use it with the store locked."""

    def __init__(self, store: Path) -> None:
        self.mine: list[Claim] = []
        self._folder = store / "claims"
        self._folder.mkdir(exist_ok=True)
        self._name = os.urandom(12).hex()
        self._file = os.open(self._folder / self._name, os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(self._file, fcntl.LOCK_EX)  # held for as long as we live
        self._dead: list[Path] = []

    def set(self, claims: list[Claim]) -> None:
        rows = [[vars(claim.turn), claim.how, claim.paths, claim.granted] for claim in claims]
        os.pwrite(self._file, json.dumps(rows).encode() + b"\n", 0)
        self.mine = claims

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
                claims += [Claim(TurnRef(**turn), how, paths, granted, died) for turn, how, paths, granted in rows]
        return claims

    def bury(self) -> None:
        """Drop the killed processes' claims that `others` found, once their changes are recorded."""
        while self._dead:
            self._dead.pop().unlink(missing_ok=True)

    def close(self) -> None:
        """The next process to come by settles what is still claimed, and removes the file."""
        os.close(self._file)


def claimant(claims: list[Claim], key: str, changed_at: int | None) -> tuple[TurnRef, How] | None:
    """Whose a change is: the claim that names the path, or else a step's, or else a background command's."""
    fitting = [claim for claim in claims if claim.paths is None or key in claim.paths]
    if not fitting:
        return None
    claim = min(fitting, key=lambda claim: (claim.paths is None, claim.how == "job"))
    late = claim.died is not None and changed_at is not None and changed_at > claim.died
    return claim.turn, "late" if late else claim.how


def after_step(held: list[Claim], step: Claim, job: Claim | None) -> list[Claim]:
    """The claims to hold once a step is over. A background command's changes go to the latest step's turn."""
    return [claim for claim in held if claim is not step and claim.how != "job"] + ([job] if job else [])
