"""Explains why the text to replace was not found, by showing the nearest that is there."""

import difflib
import heapq
import re

_MAX_LINES = 20  # shown
_MAX_WIDTH = 300
_MAX_COMPARED = 50  # lines that are compared loosely, which is slow


def explain(text: str, wanted: str) -> str:
    if re.match(r" *\d+[\t:|→]|\S+:\d+:", wanted):
        advice = "Leave out line numbers: give only the file's own text."
    else:
        advice = "Copy it exactly from the file, with its whitespace."
    lines = text.split("\n")
    wanted_lines = wanted.removesuffix("\n").split("\n")
    start = _nearest(lines, wanted_lines)
    if start is None:
        return f"{advice} Nothing like it is there; call read_file to see the file."
    found = lines[start : start + len(wanted_lines)]
    first_wrong = next((i for i, pair in enumerate(zip(found, wanted_lines, strict=False)) if pair[0] != pair[1]), 0)
    skipped = max(0, first_wrong - _MAX_LINES // 2)
    shown = "\n".join(line[:_MAX_WIDTH] for line in found[skipped : skipped + _MAX_LINES])
    if "".join(found).split() == "".join(wanted_lines).split() or "\t" in shown:
        shown = re.sub(r"(?m)^[ \t]+|(?<![ \t])[ \t]+$", lambda run: run[0].replace(" ", "·"), shown).replace("\t", "→")
        return f"{advice} The nearest text, from line {start + skipped + 1} (→ is a tab, · a space):\n{shown}"
    return f"{advice} The nearest text, from line {start + skipped + 1}:\n{shown}"


def _nearest(lines: list[str], wanted: list[str]) -> int | None:
    """Where the wanted lines would start, judging by the longest of them that has a likeness in the file."""
    numbers = {_squeezed(line): number for number, line in reversed(list(enumerate(lines)))}
    keys = sorted(((key, i) for i, line in enumerate(wanted) if (key := _squeezed(line))), key=lambda k: -len(k[0]))
    for key, index in keys:
        if key in numbers:
            return max(0, numbers[key] - index)
    for key, index in keys[:1]:
        words = sorted(set(re.findall(r"\w+", key)), key=lambda word: (-len(word), word))[:4]
        likely = heapq.nlargest(_MAX_COMPARED, numbers, key=lambda line: sum(word in line for word in words))
        for close in difflib.get_close_matches(key, likely, n=1, cutoff=0.5):
            return max(0, numbers[close] - index)
    return None


def _squeezed(line: str) -> str:
    return " ".join(line[:_MAX_WIDTH].split())
