"""What a front end provides in order to offer the slash commands."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from treadle.core.frontend import Option, Question
from treadle.ui.dialog import Dialog
from treadle.ui.text.diffs import diff_lines
from treadle.ui.text.style import Style

if TYPE_CHECKING:  # slow to import, and the prompt comes up first
    from treadle.core.harness import Harness
    from treadle.core.hooks import PromptCommand


class Console(Dialog):
    """A front end with a person at it, who can type commands."""

    can_approve = can_ask = interactive = True
    harness: Harness
    style: Style
    keys: Mapping[str, str] = {}  # for /help
    omitted: Sequence[str] = ()  # the commands that make no sense here

    @abstractmethod
    async def run_turn(self, text: str) -> None: ...

    def offer(self, text: str) -> None:
        """Put text back in the input, for the user to send again."""

    def quit(self) -> None:
        pass

    def prompt_commands(self) -> Mapping[str, PromptCommand]:
        return self.harness.commands()

    def say(self, words: str) -> None:
        """Show a sentence or two, wrapped to the window."""
        self.tell(*self.style.wrap(words, ""))

    def show_diff(self, diff: str) -> None:
        self.tell(*diff_lines(diff, self.style, names=True) if diff else ["No changes to show."])

    async def pick(self, question: str, rows: Sequence[str]) -> int | None:
        answer = await self.ask(Question(question, [Option(str(number), row) for number, row in enumerate(rows)]))
        return None if answer is None else int(answer)
