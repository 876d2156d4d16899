"""A suite's results as a web page."""

from itertools import count
from math import ceil, floor, log10
from pathlib import Path

from treadle.evals.journal import Journal
from treadle.evals.ladders import Ladder
from treadle.evals.portable import expand_placeholder
from treadle.evals.remarks import remarks, title, why
from treadle.evals.results import Results
from treadle.evals.trial import Trial
from treadle.session.timeline import TurnView, timeline
from treadle.ui.html.render import write_page
from treadle.ui.reports.summary import compare_tables, task_table

_LABEL_WIDTH = 0.01  # of a character, as a share of the plot's width
_LABEL_HEIGHT = 0.05  # as a share of its height


def write_report(path: Path, results: Results, journal: Journal) -> None:
    def trace(trial: Trial) -> tuple[list[TurnView], str]:
        """Its turns and its final diff. Read as the page reaches it, so only one is in memory at a time."""
        finished = journal.read(trial)
        return timeline(expand_placeholder(finished.events, Path("/workspace"))), finished.diff

    ranking = results.ranking
    plotted = [ladder for ladder in ranking.ladders if ladder.cost_per_solved is not None] if ranking else []
    named = [ladder for ladder in plotted if len(ladder.rungs) == 1 or (ranking and ladder == ranking.best)]
    ticks = _ticks(max((ladder.cost_per_solved or 0 for ladder in plotted), default=0))
    write_page(
        path,
        "suite.html",
        results=results,
        remarks=list(remarks(results)),
        plotted=plotted,
        ticks=ticks,
        labels=_label_heights(named, ticks[-1]),
        tables=[*compare_tables(results), task_table(results)] if results.rungs else [],
        title=title,
        why=why,
        trace=trace,
    )


def _ticks(most: float) -> list[float]:
    """Round numbers from zero to just past `most`."""
    most = most * 1.05 or 1
    unit = 10.0 ** floor(log10(most / 6))
    step = next(unit * factor for factor in (1, 2, 5, 10) if most / (unit * factor) <= 6)
    return [step * number for number in range(ceil(most / step) + 1)]


def _label_heights(named: list[Ladder], most: float) -> dict[Ladder, float]:
    """Each name goes at its point's height, or as many lines lower as keeps it clear of the others."""
    heights: dict[Ladder, float] = {}
    for ladder in named:
        taken = [
            height
            for other, height in heights.items()
            if abs((ladder.cost_per_solved or 0) - (other.cost_per_solved or 0)) / most
            < len(f"{ladder}{other}") * _LABEL_WIDTH
        ]
        first = 0 if len(ladder.rungs) == 1 else -1  # the best ladder's goes above the crowd of the others
        lines = (ladder.pass_rate - line * _LABEL_HEIGHT for line in count(first))
        heights[ladder] = next(y for y in lines if all(abs(y - other) > 0.9 * _LABEL_HEIGHT for other in taken))
    return heights
