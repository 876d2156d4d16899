"""`treadle --task`: one turn, with the trace on stderr and the outcome on stdout."""

import asyncio
import json
import sys
from collections.abc import Callable
from pathlib import Path

from treadle.config.reading import decode
from treadle.config.settings import Settings
from treadle.core.frontend import Decision, Frontend
from treadle.errors import UsageError
from treadle.events import Event, to_json
from treadle.model.provider import Provider
from treadle.result import Result
from treadle.ui.text.escaping import strip_controls
from treadle.ui.trace.printer import Trace
from treadle.wiring import build_harness
from treadle_tools.grants import Proposal
from treadle_tools.tasks import cancel_on_signals, cancel_once

MAX_TASK = 16 << 20  # bytes on stdin


def read(task: str) -> str:
    if task != "-":
        return task
    if len(data := sys.stdin.buffer.read(MAX_TASK + 1)) > MAX_TASK:
        raise UsageError(f"the task on stdin is over {MAX_TASK >> 20} MB. Put it in a file, and name that")
    return decode(data, "the task on stdin")


async def run(settings: Settings, *tasks: str, provider: Provider | None = None, home: Path | None = None) -> int:
    """Run the tasks as the turns of one session, up to the first that isn't done."""
    report = _Report(settings, on_closed_pipe=lambda: cancel_once(running))
    harness = build_harness(settings, report, provider=provider, home=home)

    async def work() -> None:
        async with harness:
            for task in tasks:
                if (await harness.run_turn(task)).status != "done":
                    break

    running = asyncio.create_task(work())
    cancel_on_signals(running)
    await asyncio.wait([running])
    if not running.cancelled():
        running.result()
    elif report.result is None:  # before the turn began
        report.on_event(Result("interrupted"))
    return report.finish()


class _Report(Frontend):
    """The front end of a one-shot run. It asks for approval only where a terminal is attached."""

    def __init__(self, settings: Settings, on_closed_pipe: Callable[[], None]) -> None:
        self.can_approve = sys.stdin.isatty() and sys.stderr.isatty()
        self.result: Result | None = None
        self._on_closed_pipe = on_closed_pipe
        self._output = settings.output
        self._typed = settings.schema is not None
        self._lost: OSError | None = None
        self._trace = Trace(sys.stderr)

    async def approve(self, proposal: Proposal) -> Decision:
        from treadle.ui.terminal.approval import ask_once

        return await ask_once(proposal)

    def on_event(self, event: Event) -> None:
        if isinstance(event, Result):
            self.result = event
        try:
            self._trace(event)
            if self._output == "jsonl":
                print(to_json(event), flush=True)
        except OSError as error:
            self._lost = error
            self._on_closed_pipe()  # nobody is watching any more

    def finish(self) -> int:
        result = self.result
        assert result
        try:
            if (words := self._outcome(result)) is not None:
                print(words, flush=True)
        except OSError as error:
            self._lost = error
        if self._lost and result.status == "done":
            raise OSError(f"the turn is done, but its output could not be written: {self._lost.strerror}")
        return result.exit_code

    def _outcome(self, result: Result) -> str | None:
        if self._output == "json":
            return to_json(result)
        if self._output == "jsonl" or result.status != "done":
            return None
        if self._typed:
            return json.dumps(result.answer)
        just_shown = sys.stdout.isatty() and sys.stderr.isatty()  # by the trace
        return None if just_shown else strip_controls(result.answer).strip()
