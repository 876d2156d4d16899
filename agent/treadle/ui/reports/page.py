"""A suite's results as a web page."""

from pathlib import Path

from treadle.evals.journal import Journal
from treadle.evals.portable import expand_placeholder
from treadle.evals.remarks import remarks, why
from treadle.evals.results import Results
from treadle.evals.trial import Trial
from treadle.session.timeline import TurnView, timeline
from treadle.ui.html.render import write_page


def write_report(path: Path, results: Results, journal: Journal) -> None:
    def trace(trial: Trial) -> list[TurnView]:
        """Read as the page reaches it, so only one is in memory at a time."""
        return timeline(expand_placeholder(journal.events(trial), Path("/workspace")))

    write_page(path, "suite.html", results=results, remarks=list(remarks(results)), why=why, trace=trace)
