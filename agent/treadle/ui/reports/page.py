"""A suite's results as a web page."""

from pathlib import Path

from treadle.evals.journal import Journal
from treadle.evals.portable import expand_placeholder
from treadle.evals.remarks import remarks, title, why
from treadle.evals.results import Results
from treadle.evals.trial import Trial
from treadle.session.timeline import TurnView, timeline
from treadle.ui.html.render import write_page
from treadle.ui.reports.plot import plot
from treadle.ui.reports.tables import compare_tables, task_table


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
        plot=results.ranking and plot(results.ranking, results.by_rung),
        tables=[*compare_tables(results), task_table(results)] if results.rungs else [],
        title=title,
        why=why,
        trace=trace,
    )
