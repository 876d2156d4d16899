import random

import pytest

from treadle.evals.results import Results, Tally, chance_of_drop, interval
from treadle.evals.trial import Trial


@pytest.mark.parametrize(
    ("tally", "bounds"), [((0, 10), (0, 0.2775)), ((5, 10), (0.2366, 0.7634)), ((1, 1), (0.2065, 1))]
)
def test_interval(tally, bounds):
    assert interval(Tally(*tally)) == pytest.approx(bounds, abs=1e-4)


def test_the_interval_holds_the_rate():
    assert {(interval(Tally(0, count))[0], interval(Tally(count, count))[1]) for count in range(1, 100)} == {(0, 1)}


def test_chance_of_drop():
    assert chance_of_drop([(Tally(3, 4), Tally(1, 4))]) == pytest.approx(17 / 70)  # the lady tasting tea
    assert chance_of_drop([(Tally(1, 1), Tally(0, 1))] * 5) == pytest.approx(1 / 32)  # a sign test
    assert chance_of_drop([]) == 1


def run(rates, chance, kind="live", trials=5):
    draws = ((task, number, chance.random() < rate) for task, rate in enumerate(rates) for number in range(trials))
    return Results(kind, [Trial(str(task), number, "pass" if won else "fail") for task, number, won in draws])


def regressed(before, now):
    now.compare_with(before)
    return now.baseline.regressed


def test_noise_seldom_raises_an_alarm_and_a_real_drop_does():
    chance, rates = random.Random(1), [0.5, 0.7, 0.9, 1] * 5
    assert sum(regressed(run(rates, chance), run(rates, chance)) for _ in range(200)) <= 10
    assert sum(regressed(run(rates, chance), run([rate - 0.3 for rate in rates], chance)) for _ in range(50)) >= 48


def test_one_flip_is_noise_only_with_a_model():
    chance = random.Random(1)
    flips = [regressed(run([1], chance, kind, 1), run([0], chance, kind, 1)) for kind in ("live", "replay")]
    assert flips == [False, True]
