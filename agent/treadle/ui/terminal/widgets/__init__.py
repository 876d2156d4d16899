"""Takes keys and shows lines. It knows the agent only as an `Owner`. Start at `screen`.

There are two screens: `input_app` for a capable terminal, and `dumb` for one that can't move its cursor. The first
draws on a `canvas`, has its `keys` bound, and holds a `menu` of suggestions, the `input_history`, and `questions`.
`key_codes` reads newer terminals' keys, and `desktop` has notifications, the clipboard and the editor.
"""

import signal

from treadle.ui.terminal.widgets.menu import Suggestion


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

    async def suggest(self, text: str) -> list[Suggestion]:
        """Completions for the draft up to the cursor."""
        return []

    def live(self) -> list[str]:
        """The lines above the input, which change from moment to moment. There are none when idle."""
        return [""]

    def status(self) -> str:
        return ""
