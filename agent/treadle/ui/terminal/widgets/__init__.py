"""Takes keys and shows lines. It knows nothing of the agent: it sees only an `Owner`, and is seen as a `Screen`.

There are two screens: `input_app` for a capable terminal, and `dumb` for one that can't move its cursor. The first
draws on a `canvas`, binds its `keys`, and holds a `menu` of suggestions, the `input_history`, and `questions`.
`key_codes` reads newer terminals' keys, and `desktop` has notifications, the clipboard and the editor.
"""

import signal
from typing import Protocol

from treadle.core.frontend import Option


class Owner:
    """Takes a screen's keys, and gives it what to draw. The defaults suit a screen that is open for one question."""

    def submit(self, text: str) -> None:
        """The user has sent a message."""

    def interrupt(self) -> bool:
        """Stop the work in hand. False if there was none."""
        signal.raise_signal(signal.SIGINT)
        return True

    def cycle_mode(self) -> None:
        """The user has pressed Shift-Tab."""

    async def paste_image(self) -> str | None:
        """Words for the draft that attach the clipboard's image, if it holds one."""
        return None

    def live(self) -> list[str]:
        """The lines above the input, which change from moment to moment. There are none when idle."""
        return [""]

    def status(self) -> str:
        return ""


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
