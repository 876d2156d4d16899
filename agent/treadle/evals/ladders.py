"""Works out from the trials of `--compare` what each `--escalate` ladder would have solved and cost.

Every rung starts from a clean tree and a fresh context, so a ladder's attempts are independent trials of one task.
Rates are combined task by task, since the tasks that one rung fails are the ones that are hard for the next.
"""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import fsum, inf
from statistics import fmean
from typing import NamedTuple

from treadle.evals.trial import Trial

MAX_RUNGS = 8
MARGIN = 0.05  # of pass rate, that the best may give up to be cheaper
CERTAIN = 0.9
# A few trials that happen to agree would look certain when resampled, so there are minimums.
MIN_TASKS = 10
MIN_TRIALS = 20  # of each rung: with fewer, one trial is more than the margin
_COST_MARGIN = 1.1  # a rival must be cheaper by this factor to overturn the best
_RESAMPLES = 400


@dataclass(frozen=True)
class Ladder:
    """What to expect of these rungs, tried in turn. One rung alone is no escalation."""

    rungs: tuple[str, ...]
    pass_rate: float
    cost_per_task: float
    cost_per_solved: float | None

    def __str__(self) -> str:
        return ",".join(self.rungs)


@dataclass(frozen=True)
class Ranking:
    """Every ladder, the best of them, and how sure that choice is."""

    ladders: list[Ladder]  # the highest pass rate first
    best: Ladder | None  # None if nothing was solved
    best_alone: Ladder | None  # of the single rungs, whose figures are measured and assume no check
    certainty: float  # the share of resampled suites in which the best is still as good as any
    enough_trials: bool
    tasks: int  # that every rung has a verdict on; the rest are left out
    fewest_trials: int  # of any one rung, on those tasks
    unchecked_tasks: int  # with no `verify`, where the grader decides whether to escalate


class _Odds(NamedTuple):
    """One rung's averages on one task."""

    passes: float
    accepted: float  # a ladder stops here
    accepted_and_passes: float
    cost: float


class _Score(NamedTuple):
    solved: float
    cost: float

    @property
    def price(self) -> float:
        return self.cost / self.solved if self.solved else inf


def rank(trials: Sequence[Trial], rungs: Sequence[str]) -> Ranking | None:
    """None unless some task has a verdict under every rung."""
    graded: defaultdict[str, defaultdict[str | None, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        if trial.outcome != "error":
            graded[trial.task][trial.rung].append(trial)
    tasks = [own for own in graded.values() if len(own) == len(rungs)]
    if not tasks:
        return None
    odds = [{rung: _odds(own[rung]) for rung in rungs} for own in tasks]
    cheapest_first = sorted(rungs, key=lambda rung: fsum(task[rung].cost for task in odds))
    orders = [order for size in range(1, len(rungs) + 1) for order in combinations(cheapest_first, size)]
    by_task = [[_climb([task[rung] for rung in order]) for task in odds] for order in orders]
    scores = [_Score(*map(fmean, zip(*own, strict=True))) for own in by_task]
    ladders = [
        Ladder(order, round(score.solved, 6), round(score.cost, 6), round(score.price, 6) if score.solved else None)
        for order, score in zip(orders, scores, strict=True)
    ]
    best = _best(scores)
    alone = _best(scores[: len(rungs)])
    certainty = _certainty(best, by_task)
    fewest = min(sum(len(own[rung]) for own in tasks) for rung in rungs)
    return Ranking(
        ladders=sorted(ladders, key=lambda ladder: (-ladder.pass_rate, ladder.cost_per_task)),
        best=ladders[best] if scores[best].solved else None,
        best_alone=ladders[alone] if scores[alone].solved else None,
        certainty=certainty,
        enough_trials=len(tasks) >= MIN_TASKS and fewest >= MIN_TRIALS and certainty >= CERTAIN,
        tasks=len(tasks),
        fewest_trials=fewest,
        unchecked_tasks=sum(any(trial.verified is None for trial in own[rungs[0]]) for own in tasks),
    )


def _odds(trials: Sequence[Trial]) -> _Odds:
    def one(trial: Trial) -> _Odds:
        passes = trial.outcome == "pass"
        accepted = passes if trial.verified is None else trial.verified
        return _Odds(passes, accepted, accepted and passes, trial.cost_usd or 0)

    return _Odds(*map(fmean, zip(*map(one, trials), strict=True)))


def _climb(rungs: Sequence[_Odds]) -> _Score:
    """What a ladder solves and costs on one task. It stops at the first attempt that passes `verify`."""
    if len(rungs) == 1:
        return _Score(rungs[0].passes, rungs[0].cost)
    solved = cost = 0.0
    reached = 1.0
    for rung in rungs:
        solved += reached * rung.accepted_and_passes
        cost += reached * rung.cost
        reached *= 1 - rung.accepted
    return _Score(solved, cost)


def _best(scores: Sequence[_Score]) -> int:
    """The cheapest for each task solved, of those that solve about as many as any. A tie goes to the shortest."""
    return min(_near_the_top(scores), key=lambda index: round(scores[index].price, 9))


def _near_the_top(scores: Sequence[_Score]) -> list[int]:
    most = max(score.solved for score in scores)
    return [index for index, score in enumerate(scores) if round(most - score.solved, 9) <= MARGIN]


def _certainty(best: int, by_task: Sequence[Sequence[_Score]]) -> float:
    """A bootstrap over tasks, seeded so that the same trials always give the same report."""
    columns = [list(zip(*own, strict=True)) for own in by_task]
    count = len(by_task[0])
    chance = random.Random(0)
    holds = 0
    for _ in range(_RESAMPLES):
        drawn = chance.choices(range(count), k=count)
        scores = [_Score(*(sum(map(column.__getitem__, drawn)) / count for column in own)) for own in columns]
        holds += best in _near_the_top(scores) and scores[best].price <= scores[_best(scores)].price * _COST_MARGIN
    return holds / _RESAMPLES
