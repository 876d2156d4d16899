"""The REPL: takes what the user sends and runs it on the harness, one thing at a time.

Nothing slow is imported until the prompt is up.
"""

from __future__ import annotations

import asyncio
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Awaitable, Mapping, Sequence
from typing import TYPE_CHECKING

from treadle.config.modes import Mode
from treadle.config.settings import Settings
from treadle.config.state_dirs import StateDirs
from treadle.core.frontend import Decision, Question
from treadle.errors import UsageError
from treadle.events import Event, Told, TurnStarted
from treadle.result import Result
from treadle.ui.slash import commands
from treadle.ui.slash.console import Console
from treadle.ui.slash.sessions import recap
from treadle.ui.terminal import status
from treadle.ui.terminal.approval import approve, ask
from treadle.ui.terminal.completion import Completions
from treadle.ui.terminal.widgets import Owner
from treadle.ui.terminal.widgets.desktop import clipboard_image
from treadle.ui.terminal.widgets.input_history import SavedInput
from treadle.ui.terminal.widgets.menu import Suggestion
from treadle.ui.terminal.widgets.screen import open_screen
from treadle.ui.text.escaping import strip_controls
from treadle.ui.text.mentions import attachments
from treadle.ui.text.numbers import dotted, duration
from treadle.ui.text.style import Style
from treadle.ui.trace.call_view import Running
from treadle.ui.trace.narrator import Narrator
from treadle_tools.grants import Proposal
from treadle_tools.output import ToolError

if TYPE_CHECKING:
    from treadle.core.harness import Harness
    from treadle.core.hooks import PromptCommand

_LONG_TURN = 10.0  # seconds after which the user may have looked away
_NEXT_MODE: dict[Mode, Mode] = {"ask": "auto", "auto": "plan", "plan": "read-only", "read-only": "ask"}
_KEYS = {
    "Enter": "send; during a turn, it reaches the model at the next step",
    "Shift-Enter, Ctrl-J": "new line",
    "Esc, Ctrl-C": "stop the turn",
    "Shift-Tab": "next mode",
    "Up, Ctrl-R": "earlier messages, and search them",
    "Ctrl-G": "write in $EDITOR",
    "Ctrl-O": "the last step's full output",
    "@PATH[:LINES]": "attach a file; an image can also be dragged in",
    "Ctrl-V": "attach the image on the clipboard",
    "!COMMAND": "run it yourself, and share its output with the model",
    "Ctrl-D": "quit",
}


async def run(settings: Settings, *first: str) -> int:
    """`first` is messages or commands to begin with."""
    return await Repl(settings, first).run()


