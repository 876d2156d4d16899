"""How sure a pass rate is, and whether a drop in one is more than chance."""

from collections.abc import Iterable
from math import comb, sqrt
from statistics import NormalDist
from typing import NamedTuple

CONFIDENCE = 0.95


class Tally(NamedTuple):
    passed: int
    graded: int


def interval(tally: Tally) -> tuple[float, float]:
    """Wilson's, which holds up at a handful of trials and at rates of 0 and 1."""
    z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    (passed, graded) = tally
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
