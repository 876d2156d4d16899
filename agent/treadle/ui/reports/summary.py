"""A suite's figures: the tables that the terminal and the page share, and the terminal's summary."""

from collections.abc import Iterator

from treadle.evals.remarks import remarks
from treadle.evals.results import Figures, Results
from treadle.ui.text.escaping import one_line
from treadle.ui.text.numbers import dollars, dotted, duration, tokens
from treadle.ui.text.style import Style, cells, pad
from treadle_tools.text import counted

Table = list[list[str]]  # the first row is the heading, and the first column holds names

_MAX_LADDERS = 12
_HEADING = ["passed", "rate", "95% interval", "steps/solved", "tokens/solved", "cost/solved"]


def task_table(results: Results) -> Table:
    if results.rungs:
        tallies = results.tallies_by_rung()
        rows = ([task, *("{}/{}".format(*tallies[task, rung]) for rung in results.rungs)] for task in results.tasks)
        return [["task", *results.rungs], *rows]
    table = [["task", *_HEADING], *([name, *_columns(figures)] for name, figures in results.tasks.items())]
    # With no model there is no noise, and so no interval.
    return table if results.kind == "live" else [[*row[:3], *row[4:]] for row in table]


def compare_tables(results: Results) -> Iterator[Table]:
    """The rungs as measured, then the ladders that solve the most."""
    yield [["rung", *_HEADING], *([name, *_columns(figures)] for name, figures in results.by_rung.items())]
    if ranking := results.ranking:
        ladders = [ladder for ladder in ranking.ladders if len(ladder.rungs) > 1]
        rows = [
            [str(ladder), f"{ladder.pass_rate:.0%}", dollars(ladder.cost_per_task), dollars(ladder.cost_per_solved)]
            for place, ladder in enumerate(ladders)
            if place < _MAX_LADDERS or ladder == ranking.best
        ]
        yield [["--escalate", "would solve", "cost/task", "cost/solved"], *rows]


def _columns(figures: Figures) -> list[str]:
    in_vain = f"{dollars(figures.cost_usd)} for none" if figures.cost_usd else ""
    return [
        "{}/{}".format(*figures.tally),
        "" if figures.pass_rate is None else f"{figures.pass_rate:.0%}",
        "{:.0%} to {:.0%}".format(*figures.interval) if figures.interval else "",
        f"{figures.steps_per_solved:.1f}" if figures.steps_per_solved else "",
        tokens(round(figures.tokens_per_solved)) if figures.tokens_per_solved else "",
        dollars(figures.cost_per_solved) if figures.passed else in_vain,
    ]


def summary_lines(results: Results, style: Style) -> Iterator[str]:
    summary = results.summary
    if len(results.trials) > len(results.tasks):
        yield from _aligned(task_table(results), style)
    for table in compare_tables(results) if results.rungs else ():
        yield from _aligned(table, style)
    counts = [f"{summary.passed} passed", f"{summary.failed} failed", counted(summary.errors, "error")]
    colour = "red" if summary.failed else "yellow" if summary.errors or results.not_run else "green"
    spent = [f"{tokens(summary.tokens)} tokens", dollars(summary.cost_usd)] if summary.tokens else []
    yield f"{style.paint(', '.join(counts), f'bold {colour}')}  {style.dim(dotted(*spent, duration(results.seconds)))}"
    if results.kind == "live" and summary.interval and not results.rungs:
        rate, bounds, steps, used, cost = _columns(summary)[1:]
        yield f"Pass rate {rate} (95% interval {bounds})"
        if summary.passed:
            yield f"For each one solved: {dotted(f'{steps} steps', f'{used} tokens', cost)}"
    yield from map(one_line, remarks(results))


def _aligned(table: Table, style: Style) -> Iterator[str]:
    rows = [list(map(one_line, row)) for row in table]
    widths = [max(map(cells, column)) for column in zip(*rows, strict=True)]
    for number, (name, *row) in enumerate(rows):
        line = "  ".join([pad(name, widths[0]), *map(str.rjust, row, widths[1:])]).rstrip()
        yield line if number else style.dim(line)
    yield ""
