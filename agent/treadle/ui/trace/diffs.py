"""Draws a unified diff, with line numbers and with nothing in it invisible."""

import re
from collections.abc import Iterator

from treadle.ui.text.escaping import escape_controls
from treadle.ui.text.style import Style

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_STYLES = {"+": "green", "-": "red"}


def diff_lines(diff: str, style: Style, *, names: bool = False) -> Iterator[str]:
    """`names` heads each file with its name, for a diff that no title introduces."""
    old = new = old_left = new_left = 0
    old_name, first_hunk = "", True
    for line in diff.removesuffix("\n").split("\n"):
        sign = line[:1]
        # Only the hunk's counts tell a header from a removed line that starts with two dashes.
        if (old_left > 0 or new_left > 0) and sign in "+- ":
            text = escape_controls(f"{sign} {line[1:]}").expandtabs(4)
            yield style.dim(f"{old if sign == '-' else new:>5} ") + style.paint(text, _STYLES.get(sign, ""))
            if sign != "+":
                old, old_left = old + 1, old_left - 1
            if sign != "-":
                new, new_left = new + 1, new_left - 1
        elif hunk := _HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            if not first_hunk:
                yield style.dim("    ⋮")
            first_hunk = False
        elif line.startswith("--- "):
            old_name = line[4:].removeprefix("a/")
        elif line.startswith("+++ "):
            first_hunk = True
            if names:
                name = f"{old_name} (deleted)" if line[4:] == "/dev/null" else line[4:].removeprefix("b/")
                yield style.paint(escape_controls(name), "bold")
        elif sign == "\\":
            yield style.dim(f"      {escape_controls(line)}")
        else:
            yield style.paint(escape_controls(line), _STYLES.get(sign, "dim"))
