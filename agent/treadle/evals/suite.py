"""Runs a suite's trials, some at a time, within one budget for them all."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from treadle.config.settings import DEFAULT_MAX_COST
from treadle.evals.journal import Journal
from treadle.evals.task import RECORDING, Task
from treadle.evals.trial import Finished, Trial, TrialId, TrialSpec
from treadle.model.recording import Recording
from treadle_tools.disk.atomic import replace_file
from treadle_tools.disk.safe_path import open_parent
from treadle_tools.tasks import first_error

RunTrial = Callable[[TrialSpec], Awaitable[Finished]]


@dataclass
class Suite:
    """A run in progress: the trials that are done, and what they have spent."""

    specs: Sequence[TrialSpec]
    journal: Journal
    budget: dict[str, float]  # any of "cost", "tokens" and "seconds"
    record: bool
    report: Callable[[Trial], None]

    def __post_init__(self) -> None:
        self.trials: list[Trial] = []
        self.stopped: str | None = None  # why some trials were not run
        self._started = time.monotonic()
        self._spent = {"cost": 0.0, "tokens": 0.0}
        self._reserved: dict[TrialId, dict[str, float]] = {}  # the most that each running trial may spend
        self._passed: set[str] = set()  # the names of tasks
        for trial in self.journal.earlier:
            self._count(trial)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    async def run(self, run: RunTrial, at_once: int) -> None:
        done = {trial.id for trial in self.trials}
        waiting = deque(spec for spec in self.specs if spec.id not in done)
        self._jobs = min(at_once, len(waiting))

        async def work() -> None:
            while waiting and await self._run_within_budget(run, waiting):
                pass
            self._jobs -= 1

        try:
            async with asyncio.TaskGroup() as jobs:
                for _ in range(self._jobs):
                    jobs.create_task(work())
        except ExceptionGroup as group:
            raise first_error(group) from None
        if not waiting:
            self.stopped = None

    def _shares(self) -> dict[str, float]:
        """What the next trial may spend: the rest of the time, and an idle job's part of the unreserved rest."""
        idle = self._jobs - len(self._reserved)
        shares = {name: allowed - self.seconds for name, allowed in self.budget.items() if name == "seconds"}
        for name in self.budget.keys() - shares.keys():
            reserved = sum(limits[name] for limits in self._reserved.values())
            shares[name] = (self.budget[name] - self._spent[name] - reserved) / idle
        return shares

    async def _run_within_budget(self, run: RunTrial, waiting: deque[TrialSpec]) -> bool:
        """Run the next trial. False if this job is out of budget, which leaves larger shares to the others."""
        shares = self._shares()
        if spent := [name for name, share in shares.items() if share <= 0]:
            self.stopped = f"the suite's budget of {spent[0]} is spent"
            return False
        spec = waiting.popleft()
        own = {name: getattr(spec.settings, f"max_{name}") or DEFAULT_MAX_COST for name in shares}
        tighter = {name: share for name, share in shares.items() if share < own[name]}
        settings = replace(spec.settings, **{f"max_{name}": share for name, share in tighter.items()})  # type: ignore[arg-type]
        self._reserved[spec.id] = own | tighter
        finished = await run(replace(spec, settings=settings))
        del self._reserved[spec.id]
        trial = finished.trial
        cut_short = trial.outcome == "fail" and trial.status == "limit" and trial.status_reason in tighter
        if cut_short:  # which says nothing of the agent
            self.stopped = f"the suite's budget of {trial.status_reason} is spent"
            reason = f"cut short by the suite's budget of {trial.status_reason}"
            finished = replace(finished, trial=replace(trial, outcome="error", reason=reason, output=""))
        self._finish(spec, finished)
        return not cut_short

    def _count(self, trial: Trial) -> None:
        self.trials.append(trial)
        self._spent["cost"] += trial.cost_usd or 0
        self._spent["tokens"] += trial.usage.total_tokens
        if trial.outcome == "pass":
            self._passed.add(trial.task)

    def _finish(self, spec: TrialSpec, finished: Finished) -> None:
        trial = finished.trial
        if self.record and self._is_worth_recording(spec.task, trial):
            with open_parent(spec.task.folder, RECORDING) as place:
                replace_file(*place, Recording.of(trial.model or spec.settings.model, finished.events).dumps().encode())
        self.journal.add(finished)
        self._count(trial)
        self.report(trial)

    def _is_worth_recording(self, task: Task, trial: Trial) -> bool:
        """A task's first pass replaces its recording. A failure only fills a gap."""
        if trial.outcome == "pass":
            return task.name not in self._passed
        return trial.outcome == "fail" and not task.has(RECORDING)
