"""The REPL: takes what the user sends and runs it on the harness, one thing at a time.

Nothing slow is imported until the prompt is up.
"""

from __future__ import annotations

import asyncio
import signal
import sys
import time
from collections import deque
from collections.abc import Awaitable
from typing import TYPE_CHECKING

from treadle.config.settings import Mode, Settings
from treadle.config.state_dirs import StateDirs
from treadle.core.gate import Decision
from treadle.errors import UsageError
from treadle.events import Event, Told, TurnStarted
from treadle.result import Result
from treadle.ui import slash
from treadle.ui.slash.sessions import recap
from treadle.ui.terminal import status
from treadle.ui.terminal.approval import approve
from treadle.ui.terminal.completion import Completions, attachments
from treadle.ui.terminal.own_command import run_own_command
from treadle.ui.terminal.widgets import Option, Screen
from treadle.ui.terminal.widgets.dumb import DumbPrompt
from treadle.ui.terminal.widgets.input_app import Prompt
from treadle.ui.terminal.widgets.input_history import SavedInput
from treadle.ui.text.escaping import strip_controls
from treadle.ui.text.style import Style
from treadle.ui.trace.narrator import Narrator
from treadle_tools.grants import Proposal
from treadle_tools.output import ToolError

if TYPE_CHECKING:
    from treadle.core.harness import Harness

_LONG_TURN = 10.0  # seconds after which the user may have looked away
_NEXT_MODE: dict[Mode, Mode] = {"ask": "auto", "auto": "read-only", "read-only": "ask"}
_PAUSES = {
    "steps": "This turn has used its budget of steps.",
    "tokens": "This turn has used its budget of tokens.",
    "seconds": "This turn has used its budget of time.",
    "cost": "This turn has used its budget of money.",
    "stuck": "The model keeps making the same calls, with the same results.",
}


async def run(settings: Settings) -> int:
    return await Repl(settings).run()


