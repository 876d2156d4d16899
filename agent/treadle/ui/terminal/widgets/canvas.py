"""Finished lines go to the terminal's own scrollback, once each. Only the small area below them is redrawn."""

import asyncio
import os
import time
from typing import Any, TextIO

from prompt_toolkit.application import Application
from prompt_toolkit.data_structures import Point, Size
from prompt_toolkit.filters import Filter
from prompt_toolkit.layout import AnyContainer, HSplit, Layout, VerticalAlign
from prompt_toolkit.layout.screen import Char, Screen
from prompt_toolkit.output.color_depth import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output

from treadle.ui.terminal.widgets.key_codes import KITTY_OFF, KITTY_ON, KITTY_QUERY, XTERM_OFF, XTERM_ON
from treadle.ui.text.style import Style, window_size

_FRAME = 1 / 30  # seconds between redraws for output; a key is echoed at once
_BEGIN, _END = "\x1b[?2026h", "\x1b[?2026l"  # the terminal shows what lies between all at once


class Canvas(Vt100_Output):
    """The prompt's output, which writes finished lines above the live area within the same frame."""

    def __init__(self, stream: TextIO, style: Style) -> None:
        depth = ColorDepth.ANSI_COLORS_ONLY if style.colour else ColorDepth.MONOCHROME
        super().__init__(stream, lambda: Size(*window_size(stream)), os.environ.get("TERM"), depth, enable_cpr=False)
        self._app: Application[None] | None = None
        self._lines: list[str] = []
        self._in_frame = False
        self._drawn_at = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._keys_on, self._keys_off = KITTY_QUERY + XTERM_ON, XTERM_OFF
        self._reads_keys = False

    def attach(self, app: Application[None]) -> None:
        self._app = app
        app.before_render += self._begin_frame
        app.after_render += self._end_frame

    def detach(self) -> None:
        """From here on, lines are written at once."""
        self._app = None
        self._in_frame = False
        if self._timer:
            self._timer.cancel()
        self.print([])

    def print(self, lines: list[str]) -> None:
        self._lines += lines
        if self._app:
            self.refresh()
        else:
            self._write_lines()
            self.flush()

    def refresh(self, after: float = 0.0) -> None:
        """Redraw soon. Of several requests the earliest stands."""
        if not self._app:
            return
        loop = asyncio.get_running_loop()
        delay = max(after, self._drawn_at + _FRAME - time.monotonic())
        if self._timer and self._timer.when() <= loop.time() + delay + 0.001:
            return
        if self._timer:
            self._timer.cancel()
        self._timer = loop.call_later(delay, self._due)

    def enable_bracketed_paste(self) -> None:
        """The extended key codes are switched on and off along with this, so an editor or the shell never gets them."""
        super().enable_bracketed_paste()
        self.write_raw(self._keys_on)
        self._keys_on = self._keys_on.removeprefix(KITTY_QUERY)
        self._reads_keys = True

    def disable_bracketed_paste(self) -> None:
        super().disable_bracketed_paste()
        self.write_raw(self._keys_off)
        self._reads_keys = False

    def use_kitty_keys(self) -> None:
        """Call only once the terminal has offered them: others may take these sequences for a cursor movement."""
        if self._reads_keys:
            self.write_raw(self._keys_off + KITTY_ON)
            self.flush()
        self._keys_on, self._keys_off = KITTY_ON, KITTY_OFF

    def flush(self) -> None:
        if self._in_frame:
            return
        try:
            super().flush()
        except OSError:  # the terminal was closed; what is still to be said goes nowhere
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self.fileno())

    def _due(self) -> None:
        self._timer = None
        self._drawn_at = time.monotonic()
        if self._app:
            self._app.invalidate()

    def _begin_frame(self, app: Application[None]) -> None:
        self._in_frame = True
        self.write_raw(_BEGIN)
        if self._lines:
            self.write_raw("\r" if app.renderer.last_rendered_screen is None else "")
            app.renderer.erase()
            self._write_lines()

    def _end_frame(self, _: Application[None]) -> None:
        self.write_raw(_END)
        self._in_frame = False
        self.flush()

    def _write_lines(self) -> None:
        self.write_raw("".join(f"{line}\r\n" for line in self._lines))
        self._lines.clear()


class Stack(HSplit):
    """The live area, which can rest a hidden cursor on its first cell.

    On a resize some terminals re-wrap the rows above the cursor and some don't, so counting rows to erase would leave
    copies on the one kind or eat scrollback on the other. With no rows above the cursor there is nothing to count.
    """

    def __init__(self, children: list[AnyContainer], parked: Filter) -> None:
        super().__init__(children, align=VerticalAlign.TOP)
        self._parked = parked
        self.layout = Layout(self)

    def write_to_screen(self, screen: Screen, *arguments: Any, **options: Any) -> None:
        super().write_to_screen(screen, *arguments, **options)
        if self._parked():
            window = self.layout.current_window
            if cursor := screen.cursor_positions.get(window):  # draw a cursor where the real one was
                row = screen.data_buffer[cursor.y]
                row[cursor.x] = Char(row[cursor.x].char, "reverse")
            screen.set_cursor_position(window, Point(0, 0))
            screen.show_cursor = False
