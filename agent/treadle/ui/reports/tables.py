"""The tables of a suite's figures, as rows of text. The first row is the heading, and the first column holds names."""

from collections.abc import Iterator

from treadle.evals.results import Figures, Results
from treadle.ui.text.numbers import dollars, tokens

Table = list[list[str]]

_MAX_LADDERS = 12
_HEADING = ["passed", "rate", "95% interval", "steps/solved", "tokens/solved", "cost/solved"]


def task_table(results: Results) -> Table:
    if results.rungs:
        tallies = results.tallies_by_rung()
        rows = ([task, *("{}/{}".format(*tallies[task, rung]) for rung in results.rungs)] for task in results.tasks)
        return [["task", *results.rungs], *rows]
    table = [["task", *_HEADING], *([name, *cells_of(figures)] for name, figures in results.tasks.items())]
    # With no model there is no noise, and so no interval.
    return table if results.kind == "live" else [[*row[:3], *row[4:]] for row in table]


def compare_tables(results: Results) -> Iterator[Table]:
    """The rungs as measured, then the ladders that solve the most."""
    yield [["rung", *_HEADING], *([name, *cells_of(figures)] for name, figures in results.by_rung.items())]
    if ranking := results.ranking:
        ladders = [ladder for ladder in ranking.ladders if len(ladder.rungs) > 1]
        rows = [
            [str(ladder), f"{ladder.pass_rate:.0%}", dollars(ladder.cost_per_task), dollars(ladder.cost_per_solved)]
            for place, ladder in enumerate(ladders)
            if place < _MAX_LADDERS or ladder == ranking.best
        ]
        yield [["--escalate", "would solve", "cost/task", "cost/solved"], *rows]


def cells_of(figures: Figures) -> list[str]:
    in_vain = f"{dollars(figures.cost_usd)} for none" if figures.cost_usd else ""
    return [
        "{}/{}".format(*figures.tally),
        "" if figures.pass_rate is None else f"{figures.pass_rate:.0%}",
        "{:.0%} to {:.0%}".format(*figures.interval) if figures.interval else "",
        f"{figures.steps_per_solved:.1f}" if figures.steps_per_solved else "",
        tokens(round(figures.tokens_per_solved)) if figures.tokens_per_solved else "",
        dollars(figures.cost_per_solved) if figures.passed else in_vain,
    ]