class Repl:
    """The owner of the screen. The slash commands are handed one, and use what is public here."""

    harness: Harness  # once `ready` is set

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.dirs = StateDirs(settings.workspace)
        self.style = Style.of(sys.stdout)
        self.ready = asyncio.Event()
        self.mode = settings.mode  # until the harness has it
        self.seconds = 0.0  # spent on finished turns
        self.busy_since: float | None = None
        self.inbox: deque[str] = deque()  # sent, and waiting for the work in hand to end
        self.steering: list[str] = []  # handed to the running turn, which hasn't reached its next step
        self._completions = Completions(self)
        self.screen: Screen = (
            Prompt(sys.stdout, self, SavedInput(self.dirs), self._completions.suggest)
            if self.style.styled
            else DumbPrompt(sys.stdout, self)
        )
        self.narrator = Narrator(self.style, self.screen.print)
        self._arrived = asyncio.Event()
        self._job: asyncio.Task[None] | None = None
        self._asides: set[asyncio.Task[None]] = set()
        self._in_turn = False
        self._steerable = False  # a turn that is winding down takes no message, which then starts the next
        self._closing = False
        self._exit_code = 0

    async def run(self) -> int:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, self._on_sigint)
        for number in (signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, self.quit, 130)
        self.narrator.section(status.banner(self.settings, self.style))
        serving = asyncio.create_task(self._serve())
        serving.add_done_callback(lambda _: self.screen.stop())
        try:
            await self.screen.run()
        finally:
            self._closing = True
            self.interrupt()
            self._arrived.set()
            if not self.ready.is_set():
                serving.cancel()
            await asyncio.wait([serving])
        if not serving.cancelled():
            serving.result()
        return self._exit_code

    def quit(self, exit_code: int = 0) -> None:
        self._exit_code = exit_code
        self.screen.stop()

    def submit(self, text: str) -> None:
        command = slash.find(text)
        if command and (command.at_once == "always" or (command.at_once == "when ready" and self._job)):
            self._on_the_side(self._handle(text))
        elif self._steerable and not (slash.name_in(text) or text.startswith("!")):
            self.steering.append(text)
            self.harness.steer(text, attachments(text, self.settings.workspace))
        else:
            self.inbox.append(text)
            self._arrived.set()
        self.screen.refresh()

    def interrupt(self) -> bool:
        waiting = list(self.inbox)
        self.inbox.clear()
        if waiting:
            self.screen.offer("\n".join(waiting))
        if self._in_turn:
            self._steerable = False
            self.harness.interrupt()
        elif self._job:
            self._job.cancel()
        return bool(waiting or self._job)

    def cycle_mode(self) -> None:
        if self.ready.is_set():
            self.harness.set_mode(_NEXT_MODE[self.harness.gate.mode])
        else:
            self.mode = _NEXT_MODE[self.mode]

    def live(self) -> list[str]:
        return status.live_lines(self)

    def status(self) -> str:
        return status.status_line(self)

    def tell(self, *lines: str) -> None:
        """Answer a command, with lines that are drawn already."""
        self.narrator.section(lines)

    def say(self, words: str) -> None:
        """Answer a command, with a sentence or two."""
        self.tell(*self.style.wrap(words, ""))

    async def confirm(self, question: str, about: list[str]) -> bool:
        self.tell(*about)
        return await self.screen.choose(question, [Option("y", "Yes"), Option("n", "No")], []) == "y"

    async def turn(self, text: str) -> None:
        self._in_turn = self._steerable = True
        started = time.monotonic()
        try:
            result = await self.harness.run_turn(text, attachments(text, self.settings.workspace))
        finally:
            self._in_turn = self._steerable = False
            self.steering = []
            self.seconds += time.monotonic() - started
        unsent = self.harness.take_unsent()
        if result.status == "done":
            self.inbox.extendleft(["\n\n".join(unsent)] if unsent else [])
        elif unsent:
            self.screen.offer("\n".join(unsent))
        if result.status != "interrupted":
            self._ring()

    def _on_sigint(self) -> None:
        """Only a dumb terminal turns Ctrl-C into a signal."""
        if not self.interrupt():
            self.tell("Ctrl-D quits.")
            self.screen.refresh()

    async def _serve(self) -> None:
        self.harness = await asyncio.to_thread(self._load)
        try:
            await self.harness.open()
            if self.settings.resume:
                await recap(self)
            self.harness.set_mode(self.mode)
            self.ready.set()
            self._on_the_side(self.harness.sandbox_name())  # the status line is redrawn once the trial ends
            while not self._closing:
                await self._next()
            if self.harness.session.turns:
                self.tell(self.style.dim(f"To carry on: treadle --resume {self.harness.session.id}"))
        finally:
            for aside in self._asides:
                aside.cancel()
            await self.harness.close()

    def _load(self) -> Harness:
        """Where imports are lazy they happen on first use, so the first use is here, off the loop."""
        from treadle.core.harness import Harness
        from treadle.ui.trace.markdown.blocks import MarkdownStream

        MarkdownStream(self.style).feed("*a*\n\nb|c\n-|-\n```python\nd\n```\n")
        return Harness(self.settings, emit=self._show, approve=self._approve, extend=self._extend)

    def _on_the_side(self, work: Awaitable[object]) -> None:
        aside = asyncio.create_task(self._explaining(work))
        self._asides.add(aside)
        aside.add_done_callback(self._asides.discard)

    async def _next(self) -> None:
        if not self.inbox:
            self.screen.refresh()
            self._arrived.clear()
            await self._arrived.wait()
            return
        self.busy_since = time.monotonic()
        job = self._job = asyncio.create_task(self._explaining(self._handle(self.inbox.popleft())))
        await asyncio.wait([job])
        self._job = self.busy_since = None
        self.narrator.activity = ""
        self._completions.forget()
        if job.cancelled():
            self.tell(self.style.dim("Stopped."))
        else:
            job.result()

    async def _handle(self, text: str) -> None:
        self.narrator.request(text)
        if text.startswith("!"):
            await run_own_command(self, text[1:].strip())
        elif slash.name_in(text):
            await slash.dispatch(self, text)
        else:
            await self.turn(text)

    async def _explaining(self, work: Awaitable[object]) -> None:
        """A failure that the user can mend ends the command, and not the session."""
        try:
            await work
        except (UsageError, ToolError, OSError) as error:
            self.narrator.warn(strip_controls(str(error)))
        self.screen.refresh()

    def _show(self, event: Event) -> None:
        if isinstance(event, Told) and event.by == "user":
            self.steering = []
        elif isinstance(event, Result):
            self._steerable = False
        if not isinstance(event, TurnStarted):  # a request is shown as it was typed, when it is taken up
            self.narrator(event)
        self.screen.refresh()

    async def _approve(self, proposal: Proposal) -> Decision:
        if self._closing:
            return Decision(False)
        self._ring()
        # The question covers the live area, which showed the command that wants the host.
        wanted_by = self.narrator.running.values() if proposal.grant.kind == "host" else ()
        return await approve(self.screen, self.style, proposal, [call.line(self.style) for call in wanted_by])

    async def _extend(self, reason: str) -> bool:
        self._ring()
        return not self._closing and await self.confirm(f"{_PAUSES[reason]} Go on?", [])

    def _ring(self) -> None:
        if self.busy_since is None or time.monotonic() - self.busy_since > _LONG_TURN:
            self.screen.bell()
