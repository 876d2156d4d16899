"""What the rest of Treadle sees of the terminal, and which of the two screens it gets."""

from typing import Protocol, TextIO

from prompt_toolkit.history import History

from treadle.core.frontend import Option
from treadle.ui.terminal.widgets import Owner
from treadle.ui.terminal.widgets.dumb import DumbPrompt
from treadle.ui.terminal.widgets.input_app import Prompt
from treadle.ui.terminal.widgets.keys import bind_keys
from treadle.ui.text.style import Style


class Screen(Protocol):
    """A terminal to print to and ask on. Lines must be safe to print. A question gives None if it was dismissed."""

    async def run(self) -> None:
        """Take keys until the user quits, the terminal closes or `stop` is called."""

    def stop(self) -> None: ...

    def print(self, lines: list[str]) -> None: ...

    def refresh(self) -> None: ...

    def notify(self, words: str) -> None:
        """Ring the bell, for someone who may have looked away."""

    def offer(self, text: str) -> None:
        """Give text that wasn't sent back to the user."""

    async def choose(self, question: str, answers: list[Option], about: list[str]) -> str | None:
        """Print `about`, then wait for the key of one answer."""

    async def pick(self, question: str, options: list[str]) -> int | None: ...

    async def enter(self, question: str, text: str = "") -> str | None: ...

    async def edit(self, text: str, suffix: str) -> str | None:
        """Open the user's editor."""


def open_screen(stream: TextIO, owner: Owner, history: History | None = None, *, vi: bool = False) -> Screen:
    """With no `history` it only asks questions, and shows no input between them."""
    if not Style.of(stream).styled:
        return DumbPrompt(stream, owner)
    prompt = Prompt(stream, owner, history, vi=vi)
    prompt.app.key_bindings = bind_keys(prompt)
    return prompt
