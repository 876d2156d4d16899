"""`treadle --task`: one turn, with the trace on stderr and the outcome on stdout."""

import asyncio
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

from treadle.config.settings import Settings
from treadle.core.frontend import Decision, Frontend, Question
from treadle.core.harness import Harness
from treadle.events import Event, to_json
from treadle.model.provider import Provider
from treadle.result import Result
from treadle.ui.text.escaping import strip_controls
from treadle.ui.text.mentions import attachments
from treadle.ui.trace.printer import Trace
from treadle.wiring import build_harness
from treadle_tools.grants import Grant, Proposal
from treadle_tools.tasks import cancel_on_signals, cancel_once


async def run(
    settings: Settings, *tasks: str, piped: str = "", provider: Provider | None = None, home: Path | None = None
) -> int:
    """Run the tasks as the turns of one session, up to the first that isn't done.

    `piped` follows each task. It is only text: an `@path` in it attaches nothing.
    """
    report = _Report(settings, on_closed_pipe=lambda: cancel_once(running))
    harness = build_harness(settings, report, provider=provider, home=home)

    async def work() -> None:
        async with harness:
            for task in tasks:
                if (await harness.run_turn(task, _attachments(task, harness), piped=piped)).status != "done":
                    break

    running = asyncio.create_task(work())
    cancel_on_signals(running)
    await asyncio.wait([running])
    if not running.cancelled():
        running.result()
    elif report.result is None:  # before the turn began
        report.on_event(Result("interrupted"))
    return report.finish()


def _attachments(task: str, harness: Harness) -> list[str]:
    """A script's task may quote anyone's words, so with no person there it attaches only what the model could read."""
    guard = harness.workspace.files.guard
    paths = []
    for path in attachments(task, harness.workspace.cwd):
        place = guard.locate(path if os.path.lexists(guard.locate(path).path) else path.rpartition(":")[0])
        if harness.gate.frontend.can_approve or guard.may_read(place):
            paths.append(path)
        else:
            harness.warn(
                f"@{path} is not attached: it is {place.restriction}. {Grant('read', str(place.path)).flag} allows it"
            )
    return paths


class _Report(Frontend):
    """The front end of a one-shot run. It asks only where a terminal is attached."""

    def __init__(self, settings: Settings, on_closed_pipe: Callable[[], None]) -> None:
        self.can_approve = self.can_ask = sys.stdin.isatty() and sys.stderr.isatty()
        self.result: Result | None = None
        self._on_closed_pipe = on_closed_pipe
        self._output = settings.output
        self._typed = settings.schema is not None
        self._lost: OSError | None = None
        self._trace = Trace(sys.stderr)

    async def approve(self, proposal: Proposal) -> Decision:
        from treadle.ui.terminal.approval import approve, on_stderr

        with self._trace.asking():
            return await on_stderr(lambda screen, style: approve(screen, style, proposal)) or Decision(False)

    async def ask(self, question: Question) -> str | None:
        """Treadle's own questions go unanswered, so that a run ends the same way with or without a terminal."""
        if not (self.can_ask and question.by_model):
            return None
        from treadle.ui.terminal.approval import ask, on_stderr

        with self._trace.asking():
            return await on_stderr(lambda screen, style: ask(screen, style, question))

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
