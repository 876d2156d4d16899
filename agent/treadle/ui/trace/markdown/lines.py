"""Turns text that arrives in pieces into lines, each handed out once, as soon as it is whole."""

from treadle.ui.text.escaping import strip_controls
from treadle.ui.text.style import Style, wrap

_PREVIEW = 2000  # characters of the unfinished line that are worth drawing


class LineStream:
    """A stream of lines that are drawn as they were written, less control sequences."""

    def __init__(self, style: Style) -> None:
        self.style = style
        self._pieces: list[str] = []
        self._preview = ""

    def feed(self, text: str) -> list[str]:
        *whole, rest = text.split("\n")
        if whole:
            whole[0] = "".join([*self._pieces, whole[0]])
            self._pieces = []
            self._preview = ""
        self._pieces.append(rest)
        self._preview += rest
        if len(self._preview) > _PREVIEW:
            self._preview = self._preview[-_PREVIEW // 2 :]
        # A sequence may be split between pieces, so only whole lines are stripped.
        return [
            drawn for raw in whole for line in strip_controls(raw.rstrip("\r")).split("\n") for drawn in self.draw(line)
        ]

    def close(self) -> list[str]:
        return self.feed("\n") if self._preview else []

    def preview(self) -> list[str]:
        """What has arrived and is not yet handed out, as it looks so far."""
        line = strip_controls(self._preview).rpartition("\n")[2]
        return self.draw_unfinished(line) if line else []

    def draw(self, line: str) -> list[str]:
        return [line]

    def draw_unfinished(self, line: str) -> list[str]:
        """Draw an unfinished line, changing nothing."""
        return self.draw(line)


class ThinkingStream(LineStream):
    """The model's thinking, drawn faintly."""

    def draw(self, line: str) -> list[str]:
        if not self.style.styled:
            return [f"(thinking) {line}"] if line.strip() else []
        if line.startswith("**") and line.endswith("**"):  # a heading
            line = line[2:-2]
        rows = wrap(line.expandtabs(4), max(self.style.width() - 1, 10))
        return [self.style.paint(row, "dim italic") for row in rows if row]
