import random
from itertools import product

import pytest

from treadle.evals.ladders import rank
from treadle.evals.remarks import remarks
from treadle.evals.results import Results
from treadle.evals.trial import Trial

COSTS = {"low": 1.0, "medium": 3.0, "high": 10.0}


def trials_of(outcomes):
    """From each rung's letters, one for each task: p for pass, f for fail, e for error."""
    words = {"p": "pass", "f": "fail", "e": "error"}
    return [
        Trial(f"t{task}", 1, words[letter], rung=rung, cost_usd=COSTS[rung])
        for rung, letters in outcomes.items()
        for task, letter in enumerate(letters)
    ]


def verdict(outcomes):
    return list(remarks(Results("live", trials_of(outcomes), rungs=list(outcomes))))[-1]


def test_rates_are_combined_task_by_task_and_the_cheapest_rung_goes_first():
    ranking = rank(trials_of({"high": "pppfp", "low": "ppffe"}), ["high", "low"])
    figures = [(str(ladder), ladder.pass_rate, ladder.cost_per_task) for ladder in ranking.ladders]
    assert figures == [("low,high", 0.75, 6), ("high", 0.75, 10), ("low", 0.5, 1)]
    assert (str(ranking.best), ranking.best.cost_per_solved, ranking.tasks) == ("low,high", 8, 4)


def test_the_best_single_rung_is_named_beside_the_best_ladder():
    outcomes = {"high": "pppf", "medium": "pppf", "low": "ppff"}
    *_, alone, best = remarks(Results("live", trials_of(outcomes), rungs=list(outcomes)))
    assert "medium alone, which solves 75% at $4.000 each" in alone and "--escalate low,medium," in best


@pytest.mark.parametrize("seed", range(5))
def test_a_ladder_is_the_mean_of_every_way_to_play_the_trials(seed):
    chance = random.Random(seed)
    trials = [
        Trial(
            task,
            number,
            chance.choice(["pass", "fail"]),
            rung=rung,
            cost_usd=cost * chance.uniform(1, 2),
            verified=chance.choice([True, False]),
        )
        for task in "abc"
        for rung, cost in COSTS.items()
        for number in range(3)
    ]
    played = []
    for task in "abc":
        for attempts in product(*([t for t in trials if (t.task, t.rung) == (task, rung)] for rung in COSTS)):
            last = next((place for place, attempt in enumerate(attempts) if attempt.verified), 2)
            solved = attempts[last].verified and attempts[last].outcome == "pass"
            played.append((solved, sum(attempt.cost_usd for attempt in attempts[: last + 1])))
    [ladder] = [ladder for ladder in rank(trials, list(COSTS)).ladders if len(ladder.rungs) == 3]
    means = [sum(column) / len(played) for column in zip(*played, strict=True)]
    assert [ladder.pass_rate, ladder.cost_per_task] == pytest.approx(means, abs=1e-5)


@pytest.mark.parametrize(
    ("outcomes", "start"),
    [
        ({"low": "pf" * 20, "high": "p" * 40}, "Best: --escalate low,high, which solves 100% at $6.000 each"),
        ({"low": "p" * 40, "high": "p" * 40}, "Best: low alone"),
        ({"low": "f" * 40, "high": "pf" * 20}, "Best: high alone"),
        ({"low": "ppp", "high": "ppp"}, "Too few trials to tell: that takes 10 tasks and 20 trials of each rung"),
        ({"low": "f" + "p" * 19, "high": "p" * 20}, "Too few trials to tell. The best so far is low alone"),
        ({"low": "ff", "high": "ff"}, "No rung solved anything"),
        ({"low": "pe", "high": "ep"}, "No task has a verdict under every rung"),
    ],
)
def test_the_verdict(outcomes, start):
    assert verdict(outcomes).startswith(start)
