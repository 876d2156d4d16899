"""Draws a unified diff, with line numbers and with nothing in it invisible."""

from collections.abc import Iterator

from treadle.ui.text.escaping import escape_controls
from treadle.ui.text.style import Style
from treadle_tools.disk.diff import Row, rows

SIGNS = {"added": "+", "removed": "-", "same": " "}
_COLOURS = {"added": "green", "removed": "red", "same": ""}


def shown_rows(diff: str, names: bool = False) -> Iterator[Row]:
    """The rows to draw, in which a "hunk" is the gap between two. `names` heads each file with its name."""
    first_hunk = True
    for row in rows(diff):
        if not ((row.kind == "file" and not names) or (row.kind == "hunk" and first_hunk)):
            yield row
        if row.kind in ("file", "hunk"):
            first_hunk = row.kind == "file"


def diff_lines(diff: str, style: Style, *, names: bool = False) -> Iterator[str]:
    for row in shown_rows(diff, names):
        text = escape_controls(row.text)
        match row.kind:
            case "file":
                yield style.paint(text, "bold")
            case "hunk":
                yield style.dim("    ⋮")
            case "no_newline":
                yield style.dim(f"      {text}")
            case "remark":
                yield style.dim(text)
            case kind:
                yield style.dim(f"{row.number:>5} ") + style.paint(
                    f"{SIGNS[kind]} {text}".expandtabs(4), _COLOURS[kind]
                )
