"""Shows `eval` and `mine` at work: a line for each trial or commit, above a progress bar."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Coroutine, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TextIO

from treadle.evals.mining.commits import Skip
from treadle.evals.mining.miner import Miner, Tried
from treadle.evals.remarks import title, why
from treadle.evals.trial import Outcome, Trial, TrialSpec
from treadle.ui.text.escaping import one_line
from treadle.ui.text.numbers import clock, dollars, dotted, duration
from treadle.ui.text.style import Style, fit
from treadle.ui.trace.call_view import tail
from treadle_tools.tasks import cancel_on_signals
from treadle_tools.text import counted

_WIDTH = 24
_COLOURS: dict[Outcome, str] = {"pass": "green", "fail": "red", "error": "yellow"}


class ProgressBar(ABC):
    """Prints lines, and in a terminal keeps a bar below them until the work ends."""

    def __init__(self, stream: TextIO) -> None:
        self.style = Style.of(stream)
        self._stream = stream
        self._started = time.monotonic()

    @abstractmethod
    def state(self) -> tuple[int, int, list[str]]:
        """How many are done, of how many, and what else to say."""

    def show(self, lines: Iterable[str]) -> None:
        self._write("".join(f"{line}\n" for line in lines) + self._bar())

    async def follow(self, work: Coroutine[Any, Any, None]) -> bool:
        """Run the work under the bar, until it ends or a signal comes. Returns whether it was interrupted."""
        running = asyncio.create_task(work)
        cancel_on_signals(running)
        while not running.done():
            with suppress(OSError):
                self.show([])
            await asyncio.wait([running], timeout=1)
        with suppress(OSError):
            self._write("")
        if not running.cancelled():
            running.result()
        return running.cancelled()

    def _write(self, text: str) -> None:
        self._stream.write(f"\r\x1b[K{text}" if self.style.styled else text)
        self._stream.flush()

    def _bar(self) -> str:
        style = self.style
        if not style.styled:
            return ""
        done, total, more = self.state()
        width = min(_WIDTH, style.width() // 3)
        filled = width * done // max(total, 1)
        words = dotted(f" {done}/{total}", *more, clock(time.monotonic() - self._started))
        bar = style.paint("━" * filled, "cyan") + style.dim("─" * (width - filled))
        return bar + fit(words, style.width() - width - 1)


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


class MiningProgress(ProgressBar):
    """Prints each commit that was tried, and then the yield."""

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
