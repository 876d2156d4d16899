"""The screen of a capable terminal: an input that stays open below the scrollback, with a status line."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TextIO

from prompt_toolkit.application import Application, in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.enums import EditingMode
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples
from prompt_toolkit.history import History
from prompt_toolkit.input import create_input
from prompt_toolkit.input.typeahead import store_typeahead
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import BufferControl, ConditionalContainer, Dimension, FormattedTextControl, Window
from prompt_toolkit.layout.controls import SearchBufferControl
from prompt_toolkit.layout.processors import AfterInput, BeforeInput, HighlightIncrementalSearchProcessor, TabsProcessor
from prompt_toolkit.styles import Style as Theme

from treadle.core.frontend import Option
from treadle.ui.terminal.widgets import Owner
from treadle.ui.terminal.widgets.canvas import Canvas, Stack
from treadle.ui.terminal.widgets.desktop import notification, run_editor
from treadle.ui.terminal.widgets.key_codes import KeyParser
from treadle.ui.terminal.widgets.menu import Menu
from treadle.ui.terminal.widgets.questions import TYPING_PAUSE, Choice, OpenQuestion, Pick, T
from treadle.ui.text.escaping import strip_controls
from treadle.ui.text.style import Style, cells, fit
from treadle_tools.text import counted

_THEME = Theme.from_dict({"mark": "bold ansicyan", "incsearch.current": "reverse"})
_HINT_SECONDS = 2.0
_TICK = 0.1  # between frames of the spinner


class Prompt:
    """A `Screen` on prompt_toolkit."""

    def __init__(self, stream: TextIO, owner: Owner, history: History | None, *, vi: bool) -> None:
        self.owner = owner
        self.style = Style.of(stream)
        self.question: OpenQuestion[Any] | None = None
        self.draft = Buffer(history=history, on_text_changed=self._on_change, on_text_insert=self._on_insert)
        self.menu = Menu(self.draft, owner.suggest, lambda: self.app.invalidate())
        self._takes_messages = history is not None
        self._typed_at = 0.0
        self._hint = ("", 0.0)
        self._above: list[str] = []
        self._one_question = asyncio.Lock()
        self._canvas = Canvas(stream, self.style)
        keyboard = create_input(always_prefer_tty=True)
        if isinstance(keyboard, Vt100Input):
            keyboard.vt100_parser = KeyParser(keyboard.vt100_parser.feed_key_callback, self._canvas.use_kitty_keys)
        self.app: Application[None] = Application(
            self._stack().layout,
            style=_THEME,
            include_default_pygments_style=False,
            editing_mode=EditingMode.VI if vi else EditingMode.EMACS,
            erase_when_done=True,
            max_render_postpone_time=0,
            terminal_size_polling_interval=None,
            before_render=self._update_live_area,
            input=keyboard,
            output=self._canvas,
        )
        self.app.ttimeoutlen = 0.03  # how long Esc waits to see whether it begins another key's code
        self._canvas.attach(self.app)

    async def run(self) -> None:
        try:
            with self.app.input.raw_mode(), suppress(EOFError):
                # Until now the terminal turned each Enter into a line feed.
                early = self.app.input.read_keys()
                store_typeahead(self.app.input, [KeyPress(Keys.Enter) if k.key == Keys.ControlJ else k for k in early])
                await self.app.run_async(set_exception_handler=False, handle_sigint=False)
        finally:
            self.menu.close()
            self._canvas.detach()

    def stop(self) -> None:
        if self.app.future and not self.app.future.done():
            self.app.exit()

    def print(self, lines: list[str]) -> None:
        self._canvas.print(lines)

    def refresh(self) -> None:
        self._canvas.refresh()

    def notify(self, words: str) -> None:
        self._canvas.write_raw(notification(words))
        self._canvas.bell()

    def offer(self, text: str) -> None:
        self.draft.document = Document("\n".join(filter(None, [text, self.draft.text])))

    @property
    def hint(self) -> str:
        """Words that stand in for the status line for a moment."""
        words, until = self._hint
        return words if time.monotonic() < until else ""

    @hint.setter
    def hint(self, words: str) -> None:
        self._hint = (words, time.monotonic() + _HINT_SECONDS)

    async def choose(self, question: str, answers: list[Option], about: list[str]) -> str | None:
        async with self._one_question:
            self.print(about)
            rows = sum(cells(strip_controls(line)) // self.style.width() + 1 for line in about)
            if rows > self._rows() - len(answers) - 6:
                question += " (scroll up to see it all)"
            typing = bool(self.draft.text) or self._typing()
            return await self._ask(Choice(question, self.style, answers, self.draft.insert_text, typing=typing))

    async def pick(self, question: str, options: list[str]) -> int | None:
        async with self._in_place_of_draft(""):
            return await self._ask(Pick(question, self.style, options))

    async def enter(self, question: str, text: str = "") -> str | None:
        async with self._in_place_of_draft(text):
            return await self._ask(OpenQuestion[str](question, self.style))

    async def edit(self, text: str, suffix: str) -> str | None:
        async with self._one_question, in_terminal():
            edited = await run_editor(text, suffix)
        if edited is None:
            self.hint = "The editor failed or was aborted. Set $EDITOR to choose another."
        return edited

    def clear_draft(self) -> None:
        """The text stays in the history."""
        self.menu.close()
        self.draft.reset(append_to_history=True)
        self.app.vi_state.reset()

    def send(self) -> None:
        text = self.draft.text
        if text.strip():
            self.clear_draft()
            self._typed_at = 0.0
            self.owner.submit(text)

    async def _ask(self, question: OpenQuestion[T]) -> T | None:
        self.question = question
        self.app.vi_state.reset()  # an answer's key is not one of vi's commands
        self.menu.close()
        self.app.invalidate()
        try:
            return await question.answer
        finally:
            self.question = None
            self.app.invalidate()

    @asynccontextmanager
    async def _in_place_of_draft(self, text: str) -> AsyncIterator[None]:
        async with self._one_question:
            while self.draft.text and self._typing():  # the rest of a message, and its Enter, are no answer
                await asyncio.sleep(_TICK)
            draft = self.draft.document
            typed_at = self._typed_at
            self.draft.reset(Document(text))
            try:
                yield
            finally:
                self.draft.reset(draft)
                self._typed_at = typed_at

    def _on_change(self, draft: Buffer) -> None:
        self._typed_at = time.monotonic()
        self.hint = ""
        if isinstance(self.question, Pick):
            self.question.narrow(draft.text)
        elif isinstance(self.question, Choice):
            self.question.typed()
        elif self.menu.items:
            self.menu.update()

    def _on_insert(self, _: Buffer) -> None:
        """Only typing opens the menu, so that it never takes Up from someone who is going through the history."""
        if self.question is None:
            self.menu.update()

    def _stack(self) -> Stack:
        # An input method needs the real cursor, so it comes back for as long as someone types.
        parked = Condition(lambda: bool(self._above) and not self._typing()) & ~is_searching
        search = SearchBufferControl(Buffer(), [BeforeInput("  Search the history: ", "dim")], ignore_case=True)
        processors = [
            HighlightIncrementalSearchProcessor(),
            TabsProcessor(char1=" ", char2=" "),
            AfterInput(self._placeholder),
        ]
        draft = Window(
            BufferControl(self.draft, processors, False, search_buffer_control=search, preview_search=True),
            height=lambda: Dimension(max=max(self._rows() // 3, 1) if self._shows_input() else 0),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=_prefix,
        )
        searching = ConditionalContainer(Window(search, height=1), is_searching)
        stack = Stack([_window(lambda: [*self._above, ""]), draft, searching, _window(self._below)], parked)
        stack.layout.focus(draft)
        return stack

    def _placeholder(self) -> StyleAndTextTuples:
        if self.draft.text or self.question or is_searching():
            return []
        words = "Type to steer it" if self._above else "Ask a question, or describe a change"
        return [("dim", fit(words, self.style.width() - 4))]

    def _typing(self) -> bool:
        return time.monotonic() - self._typed_at < TYPING_PAUSE

    def _shows_input(self) -> bool:
        return self._takes_messages or not isinstance(self.question, Choice | None)

    def _rows(self) -> int:
        return self._canvas.get_size().rows

    def _update_live_area(self, _: Application[None]) -> None:
        """Runs before each frame. The area keeps to half the window, since what scrolls off can't be erased."""
        # Read before drawing, so that a question that stops waiting meanwhile gets one more frame.
        moving = not self.question or self.question.waiting
        if self.question:
            self._above = ["", *self.question.lines()][-max(self._rows() - 4, 1) :]
        else:
            self._above = self.owner.live()[-max(self._rows() // 2, 1) :]
        if self.hint or (self._above and moving):
            self._canvas.refresh(after=_TICK)

    def _below(self) -> list[str]:
        style = self.style
        width = self.style.width() - 1
        if self.menu.items:
            return [style.dim("─" * width), *self.menu.lines(style)]
        if self.hint:
            words = style.paint(fit(self.hint, width), "yellow")
        elif isinstance(self.question, Pick):
            words = style.dim(fit("↑↓ to move · type to narrow · Enter to choose · Esc to cancel", width))
        elif (lines := self.draft.document.line_count) > self._rows() // 3:
            words = style.dim(fit(f"{counted(lines, 'line')} · Enter sends them · Ctrl-G opens your editor", width))
        else:
            words = self.owner.status()
        return [style.dim("─" * width), words] if self._shows_input() else []


def _prefix(line: int, wraps: int) -> StyleAndTextTuples:
    return [("class:mark", "  " if line or wraps else "› ")]


def _window(lines: Callable[[], list[str]]) -> Window:
    return Window(FormattedTextControl(lambda: ANSI("\n".join(lines()).expandtabs(4))), dont_extend_height=True)