class Repl(Console, Owner):
    """The interactive front end. It owns the screen, and has its `harness` once `_ready` is set."""

    keys = _KEYS

    def __init__(self, settings: Settings, first: Sequence[str] = ()) -> None:
        self._settings = settings
        self.style = Style.of(sys.stdout)
        self._ready = asyncio.Event()
        self._mode = settings.mode  # until the harness has it
        self._busy_since: float | None = None
        self._queued: deque[str] = deque(first)  # sent, and waiting for the work in hand to end
        self._steering: list[str] = []  # handed to the running turn, which hasn't reached its next step
        self._completions = Completions(self, self._ready)
        self._screen = open_screen(sys.stdout, self, SavedInput(StateDirs(settings.workspace)), vi=settings.vi)
        self._narrator = Narrator(self.style, self._screen.print)
        self._arrived = asyncio.Event()
        self._job: asyncio.Task[None] | None = None
        self._background: set[asyncio.Task[None]] = set()
        self._in_turn = False
        self._steerable = False  # False once a turn is ending: a message sent then starts the next turn
        self._closing = False
        self._exit_code = 0

    async def run(self) -> int:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, self._on_sigint)
        for number in (signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, self.quit, 130)
        self._narrator.section(status.banner(self._settings, self.style))
        serving = asyncio.create_task(self._serve())
        serving.add_done_callback(lambda _: self._screen.stop())
        try:
            await self._screen.run()
        finally:
            self._closing = True
            self.interrupt()
            self._arrived.set()
            if not self._ready.is_set():
                serving.cancel()
            await asyncio.wait([serving])
        if not serving.cancelled():
            serving.result()
        return self._exit_code

    def quit(self, exit_code: int = 0) -> None:
        self._exit_code = exit_code
        self._screen.stop()

    def submit(self, text: str) -> None:
        command = commands.find(text)
        if command and (command.at_once == "always" or (command.at_once == "when ready" and self._job)):
            self._in_background(self._handle(text))
        elif self._steerable and not (commands.name_in(text) or text.startswith("!")):
            self._steering.append(text)
            self.harness.agent.inbox.message(text, attachments(text, self._settings.cwd))
        else:
            self._queued.append(text)
            self._arrived.set()
        self._screen.refresh()

    def interrupt(self) -> bool:
        waiting = list(self._queued)
        self._queued.clear()
        if waiting:
            self._screen.offer("\n".join(waiting))
        if self._in_turn:
            self._steerable = False
            self.harness.interrupt()
        elif self._job:
            self._job.cancel()
        return bool(waiting or self._job)

    def cycle_mode(self) -> None:
        if self._ready.is_set():
            self.harness.gate.mode = _NEXT_MODE[self.harness.gate.mode]
        else:
            self._mode = _NEXT_MODE[self._mode]

    async def paste_image(self) -> str | None:
        await self._ready.wait()
        if not (image := await asyncio.to_thread(clipboard_image, self._settings.workspace)):
            return None
        path = self.harness.workspace.scratch / f"pasted-{os.urandom(2).hex()}.png"
        path.write_bytes(image)
        return f"@{path} "

    async def suggest(self, text: str) -> list[Suggestion]:
        return await self._completions.suggest(text)

    def live(self) -> list[str]:
        return status.live_lines(self._narrator, self._busy_since, self._steering, self._queued)

    def status(self) -> str:
        if self._ready.is_set():
            return status.status_line(self.harness, self.style)
        return status.short_status(self._mode, self._settings.model, self.style)

    def tell(self, *lines: str) -> None:
        if lines:
            self._narrator.section(lines)

    def offer(self, text: str) -> None:
        self._screen.offer(text)

    def prompt_commands(self) -> Mapping[str, PromptCommand]:
        return super().prompt_commands() if self._ready.is_set() else {}

    async def run_turn(self, text: str) -> None:
        self._in_turn = self._steerable = True
        try:
            result = await self.harness.run_turn(text, attachments(text, self._settings.cwd))
        finally:
            self._in_turn = self._steerable = False
            self._steering = []
        unsent = self.harness.agent.inbox.take_messages()
        if result.status == "done":
            self._queued.extendleft(["\n\n".join(unsent)] if unsent else [])
        elif unsent:
            self._screen.offer("\n".join(unsent))
        if result.status != "interrupted":
            self._ring(f"{result.status}. {result.reason or result.answer or ''}")

    def _on_sigint(self) -> None:
        """Only a dumb terminal turns Ctrl-C into a signal."""
        if not self.interrupt():
            self.tell("Ctrl-D quits.")
            self._screen.refresh()

    async def _serve(self) -> None:
        self.harness = await asyncio.to_thread(self._load)
        try:
            await self.harness.open()
            if self._settings.resume:
                await recap(self)
            self.harness.gate.mode = self._mode
            self._ready.set()
            self._in_background(
                self.harness.sandbox_name()
            )  # the status line is redrawn once the sandbox's self-test ends
            while not self._closing:
                await self._next()
            if self.harness.session.turns:
                self.tell(self.style.dim(f"To carry on: treadle --resume {self.harness.session.id}"))
        finally:
            for task in self._background:
                task.cancel()
            await self.harness.close()

    def _load(self) -> Harness:
        """Runs in a thread. It draws some Markdown too, so that lazy imports happen here and not on the loop."""
        from treadle.ui.trace.markdown.blocks import MarkdownStream
        from treadle.wiring import build_harness

        MarkdownStream(self.style).feed("*a*\n\nb|c\n-|-\n```python\nd\n```\n")
        return build_harness(self._settings, self)

    def _in_background(self, work: Awaitable[object]) -> None:
        task = asyncio.create_task(self._explaining(work))
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    async def _next(self) -> None:
        if not self._queued:
            self._screen.refresh()
            self._arrived.clear()
            await self._arrived.wait()
            return
        self._busy_since = time.monotonic()
        job = self._job = asyncio.create_task(self._explaining(self._handle(self._queued.popleft())))
        await asyncio.wait([job])
        self._job = self._busy_since = None
        self._narrator.activity = ""
        self._completions.forget()
        if job.cancelled():
            self.tell(self.style.dim("Stopped."))
        else:
            job.result()

    async def _handle(self, text: str) -> None:
        self._narrator.request(text)
        if text.startswith("!"):
            await self._run_own_command(text[1:].strip())
        elif commands.name_in(text):
            await commands.dispatch(self, text)
        else:
            await self.run_turn(text)

    async def _run_own_command(self, command: str) -> None:
        if not command:
            raise UsageError("Put a command after the !, such as !git status")
        running = self._narrator.running["!"] = Running("!", {"command": command})
        self._narrator.activity = "Running"
        try:
            done = await self.harness.run_own_command(command, running.add)
        finally:
            del self._narrator.running["!"]
        outcome = "timed out" if done.exit_code is None else f"exit {done.exit_code}"
        figures = dotted(outcome, duration(time.monotonic() - running.since), "the model will see this")
        lines = strip_controls(done.output).rstrip().splitlines()
        self.tell(*lines, self.style.paint(figures, "dim" if done.exit_code == 0 else "red"))

    async def _explaining(self, work: Awaitable[object]) -> None:
        """A failure that the user can mend ends the command, and not the session."""
        try:
            await work
        except (UsageError, ToolError, OSError) as error:
            self._narrator.warn(strip_controls(str(error)))
        self._screen.refresh()

    def on_event(self, event: Event) -> None:
        if isinstance(event, Told) and event.by == "user":
            self._steering = []
        elif isinstance(event, Result):
            self._steerable = False
        if not isinstance(event, TurnStarted):  # a request is shown as it was typed, when it is taken up
            self._narrator(event)
        self._screen.refresh()

    async def approve(self, proposal: Proposal) -> Decision:
        if self._closing:
            return Decision(False)
        self._ring(f"approve? {proposal.title}")
        # The question covers the live area, which showed the command that wants the host.
        wanted_by = self._narrator.running.values() if proposal.grant.kind == "host" else ()
        with self._narrator.asking():
            return await approve(self._screen, self.style, proposal, [call.line(self.style) for call in wanted_by])

    async def ask(self, question: Question) -> str | None:
        if self._closing:
            return None
        if self._in_turn:
            self._ring(question.text)
        return await ask(self._screen, self.style, question)

    def _ring(self, words: str) -> None:
        if self._busy_since is None or time.monotonic() - self._busy_since > _LONG_TURN:
            self._screen.notify(strip_controls(words[:1000]))
