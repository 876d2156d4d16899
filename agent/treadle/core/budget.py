"""The four budgets of a turn, and the watch for a loop that goes nowhere."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Literal

from treadle.config.settings import DEFAULT_MAX_COST, Settings
from treadle.result import Usage, add_cost

_SHARE = 0.25  # of what is left, for one reply among several


@dataclass(frozen=True)
class Limits:
    """What one turn may spend."""

    steps: int = Settings.max_steps
    tokens: int = Settings.max_tokens
    seconds: float = Settings.max_seconds
    cost: float | None = None  # dollars


@dataclass
class Spent:
    """What a turn has spent, its sub-agents included."""

    steps: int = 0
    usage: Usage = Usage()
    cost: float | None = 0.0  # None once any price is unknown
    charged: float = 0.0  # what counts against the budget
    started: float = field(default_factory=time.monotonic)
    waited: float = 0.0  # for a person
    waiting_since: float | None = None

    def charge(self, usage: Usage, cost: float | None, at_most: float) -> None:
        self.usage += usage
        self.charged += at_most
        self.cost = add_cost(self.cost, cost)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    @property
    def working(self) -> float:
        return (self.waiting_since or time.monotonic()) - self.started - self.waited

    def by_limit(self) -> dict[str, float]:
        return {"seconds": self.working, "steps": self.steps, "tokens": self.usage.total_tokens, "cost": self.charged}


@dataclass(eq=False)
class Reservation:
    """The most that a request can come to. The budget may lower its `output`, to no less than `least_output`."""

    fixed_tokens: int
    fixed_cost: float
    output: int = 0  # tokens
    least_output: int = 0
    output_price: float = 0.0  # of one token

    @property
    def tokens(self) -> int:
        return self.fixed_tokens + self.output

    @property
    def cost(self) -> float:
        return self.fixed_cost + self.output * self.output_price


class Budget:
    """Holds a turn to its `Limits`, and keeps its clock. All the agents of the turn share one."""

    def __init__(self, limits: Limits) -> None:
        self.spent = Spent()
        self._portion = {**vars(limits), "cost": limits.cost or DEFAULT_MAX_COST}
        self._allowed = dict(self._portion)
        self._clocks: set[asyncio.Timeout] = set()
        self._reserved: set[Reservation] = set()
        self._unreserved: Reservation | None = None  # the one request that may overshoot
        self._released = asyncio.Event()

    def reached(self) -> str | None:
        return next((name for name, spent in self.spent.by_limit().items() if spent >= self._allowed[name]), None)

    def extend(self, limit: str) -> None:
        """Allow as much again."""
        if limit in self._allowed:
            self._allowed[limit] = self.spent.by_limit()[limit] + self._portion[limit]

    @asynccontextmanager
    async def request(self, reservation: Reservation) -> AsyncIterator[bool]:
        """Count a step and yield True, or yield False if a limit is reached.

        One request at a time runs at full length, and only that one can overshoot. Each of the others gets a share of
        what is left, as a limit on its output. If that would be too little, it waits.
        """
        while not self.reached() and not self._admit(reservation):
            self._released.clear()
            await self._released.wait()
        try:
            if allowed := not self.reached():
                self.spent.steps += 1
            yield allowed
        finally:
            self._reserved.discard(reservation)
            if self._unreserved is reservation:
                self._unreserved = None
            self._released.set()

    @asynccontextmanager
    async def clock(self) -> AsyncIterator[None]:
        """Cut the block short when the time is up, which `reached` then reports."""
        clock = asyncio.timeout_at(self._deadline())
        try:
            async with clock:
                self._clocks.add(clock)
                yield
        except TimeoutError:
            if not clock.expired():
                raise
        finally:
            self._clocks.discard(clock)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Time spent waiting for a person is free. They are asked one thing at a time."""
        self.spent.waiting_since = since = time.monotonic()
        self._set_clocks()
        try:
            yield
        finally:
            self.spent.waited += time.monotonic() - since
            self.spent.waiting_since = None
            self._set_clocks()

    def has_room(self) -> bool:
        """Whether tokens and money are left, beyond what the requests under way may use."""
        return min(self._left([*self._reserved, *filter(None, [self._unreserved])])) > 0

    def _left(self, held: Collection[Reservation]) -> tuple[float, float]:
        """Tokens and dollars, if these requests come to their most."""
        tokens = self.spent.usage.total_tokens + sum(reservation.tokens for reservation in held)
        cost = self.spent.charged + sum(reservation.cost for reservation in held)
        return self._allowed["tokens"] - tokens, self._allowed["cost"] - cost

    def _admit(self, reservation: Reservation) -> bool:
        tokens, cost = self._left(self._reserved)
        if not self._unreserved and min(tokens, cost) > 0:
            self._unreserved = reservation
            return True
        tokens -= reservation.fixed_tokens
        cost -= reservation.fixed_cost
        affordable = min(tokens, cost / reservation.output_price) if reservation.output_price else tokens
        if cost < 0 or affordable < reservation.least_output:
            return False
        reservation.output = int(min(reservation.output, max(affordable * _SHARE, reservation.least_output)))
        self._reserved.add(reservation)
        return True

    def _deadline(self) -> float | None:
        if self.spent.waiting_since is not None:
            return None
        left: float = self._allowed["seconds"] - self.spent.working
        return asyncio.get_running_loop().time() + left + 0.001  # never early, or the limit would not count as reached

    def _set_clocks(self) -> None:
        for clock in self._clocks:
            if not clock.expired():
                clock.reschedule(self._deadline())


class LoopWatch:
    """Notices when a cycle of steps repeats with the same calls and the same results."""

    MAX_CYCLE = 6
    NUDGE_AT = 3  # rounds of the cycle
    STUCK_AT = 5

    def __init__(self) -> None:
        self._steps: deque[int] = deque(maxlen=self.MAX_CYCLE * self.STUCK_AT)
        self._nudged = False

    def see(self, step: object) -> Literal["nudge", "stuck"] | None:
        self._steps.append(hash(repr(step)))
        if not self._repeats(self.NUDGE_AT):
            self._nudged = False
        elif not self._nudged:
            self._nudged = True
            return "nudge"
        elif self._repeats(self.STUCK_AT):
            self._steps.clear()
            return "stuck"
        return None

    def _repeats(self, rounds: int) -> bool:
        steps = list(self._steps)
        return any(steps[-n * rounds :] == steps[-n:] * rounds for n in range(1, len(steps) // rounds + 1))
