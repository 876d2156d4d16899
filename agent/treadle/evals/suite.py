"""Runs a suite's trials, some at a time, within one budget for them all."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from treadle.config.settings import DEFAULT_MAX_COST
from treadle.evals.journal import Journal
from treadle.evals.task import RECORDING, Task
from treadle.evals.trial import Finished, Trial, TrialSpec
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
        self.trials = list(self.journal.earlier)
        self.stopped: str | None = None  # why some trials were not run
        self._started = time.monotonic()
        self._cost = sum(trial.cost_usd or 0 for trial in self.trials)
        self._tokens = sum(trial.usage.total_tokens for trial in self.trials)
        self._passed = {trial.task for trial in self.trials if trial.outcome == "pass"}

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    async def run(self, run: RunTrial, at_once: int) -> None:
        done = {trial.id for trial in self.trials}
        waiting = (spec for spec in self.specs if spec.id not in done)

        async def work() -> None:
            for spec in waiting:
                if spent := [name for name, left in self._left().items() if left <= 0]:
                    self.stopped = f"the suite's budget of {spent[0]} is spent"
                    return
                self._finish(spec, await self._within_budget(run, spec))

        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(at_once, len(self.specs))):
                    workers.create_task(work())
        except ExceptionGroup as group:
            raise first_error(group) from None

    def _left(self) -> dict[str, float]:
        spent = {"cost": self._cost, "tokens": self._tokens, "seconds": self.seconds}
        return {name: allowed - spent[name] for name, allowed in self.budget.items()}

    async def _within_budget(self, run: RunTrial, spec: TrialSpec) -> Finished:
        """No trial may spend more than the suite has left. One that fails for want of it says nothing of the agent."""
        own = {name: getattr(spec.settings, f"max_{name}") or DEFAULT_MAX_COST for name in self.budget}
        tighter = {name: left for name, left in self._left().items() if left < own[name]}
        settings = replace(spec.settings, **{f"max_{name}": left for name, left in tighter.items()})  # type: ignore[arg-type]
        finished = await run(replace(spec, settings=settings))
        trial = finished.trial
        if trial.outcome == "fail" and trial.status == "limit" and trial.status_reason in tighter:
            reason = f"cut short by the suite's budget of {trial.status_reason}"
            return replace(finished, trial=replace(trial, outcome="error", reason=reason, output=""))
        return finished

    def _finish(self, spec: TrialSpec, finished: Finished) -> None:
        trial = finished.trial
        if self.record and self._is_worth_recording(spec.task, trial):
            with open_parent(spec.task.folder, RECORDING) as place:
                replace_file(*place, Recording.of(trial.model or spec.settings.model, finished.events).dumps().encode())
        if trial.outcome == "pass":
            self._passed.add(trial.task)
        self.journal.add(finished)
        self.trials.append(trial)
        self._cost += trial.cost_usd or 0
        self._tokens += trial.usage.total_tokens
        self.report(trial)

    def _is_worth_recording(self, task: Task, trial: Trial) -> bool:
        """A task's first pass replaces its recording. A failure only fills a gap."""
        if trial.outcome == "pass":
            return task.name not in self._passed
        return trial.outcome == "fail" and not task.has(RECORDING)
