"""A suite's results as a web page, with the layout of its plot of pass rate against cost."""

from dataclasses import dataclass
from math import ceil, floor, log10
from pathlib import Path
from typing import NamedTuple

from treadle.evals.journal import Journal
from treadle.evals.ladders import Ranking
from treadle.evals.portable import expand_placeholder
from treadle.evals.remarks import remarks, title, why
from treadle.evals.results import Figures, Results
from treadle.evals.trial import Trial
from treadle.session.timeline import TurnView, timeline
from treadle.ui.html.render import write_page
from treadle.ui.reports.summary import compare_tables, task_table

WIDTH, HEIGHT = 900, 380
LEFT, RIGHT, TOP, BOTTOM = 56, 870, 20, 334
_LINE = 15  # the height of a label
_LETTER = 8  # the width of one of its characters


@dataclass(frozen=True)
class Point:
    """A rung or a ladder, placed on the plot."""

    name: str
    x: float
    y: float
    is_rung: bool
    is_best: bool
    interval: tuple[float, float] | None  # as heights
    label: tuple[float, float] | None  # where its name starts
    pass_rate: float
    cost_per_solved: float


@dataclass(frozen=True)
class Plot:
    points: list[Point]
    costs: list[tuple[float, float]]  # each tick's value and place
    rates: list[tuple[float, float]]
    frame: tuple[int, ...] = (WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM)


class _Box(NamedTuple):
    """The room that a point or a label takes."""

    left: float
    right: float
    y: float

    def overlaps(self, other: "_Box") -> bool:
        return self.left < other.right and other.left < self.right and abs(self.y - other.y) < _LINE - 1


def write_report(path: Path, results: Results, journal: Journal) -> None:
    def trace(trial: Trial) -> tuple[list[TurnView], str]:
        """Its turns and its final diff. Read as the page reaches it, so only one is in memory at a time."""
        finished = journal.read(trial)
        return timeline(expand_placeholder(finished.events, Path("/workspace"))), finished.diff

    write_page(
        path,
        "suite.html",
        results=results,
        remarks=list(remarks(results)),
        plot=results.ranking and _plot(results.ranking, results.by_rung),
        tables=[*compare_tables(results), task_table(results)] if results.rungs else [],
        title=title,
        why=why,
        trace=trace,
    )


def _plot(ranking: Ranking, rungs: dict[str, Figures]) -> Plot:
    """Whatever solved nothing has no cost per solved task, and so no point. Only the rungs and the best are named."""
    ladders = [(ladder, ladder.cost_per_solved) for ladder in ranking.ladders if ladder.cost_per_solved is not None]
    ticks = _ticks(max((cost for _, cost in ladders), default=0))

    def across(cost: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * cost / ticks[-1], 1)

    points = []
    taken = [_Box(across(cost) - 6, across(cost) + 6, _height(ladder.pass_rate)) for ladder, cost in ladders]
    for ladder, cost in ladders:
        name = str(ladder)
        x, y = across(cost), _height(ladder.pass_rate)
        is_rung = len(ladder.rungs) == 1
        is_best = ladder == ranking.best
        bounds = rungs[name].interval if is_rung else None
        interval = (_height(bounds[0]), _height(bounds[1])) if bounds else None
        label = _free_place(x, y, len(name) * _LETTER, taken) if is_rung or is_best else None
        points.append(Point(name, x, y, is_rung, is_best, interval, label, ladder.pass_rate, cost))
    rates = [(quarter / 4, _height(quarter / 4)) for quarter in range(5)]
    return Plot(points, [(tick, across(tick)) for tick in ticks], rates)


def _height(rate: float) -> float:
    return round(BOTTOM - (BOTTOM - TOP) * rate, 1)


def _ticks(most: float) -> list[float]:
    """Round numbers from zero to just past `most`."""
    most = most * 1.05 or 1
    unit = 10.0 ** floor(log10(most / 6))
    step = next(unit * factor for factor in (1, 2, 5, 10) if most / (unit * factor) <= 6)
    return [step * number for number in range(ceil(most / step) + 1)]


def _free_place(x: float, y: float, width: float, taken: list[_Box]) -> tuple[float, float]:
    """The nearest place around a point that is clear of all in `taken`, which it joins."""
    sides = (x + 12, x - 12 - width, x - width / 2)
    boxes = [
        _Box(left, left + width, y + lines * _LINE)
        for lines in (0, -1, 1, -2, 2, -3, 3)
        for left in sides
        if 0 <= left <= WIDTH - width and _LINE / 2 <= y + lines * _LINE <= BOTTOM
    ]
    box = min(boxes, key=lambda box: sum(map(box.overlaps, taken)), default=_Box(0, width, y))
    taken.append(box)
    return box.left, box.y
