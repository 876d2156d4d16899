"""Tries commits, some at a time, and keeps as tasks those whose tests tell the fix from its absence."""

import asyncio
import math
import shutil
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from treadle.config.settings import Settings
from treadle.evals.hiding import VAULT, paths_to_hide, temporary
from treadle.evals.mining.commits import Commit, Fix, History, Skip
from treadle.evals.mining.ledger import Ledger
from treadle.evals.task import Task, is_task
from treadle.evals.trial import CANT_RUN, TrialSpec, ending, run_grader
from treadle_tools.sandbox.shell import Completed
from treadle_tools.tasks import finish
from treadle_tools.text import counted

_RUNS = 2  # before the fix and after it, to drop flaky commits
_MAX_NEVER_PASSED = 10  # commits in a row that fail their own tests, with none yet seen to pass
_TIMEOUT_FACTOR = 5  # a trial's tests may take this many times as long as they did here
_MIN_TIMEOUT = 60


class CheckNeverPasses(Exception):
    """The check fails at every commit so far, so the fault is most likely its own."""

    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output


@dataclass(frozen=True)
class Tried:
    """A commit that the check was run on."""

    fix: Fix
    skip: Skip | None
    seconds: float
    failure: Completed | None = None  # of the check, with the fix


@dataclass
class Miner:
    """One run of `treadle mine`. Its counts include what earlier runs found."""

    history: History
    out: Path
    check: str
    settings: Settings
    ledger: Ledger
    timeout: float
    limit: int | None = None
    tasks: int = 0
    skipped: Counter[Skip] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self._written = {Task.load(folder).commit for folder in self.out.glob("[!.]*") if is_task(folder)}
        self._has_passed = self.ledger.has_passed
        self._failing: list[Tried] = []  # kept out of the ledger until the check is seen to pass somewhere

    @property
    def seen(self) -> int:
        return self.tasks + self.skipped.total()

    async def run(self, at_once: int, report: Callable[[Tried], None]) -> None:
        """Starts no more commits than `limit` still needs, so the tasks are the newest whatever `at_once` is."""
        waiting = self._commits()
        running: set[asyncio.Task[Tried]] = set()
        try:
            while True:
                while len(running) < at_once and self.tasks + len(running) < (self.limit or math.inf):
                    if not (commit := await anext(waiting, None)):
                        break
                    if skip := self._known_skip(commit):
                        self.skipped[skip] += 1
                    elif commit.id in self._written:
                        self.tasks += 1
                    else:
                        running.add(asyncio.create_task(self._try(commit.id)))
                if not running:
                    break
                done, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for result in await asyncio.gather(*done):
                    report(result)
                    self._record(result)
        finally:
            for task in running:
                task.cancel()
            await finish(asyncio.gather(*running, return_exceptions=True))
        if self._failing:
            raise self._never_passes()

    async def _commits(self) -> AsyncIterator[Commit]:
        batches = self.history.commits()
        while batch := await asyncio.to_thread(next, batches, None):
            for commit in batch:
                yield commit

    def _known_skip(self, commit: Commit) -> Skip | None:
        if commit.id in self._written:
            return None
        return Skip.DELETED if commit.id in self.ledger.mined else commit.skip or self.ledger.skipped.get(commit.id)

    async def _try(self, commit: str) -> Tried:
        started = time.monotonic()
        message = await asyncio.to_thread(self.history.message, commit)
        fix = Fix(self.history.repository, commit, message, self.check, self.history.subfolder)

        def verdict(skip: Skip | None, failure: Completed | None = None) -> Tried:
            return Tried(fix, skip, time.monotonic() - started, failure)

        if not fix.request:
            return verdict(Skip.NO_MESSAGE)
        async with temporary(VAULT) as folder:
            fix.write(folder / "task", test_timeout=self.timeout)
            task = Task.load(folder / "task")
            spec = TrialSpec(task, "check", self.settings, paths_to_hide([task]))
            for run in range(_RUNS):
                began = time.monotonic()
                if (after := await run_grader(spec, fixed=True)).exit_code != 0:
                    return verdict(Skip.FLAKY) if run else verdict(Skip.FAILS_AFTER, after)
                self._has_passed = True
                if not run:  # the bug may be an endless loop
                    timeout = min(
                        self.timeout, max(_MIN_TIMEOUT, math.ceil(_TIMEOUT_FACTOR * (time.monotonic() - began)))
                    )
                    spec = replace(spec, task=replace(task, test_timeout=timeout))
                if (before := await run_grader(spec, fixed=False)).exit_code == 0:
                    return verdict(Skip.FLAKY if run else Skip.PASSES_BEFORE)
                if before.exit_code in CANT_RUN:
                    return verdict(Skip.CANT_RUN)
        self._publish(fix, spec.task.test_timeout)
        return verdict(None)

    def _publish(self, fix: Fix, timeout: float) -> None:
        """The folder appears only once it is whole."""
        draft = self.out / f".{fix.name}"
        shutil.rmtree(draft, ignore_errors=True)
        fix.write(draft, test_timeout=timeout)
        draft.rename(self.out / fix.name)

    def _record(self, tried: Tried) -> None:
        if tried.skip:
            self.skipped[tried.skip] += 1
        else:
            self.tasks += 1
        if tried.failure:
            self._failing.append(tried)
        else:
            self.ledger.add(tried.fix.commit, tried.skip)
        while self._has_passed and self._failing:
            self.ledger.add(self._failing.pop().fix.commit, Skip.FAILS_AFTER)
        if len(self._failing) >= _MAX_NEVER_PASSED:
            raise self._never_passes()

    def _never_passes(self) -> CheckNeverPasses:
        first = self._failing[0]
        assert first.failure
        return CheckNeverPasses(
            f"`{self.check}` passed at none of {counted(len(self._failing), 'commit')}, even with their own fixes. "
            f"At {first.fix.commit[:8]} it {ending(first.failure)}",
            first.failure.output,
        )
