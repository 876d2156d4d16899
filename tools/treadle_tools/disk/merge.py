"""Three-way merge of two edits of one text, line by line."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

from treadle_tools.disk.diff import LineChange, changes


@dataclass(frozen=True)
class Region:
    """A stretch of the base text, and what each side made of it."""

    base: bytes
    ours: bytes
    theirs: bytes
    line: int  # where it starts in ours, from 1

    @property
    def is_incoming(self) -> bool:
        """Whether theirs has something here that ours lacks."""
        return self.theirs not in (self.base, self.ours)

    @property
    def is_conflict(self) -> bool:
        return self.is_incoming and self.ours != self.base

    def merged(self) -> bytes:
        """A conflict keeps both sides, between git's markers."""
        if not self.is_conflict:
            return self.theirs if self.is_incoming else self.ours
        end = b"\r\n" if self.ours.endswith(b"\r\n") else b"\n"
        ours, theirs = (side + end if side[-1:] not in (b"", b"\n") else side for side in (self.ours, self.theirs))
        return b"".join([b"<<<<<<< workspace", end, ours, b"=======", end, theirs, b">>>>>>> draft", end])


def regions(base: bytes, ours: bytes, theirs: bytes) -> list[Region]:
    """All of the text, in order. Changes that overlap or touch are one region, as they are for git."""
    old, mine, other = (io.BytesIO(text).readlines() for text in (base, ours, theirs))
    found = []
    at = 0
    ahead = [0, 0]  # how many more lines than the base each side has before `at`
    for start, end, growth in _spans(list(changes(old, mine)), list(changes(old, other))):
        same = b"".join(old[at:start])
        found.append(Region(same, same, same, at + ahead[0] + 1))
        texts = [
            b"".join(lines[start + ahead[side] : end + ahead[side] + growth[side]])
            for side, lines in enumerate((mine, other))
        ]
        found.append(Region(b"".join(old[start:end]), texts[0], texts[1], start + ahead[0] + 1))
        ahead = [ahead[0] + growth[0], ahead[1] + growth[1]]
        at = end
    rest = b"".join(old[at:])
    return [*found, Region(rest, rest, rest, at + ahead[0] + 1)]


def _spans(ours: list[LineChange], theirs: list[LineChange]) -> Iterator[tuple[int, int, list[int]]]:
    """Each run of base lines that either side changed, and by how many lines each side grew in it."""
    start = end = -1
    growth = [0, 0]
    for change, side in sorted([(change, 0) for change in ours] + [(change, 1) for change in theirs]):
        if change.start > end:
            if end >= 0:
                yield start, end, growth
            start = change.start
            growth = [0, 0]
        end = max(end, change.end)
        growth[side] += (change.new_end - change.new_start) - (change.end - change.start)
    if end >= 0:
        yield start, end, growth
