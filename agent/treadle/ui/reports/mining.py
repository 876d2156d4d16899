"""Mining in the terminal: a line for each commit that was tried, then the yield."""

from collections.abc import Iterator
from typing import TextIO

from treadle.evals.mining.commits import Skip
from treadle.evals.mining.miner import Miner, Tried
from treadle.ui.reports.progress import ProgressBar
from treadle.ui.text.escaping import one_line
from treadle.ui.text.numbers import dotted, duration
from treadle_tools.text import counted


class MiningProgress(ProgressBar):
    def __init__(self, stream: TextIO, miner: Miner) -> None:
        super().__init__(stream)
        self._miner = miner

    def add(self, tried: Tried) -> None:
        style = self.style
        if tried.skip:
            subject = one_line(tried.fix.request.partition("\n")[0][:60])
            line = style.dim(f"skip  {tried.fix.commit[:8]} {dotted(subject, tried.skip)}")
        else:
            line = f"{style.paint('task', 'green')}  {style.paint(tried.fix.name, 'bold')}  "
            line += style.dim(duration(tried.seconds))
        self.show([line])

    def state(self) -> tuple[int, int, list[str]]:
        miner = self._miner
        if miner.limit:
            return miner.tasks, miner.limit, [f"{counted(miner.seen, 'commit')} seen"]
        return miner.seen, len(miner.history.ids), [counted(miner.tasks, "task")]

    def summary(self) -> Iterator[str]:
        miner = self._miner
        found = f"{counted(miner.tasks, 'task')} from {counted(miner.seen, 'commit')}"
        yield self.style.paint(found, f"bold {'green' if miner.tasks else 'yellow'}")
        if miner.skipped:
            yield "Skipped, because the commit"
        for skip in filter(miner.skipped.get, Skip):
            yield f"{miner.skipped[skip]:>7,}  {skip}"
