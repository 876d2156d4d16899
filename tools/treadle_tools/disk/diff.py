"""Unified diffs from a file's real bytes. difflib is quadratic on long files, so lines are aligned here."""

import io
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Literal, NamedTuple

from treadle_tools.disk.encoding import as_utf8, is_binary
from treadle_tools.output import Edit
from treadle_tools.text import escape_newlines

MAX_SHOWN = 500_000  # characters of a diff that are worth handing to a front end
_CONTEXT = 3
_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
Lines = Sequence[Hashable]


class LineChange(NamedTuple):
    """The old lines from `start` to `end` became the new ones from `new_start` to `new_end`."""

    start: int
    end: int
    new_start: int
    new_end: int


class Row(NamedTuple):
    """A line of a parsed diff. `number` is the line's place in the new file, or if it was removed in the old one."""

    kind: Literal["file", "hunk", "added", "removed", "same", "no_newline", "remark"]
    text: str = ""
    number: int = 0


def unified(path: str, before: bytes | None, after: bytes | None) -> str:
    """The whole diff, as git would show it. None stands for a file that doesn't exist."""
    if before == after:
        return ""
    old_name = "/dev/null" if before is None else f"a/{escape_newlines(path).lstrip('/')}"
    new_name = "/dev/null" if after is None else f"b/{escape_newlines(path).lstrip('/')}"
    before = as_utf8(before or b"")
    after = as_utf8(after or b"")
    if is_binary(before) or is_binary(after):
        return f"Binary files {old_name} and {new_name} differ\n"
    old = io.BytesIO(before).readlines()
    new = io.BytesIO(after).readlines()
    return _show(old_name, new_name, hunks(old, new), old, new)


def hunks(old: Lines, new: Lines) -> list[list[LineChange]]:
    """The changes, with those that are close enough to share their context put together."""
    groups: list[list[LineChange]] = []
    for change in changes(old, new):
        if not groups or change.start - groups[-1][-1].end > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(change)
    return groups


def one_hunk(path: str, hunk: list[LineChange], old: list[bytes], new: list[bytes]) -> str:
    name = escape_newlines(path).lstrip("/")
    return _show(f"a/{name}", f"b/{name}", [hunk], old, new)


def _show(old_name: str, new_name: str, groups: list[list[LineChange]], old: list[bytes], new: list[bytes]) -> str:
    body = b"".join(part for hunk in groups for part in _hunk(hunk, old, new))
    return f"--- {old_name}\n+++ {new_name}\n{body.decode(errors='backslashreplace')}"


def rows(diff: str) -> Iterator[Row]:
    """Parse a unified diff, of one file or of several."""
    old = new = old_left = new_left = 0
    old_name = ""
    for line in diff.removesuffix("\n").split("\n"):
        sign = line[:1]
        # Only the hunk's counts tell a header from a removed line that starts with two dashes.
        if (old_left > 0 or new_left > 0) and sign in "+- ":
            if sign == "-":
                yield Row("removed", line[1:], old)
            else:
                yield Row("added" if sign == "+" else "same", line[1:], new)
                new += 1
                new_left -= 1
            if sign != "+":
                old += 1
                old_left -= 1
        elif hunk := _HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            yield Row("hunk", number=new)
        elif line.startswith("--- "):
            old_name = line[4:].removeprefix("a/")
        elif line.startswith("+++ "):
            yield Row("file", f"{old_name} (deleted)" if line[4:] == "/dev/null" else line[4:].removeprefix("b/"))
        else:
            yield Row("no_newline" if sign == "\\" else "remark", line)


def edits(path: str, diff: str) -> tuple[Edit, ...]:
    """The old and new text of each hunk in one file's diff. None, for a diff that is too long to show."""
    if len(diff) > MAX_SHOWN:
        return ()
    hunks: list[tuple[int, list[Row]]] = []
    for row in rows(diff):
        if row.kind == "hunk":
            hunks.append((row.number, []))
        elif row.kind in ("added", "removed", "same"):
            hunks[-1][1].append(row._replace(text=f"{row.text}\n"))
        elif row.kind == "no_newline":
            last = hunks[-1][1].pop()
            hunks[-1][1].append(last._replace(text=last.text.removesuffix("\n")))

    def text(lines: list[Row], without: str) -> str:
        return "".join(row.text for row in lines if row.kind != without)

    return tuple(Edit(path, start, text(lines, "added"), text(lines, "removed")) for start, lines in hunks)


