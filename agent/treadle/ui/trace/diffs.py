"""Draws a unified diff, with line numbers and with nothing in it invisible."""

from collections.abc import Iterator

from treadle.ui.text.escaping import escape_controls
from treadle.ui.text.style import Style
from treadle_tools.disk.diff import rows

_LINES = {"added": ("+", "green"), "removed": ("-", "red"), "same": (" ", "")}


def diff_lines(diff: str, style: Style, *, names: bool = False) -> Iterator[str]:
    """`names` heads each file with its name, for a diff that no title introduces."""
    first_hunk = True
    for row in rows(diff):
        text = escape_controls(row.text)
        match row.kind:
            case "file":
                first_hunk = True
                if names:
                    yield style.paint(text, "bold")
            case "hunk":
                if not first_hunk:
                    yield style.dim("    ⋮")
                first_hunk = False
            case "no_newline":
                yield style.dim(f"      {text}")
            case "remark":
                yield style.dim(text)
            case kind:
                sign, colour = _LINES[kind]
                yield style.dim(f"{row.number:>5} ") + style.paint(f"{sign} {text}".expandtabs(4), colour)
