"""How undo and drafts talk to a person, be that in the shell, the REPL or an editor."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TypeVar

from treadle.core.frontend import YES_OR_NO, Frontend, Option, Question

T = TypeVar("T")

_HUNK_OPTIONS = (*YES_OR_NO, Option("q", "No to the rest"))


class Dialog(Frontend, ABC):
    """A front end that shows a command's output, and puts its questions."""

    @abstractmethod
    def tell(self, *lines: str) -> None:
        """Show lines that are already safe to print."""

    @abstractmethod
    def show_diff(self, diff: str) -> None:
        """Show a unified diff, or say that it is empty."""

    async def confirm(self, question: str) -> bool:
        return await self.ask(Question(question, YES_OR_NO)) == "y"

    async def pick_hunks(self, offers: Iterable[tuple[T, str, str]]) -> list[T]:
        """Each offer is a hunk, its diff and a question. Returns the hunks that got a yes."""
        picked = []
        for hunk, diff, question in offers:
            self.show_diff(diff)
            answer = await self.ask(Question(question, _HUNK_OPTIONS))
            if answer == "y":
                picked.append(hunk)
            elif answer != "n":
                break
        return picked