def tally(diff: str) -> str:
    """Lines added and removed: "+3 -1"."""
    if diff.startswith("Binary"):
        return "binary"
    body = diff.partition("\n@@")[2]
    return "+{} -{}".format(body.count("\n+"), body.count("\n-"))


def changes(old: Lines, new: Lines) -> Iterator[LineChange]:
    """What differs, in order. Lines found once on each side anchor the alignment, as in a patience diff."""
    whole = _trimmed(old, new, 0, len(old), 0, len(new))
    start = whole.start
    new_start = whole.new_start
    for end, new_end in (*_anchors(old, new, whole), (whole.end, whole.new_end)):
        if start < end or new_start < new_end:
            yield from _between_anchors(old, new, _trimmed(old, new, start, end, new_start, new_end))
        start = end + 1
        new_start = new_end + 1


def _trimmed(old: Lines, new: Lines, start: int, end: int, new_start: int, new_end: int) -> LineChange:
    while start < end and new_start < new_end and old[start] == new[new_start]:
        start += 1
        new_start += 1
    while start < end and new_start < new_end and old[end - 1] == new[new_end - 1]:
        end -= 1
        new_end -= 1
    return LineChange(start, end, new_start, new_end)


def _anchors(old: Lines, new: Lines, span: LineChange) -> list[tuple[int, int]]:
    """The longest chain of lines that occur once on each side and in the same order."""
    old_counts = Counter(old[span.start : span.end])
    new_counts = Counter(new[span.new_start : span.new_end])
    places = {new[j]: j for j in range(span.new_start, span.new_end) if old_counts.get(new[j]) == 1}
    ends: list[int] = []  # for each length of chain, the lowest new line that one ends on
    links: dict[int, tuple[int, int]] = {}  # new line: its old line, and the new line before it in the chain
    for i in range(span.start, span.end):
        if (j := places.get(old[i])) is not None and new_counts[old[i]] == 1:
            length = bisect_left(ends, j)
            ends[length : length + 1] = [j]
            links[j] = (i, ends[length - 1] if length else -1)
    chain = []
    last = ends[-1] if ends else -1
    while last >= 0:
        chain.append((links[last][0], last))
        last = links[last][1]
    return chain[::-1]


def _between_anchors(old: Lines, new: Lines, span: LineChange) -> Iterator[LineChange]:
    i, end, j, new_end = span
    while i < end or j < new_end:
        if i < end and j < new_end and old[i] == new[j]:
            i += 1
            j += 1
        else:
            next_i, next_j = _next_agreement(old, new, i, end, j, new_end)
            yield LineChange(i, next_i, j, next_j)
            i = next_i
            j = next_j


def _next_agreement(old: Lines, new: Lines, i: int, end: int, j: int, new_end: int) -> tuple[int, int]:
    """The nearest pair of equal lines. Looking costs only as much as the lines that it passes over."""
    old_seen: dict[Hashable, int] = {}
    new_seen: dict[Hashable, int] = {}
    if i < end and j < new_end:
        for step in range(max(end - i, new_end - j)):
            if i + step < end:
                old_seen.setdefault(old[i + step], i + step)
            if j + step < new_end:
                new_seen.setdefault(new[j + step], j + step)
                if new[j + step] in old_seen:
                    return old_seen[new[j + step]], j + step
            if i + step < end and old[i + step] in new_seen:
                return i + step, new_seen[old[i + step]]
    return end, new_end


def _hunk(hunk: list[LineChange], old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    first = hunk[0]
    last = hunk[-1]
    lead = min(_CONTEXT, first.start)
    trail = min(_CONTEXT, len(old) - last.end)
    at = first.start - lead
    yield f"@@ -{_range(at, last.end + trail)} +{_range(first.new_start - lead, last.new_end + trail)} @@\n".encode()
    for change in hunk:
        yield _marked(b" ", old[at : change.start])
        yield _marked(b"-", old[change.start : change.end])
        yield _marked(b"+", new[change.new_start : change.new_end])
        at = change.end
    yield _marked(b" ", old[at : at + trail])


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


def _marked(mark: bytes, lines: list[bytes]) -> bytes:
    if not lines:
        return b""
    return mark + mark.join(lines) + (b"" if lines[-1].endswith(b"\n") else b"\n\\ No newline at end of file\n")
