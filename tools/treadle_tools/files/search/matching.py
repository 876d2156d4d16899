"""Finds the lines of a file that match a pattern, in flat memory."""

import math
import os
import re
from collections.abc import Iterator
from typing import BinaryIO

from treadle_tools.disk.encoding import MARKS, is_binary, utf8_stream
from treadle_tools.disk.linear_regex import Matcher, matcher
from treadle_tools.disk.safe_path import FILE
from treadle_tools.tasks import Deadline

MAX_WIDTH = 300  # characters shown of one line
_BLOCK = 1 << 16
_MAX_LINE = 1 << 22  # a longer line is searched in pieces
_MAX_WORK = 50_000_000  # characters times pattern size in one call of the engine: at worst about half a second


class Pattern:
    """A compiled search pattern, which finds matching lines in linear time."""

    def __init__(self, pattern: str, check: Deadline) -> None:
        """Raises ValueError for a bad pattern."""
        self._check = check
        self._in_line = _paced(pattern, check)
        # Most blocks hold no match, and one test of a whole block says so, unless the pattern names the text's ends.
        anchored = any(sign in pattern for sign in ("\\A", "\\z", "(?-"))
        self._in_block = (lambda _: True) if anchored else _paced(f"(?mR){pattern}", check)

    def rules_out(self, folder: int, name: str) -> bool:
        """A shortcut for the usual file, which is binary, or small and with no match."""
        descriptor = os.open(name, FILE, dir_fd=folder)
        try:
            data = os.read(descriptor, _BLOCK)
        finally:
            os.close(descriptor)
        if data.startswith(MARKS):
            return False
        return is_binary(data) or (len(data) < _BLOCK and not self._in_block(data.decode("utf-8", "replace")))

    def lines(self, file: BinaryIO) -> Iterator[tuple[int, str]]:
        """Each matching line with its number. A binary file has none."""
        stream = utf8_stream(file)
        number = 1
        while block := stream.read(_BLOCK):
            self._check()
            if number == 1 and is_binary(block):
                return
            block += stream.readline(_MAX_LINE)
            text = block.decode("utf-8", "replace")
            if self._in_block(text):
                for at, line in enumerate(text.replace("\r\n", "\n").removesuffix("\n").split("\n"), number):
                    if self._in_line(line):
                        yield at, line
            number += block.count(b"\n")

    def clipped(self, line: str) -> str:
        """A long line, as in minified code, is cut to the part that matches."""
        if len(line) <= MAX_WIDTH:
            return line
        starts = range(0, len(line), MAX_WIDTH // 2)
        start = next((start for start in starts if self._in_line(line[start : start + MAX_WIDTH])), 0)
        return (
            ("…" if start > 0 else "")
            + line[start : start + MAX_WIDTH]
            + ("…" if start + MAX_WIDTH < len(line) else "")
        )


def _paced(pattern: str, check: Deadline) -> Matcher:
    """The engine holds the interpreter while it runs, so a large pattern gets a long text in overlapping windows."""
    matches = matcher(pattern)
    counts = [int(count) or 1 for count in re.findall(r"(\d{1,9})\s*,?\s*\}", pattern)]
    repeats = math.prod(counts) if re.search(r"[)}*+?]\s*\{", pattern) else max(counts, default=1)  # nested or not
    window = max(4096, _MAX_WORK // (len(pattern) * repeats + 1))

    def paced(text: str) -> bool:
        start = 0
        while not matches(text[start : start + window]):
            check()
            if start + window >= len(text):
                return False
            start += window // 2
        return True

    return paced
