"""The three kinds of question that the live area can hold: one key, one of a list, or some text."""

import asyncio
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from treadle.core.frontend import Option
from treadle.ui.terminal.widgets import menu
from treadle.ui.text.style import Style, fit, wrap

ANSWER_DELAY = 0.3  # seconds before a new question takes an answer
TYPING_PAUSE = 1.0  # the same, for someone in the middle of a message
_WORD_GAP = 0.2  # a key that another follows this soon began a word, and is no answer

T = TypeVar("T")


class OpenQuestion(Generic[T]):
    """A question on the screen. This base class is answered with text, typed in place of the draft."""

    def __init__(self, words: str, style: Style) -> None:
        self.words = words
        self.style = style
        self.answer: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()

    @property
    def waiting(self) -> bool:
        """Whether it takes no answer yet."""
        return False

    def settle(self, value: T | None) -> None:
        if not self.answer.done():
            self.answer.set_result(value)

    def lines(self) -> list[str]:
        rows = _few_rows(f"? {self.words}", max(self.style.width() - 1, 10), "  ")
        return [self.style.paint(row, "bold yellow") for row in rows]


class Choice(OpenQuestion[str]):
    """Answered with one key, but never by a key that was meant for a message."""

    def __init__(
        self, words: str, style: Style, answers: list[Option], to_draft: Callable[[str], None], *, typing: bool
    ) -> None:
        super().__init__(words, style)
        self._answers = answers
        self._to_draft = to_draft
        self._typing = typing
        self._armed_at = time.monotonic() + (TYPING_PAUSE if typing else ANSWER_DELAY)
        self._pressed = ""

    @property
    def waiting(self) -> bool:
        return time.monotonic() < self._armed_at

    def press(self, key: str) -> None:
        """Take a key as the answer, or pass it on to the draft."""
        if self._pressed or self.waiting or key.lower() not in [answer.key for answer in self._answers]:
            self.typed()
            self._to_draft(key)
        elif key.lower() == "n":  # always safe, and its note may follow at once
            self.settle("n")
        else:
            self._pressed = key
            asyncio.get_running_loop().call_later(_WORD_GAP, self._confirm)

    def typed(self) -> None:
        """The user is writing a message, so wait for them to pause."""
        self._typing = True
        self._armed_at = time.monotonic() + TYPING_PAUSE
        pressed, self._pressed = self._pressed, ""
        if pressed:
            self._to_draft(pressed)

    def _confirm(self) -> None:
        if self._pressed:
            self.settle(self._pressed.lower())

    def lines(self) -> list[str]:
        style = self.style
        width = max(self.style.width() - 1, 10)
        rows = []
        for answer in self._answers:
            attrs = "reverse" if answer.key == self._pressed.lower() else ""
            first, *rest = _few_rows(answer.label, width - 5)
            rows += [f"  {style.paint(answer.key, 'bold cyan')}  {style.paint(first, attrs)}"]
            rows += [f"     {row}" for row in rest]
        if self.waiting:  # the same height, so that nothing jumps
            waiting = "  Waiting for a pause in your typing…" if self._typing else ""
            rows = [style.dim(waiting), *[""] * (len(rows) - 1)]
        return super().lines() + rows


class Pick(OpenQuestion[int]):
    """Answered by moving through a list, which typing narrows."""

    def __init__(self, words: str, style: Style, options: list[str]) -> None:
        super().__init__(words, style)
        self._options = options
        self._matches = list(range(len(options)))
        self._at = 0

    def narrow(self, text: str) -> None:
        words = text.lower().split()
        self._matches = [n for n, option in enumerate(self._options) if all(word in option.lower() for word in words)]
        self._at = 0

    def move(self, rows: int) -> None:
        self._at = (self._at + rows) % max(len(self._matches), 1)

    def accept(self) -> None:
        if self._matches:
            self.settle(self._matches[self._at])

    def lines(self) -> list[str]:
        rows = menu.rows([(self._options[n], "") for n in self._matches], self._at, self.style)
        return super().lines() + (rows or [self.style.dim("  Nothing matches.")])


def _few_rows(words: str, width: int, margin: str = "") -> list[str]:
    rows = wrap(words, width, margin, split_words=True)
    return rows if len(rows) <= 3 else [*rows[:2], fit(f"{rows[2]} …", width)]
