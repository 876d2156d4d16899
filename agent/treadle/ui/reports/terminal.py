"""A suite in the terminal: a line for each trial above a progress bar, then the figures."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TextIO

from treadle.evals.remarks import remarks, title, why
from treadle.evals.results import Results
from treadle.evals.trial import Outcome, Trial, TrialSpec
from treadle.ui.reports.progress import ProgressBar
from treadle.ui.reports.tables import Table, cells_of, compare_tables, task_table
from treadle.ui.text.escaping import one_line
from treadle.ui.text.numbers import dollars, dotted, duration, tokens
from treadle.ui.text.style import Style, cells
from treadle.ui.trace.call_view import tail
from treadle_tools.text import counted

_COLOURS: dict[Outcome, str] = {"pass": "green", "fail": "red", "error": "yellow"}


class TrialProgress(ProgressBar):
    """Prints each trial as it finishes."""

    def __init__(self, stream: TextIO, specs: Sequence[TrialSpec], earlier: Sequence[Trial]) -> None:
        super().__init__(stream)
        self._total = len(specs)
        self._numbered = specs[-1].number > 1
        self._outcomes = Counter(trial.outcome for trial in earlier)

    def add(self, trial: Trial) -> None:
        self._outcomes[trial.outcome] += 1
        self.show(self._lines(trial))

    def state(self) -> tuple[int, int, list[str]]:
        outcomes = [f"{self._outcomes[outcome]} {outcome}" for outcome in _COLOURS if self._outcomes[outcome]]
        return self._outcomes.total(), self._total, outcomes

    def _lines(self, trial: Trial) -> Iterator[str]:
        style = self.style
        name = one_line(title(trial, numbered=self._numbered))
        spent = [counted(trial.steps, "step"), dollars(trial.cost_usd or None)] if trial.steps else []
        figures = style.dim(dotted(*spent, duration(trial.seconds), "scripted" if trial.scripted else ""))
        yield f"{style.paint(trial.outcome.ljust(5), _COLOURS[trial.outcome])} {style.paint(name, 'bold')}  {figures}"
        if reason := why(trial):
            yield f"      {one_line(reason)}"
        if trial.divergence:
            yield f"      {style.paint('differs', 'yellow')} at {one_line(str(trial.divergence))}"
        yield from (f"    {line}" for line in tail(trial.output, style))
        if trial.kept:
            yield f"      kept in {one_line(trial.kept)}"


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
        rate, bounds, steps, used, cost = cells_of(summary)[1:]
        yield f"Pass rate {rate} (95% interval {bounds})"
        if summary.passed:
            yield f"For each one solved: {dotted(f'{steps} steps', f'{used} tokens', cost)}"
    yield from map(one_line, remarks(results))


def _aligned(table: Table, style: Style) -> Iterator[str]:
    rows = [list(map(one_line, row)) for row in table]
    widths = [max(map(cells, column)) for column in zip(*rows, strict=True)]
    for number, (name, *row) in enumerate(rows):
        line = "  ".join([name + " " * (widths[0] - cells(name)), *map(str.rjust, row, widths[1:])]).rstrip()
        yield line if number else style.dim(line)
    yield ""
