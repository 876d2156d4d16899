"""A suite's results: the trials, and the figures drawn from them. This is what `--output json` prints."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import groupby
from math import comb, sqrt
from pathlib import Path
from statistics import NormalDist
from typing import NamedTuple

from pydantic import TypeAdapter

from treadle.config.reading import read_bytes
from treadle.errors import UsageError, wrong_version
from treadle.evals.ladders import rank
from treadle.evals.trial import RunKind, Trial

FORMAT = 1
CONFIDENCE = 0.95


class Tally(NamedTuple):
    passed: int
    graded: int


@dataclass(frozen=True)
class Figures:
    """The totals of some trials. Errors count in no rate, and the cost per solved includes the failed trials."""

    passed: int
    failed: int
    errors: int
    pass_rate: float | None
    interval: tuple[float, float] | None
    steps: int
    tokens: int
    cost_usd: float | None
    steps_per_solved: float | None
    tokens_per_solved: float | None
    cost_per_solved: float | None

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> Figures:
        outcomes = Counter(trial.outcome for trial in trials)
        passed, graded = tally = Tally(outcomes["pass"], outcomes["pass"] + outcomes["fail"])
        rate, bounds = (passed / graded, interval(tally)) if graded else (None, None)
        spent = _spent([trial for trial in trials if trial.outcome != "error"])
        each = [round(amount / passed, 6) if passed and amount is not None else None for amount in spent]
        return cls(passed, graded - passed, outcomes["error"], rate, bounds, *_spent(trials), *each)

    @property
    def tally(self) -> Tally:
        return Tally(self.passed, self.passed + self.failed)


@dataclass(frozen=True)
class Comparison:
    """How a run did against its baseline."""

    before: dict[str, Tally]  # of the tasks that both runs graded
    p_value: float
    regressed: bool
    regressed_tasks: list[str]


@dataclass
class Results:
    """One run's trials, with the figures for each task and for them all."""

    kind: RunKind
    trials: list[Trial]
    not_run: int = 0
    stopped: str | None = None
    seconds: float = 0.0
    left_out: list[str] = field(default_factory=list)  # of a replay, for want of a recording
    baseline: Comparison | None = None
    rungs: Sequence[str] = ()  # that were compared

    def __post_init__(self) -> None:
        places = {rung: place for place, rung in enumerate(self.rungs)}
        self.trials = sorted(self.trials, key=lambda trial: (trial.task, places.get(trial.rung or "", 0), trial.trial))
        self.summary = Figures.of(self.trials)
        self.tasks = {name: Figures.of(list(own)) for name, own in groupby(self.trials, lambda trial: trial.task)}
        self.by_rung = {rung: Figures.of([t for t in self.trials if t.rung == rung]) for rung in self.rungs}
        self.ranking = rank(self.trials, self.rungs) if self.rungs else None

    def tallies_by_rung(self) -> defaultdict[tuple[str, str | None], Tally]:
        groups = groupby(self.trials, lambda trial: (trial.task, trial.rung))
        return defaultdict(lambda: Tally(0, 0), {key: Figures.of(list(own)).tally for key, own in groups})

    @classmethod
    def load(cls, path: Path) -> Results:
        try:
            data = json.loads(read_bytes(path))
            if (version := data["version"]) != FORMAT:
                raise wrong_version(path, version, FORMAT)
            return cls(*TypeAdapter(tuple[RunKind, list[Trial]]).validate_python((data["kind"], data["trials"])))
        except (ValueError, KeyError, TypeError, RecursionError):
            raise UsageError(f"{path} doesn't hold the results of `treadle eval --output json`") from None

    def dumps(self) -> str:
        counts = {"trials": len(self.trials), "not_run": self.not_run, "stopped": self.stopped}
        data = {
            "version": FORMAT,
            "kind": self.kind,
            "trials": self.trials,
            "tasks": self.tasks,
            "summary": counts | asdict(self.summary) | {"seconds": round(self.seconds, 3), "left_out": self.left_out},
            "baseline": self.baseline,
            "compare": {"rungs": self.by_rung, "ranking": self.ranking} if self.rungs else None,
        }
        return json.dumps(data, default=vars)

    def compare_with(self, earlier: Results) -> None:
        both = sorted(self.tasks.keys() & earlier.tasks.keys())
        tallies = {name: (earlier.tasks[name].tally, self.tasks[name].tally) for name in both}
        pairs = {name: pair for name, pair in tallies.items() if all(tally.graded for tally in pair)}
        # A task that always passed, or never did, could not have raised a false alarm.
        varied = {name: (a, b) for name, (a, b) in pairs.items() if 0 < a.passed + b.passed < a.graded + b.graded}
        p_value = chance_of_drop(varied.values())
        alarm = 1 - CONFIDENCE
        if self.kind == "live":
            worse = [name for name, pair in varied.items() if chance_of_drop([pair]) <= alarm / len(varied)]
        else:  # with no model there is no noise
            worse = [name for name, (a, b) in varied.items() if b.passed / b.graded < a.passed / a.graded]
        before = {name: pair[0] for name, pair in pairs.items()}
        self.baseline = Comparison(before, p_value, bool(worse) or p_value <= alarm, worse)


def _spent(trials: Sequence[Trial]) -> tuple[int, int, float | None]:
    """Steps, tokens and dollars."""
    costs = [trial.cost_usd for trial in trials if trial.usage.total_tokens]
    cost = None if None in costs or not costs else round(sum(filter(None, costs)), 6)
    return sum(trial.steps for trial in trials), sum(trial.usage.total_tokens for trial in trials), cost


def interval(tally: Tally) -> tuple[float, float]:
    """Wilson's interval, which holds up at a handful of trials and at rates of 0 and 1."""
    z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    passed, graded = tally
    middle = passed + z * z / 2
    spread = z * sqrt(passed * (graded - passed) / graded + z * z / 4)
    low = (middle - spread) / (graded + z * z)
    high = (middle + spread) / (graded + z * z)
    return low if passed else 0.0, high if passed < graded else 1.0  # rounding must not leave the rate outside


def chance_of_drop(pairs: Iterable[tuple[Tally, Tally]]) -> float:
    """The chance of as few passes as now, or fewer, if each task's rate is what it was before.

    For one task this is Fisher's exact test, one-sided. Several are compared each with itself, and summed.
    """
    pairs = list(pairs)
    observed = sum(now.passed for _, now in pairs)
    chances = {0: 1.0}
    for before, now in pairs:
        passed = before.passed + now.passed
        graded = before.graded + now.graded
        summed: dict[int, float] = {}
        for count in range(max(0, passed - before.graded), min(passed, now.graded) + 1):
            chance = comb(passed, count) * comb(graded - passed, now.graded - count) / comb(graded, now.graded)
            for so_far, prior in chances.items():
                if so_far + count <= observed:
                    summed[so_far + count] = summed.get(so_far + count, 0) + prior * chance
        chances = summed
    return min(1.0, sum(chances.values()))
