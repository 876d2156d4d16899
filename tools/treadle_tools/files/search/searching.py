"""Searches a file or a folder, within a bounded result that says what it left out."""

import math
import os
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import BinaryIO

from treadle_tools.disk.encoding import MARKS, as_utf8, is_binary, utf8_stream
from treadle_tools.disk.linear_regex import Matcher, matcher
from treadle_tools.disk.safe_path import FILE, open_in, read_start
from treadle_tools.files.search.browse import Browser
from treadle_tools.files.search.listing import chooser, some
from treadle_tools.output import MAX_RESULT, Output, ToolError
from treadle_tools.tasks import Deadline, OutOfTime
from treadle_tools.text import counted, escape_newlines

MAX_MATCHES = 200
MAX_WIDTH = 300  # characters shown of one line
_BLOCK = 1 << 16
_MAX_LINE = 1 << 22  # a longer line is searched in pieces
_MAX_WORK = 50_000_000  # characters times pattern size in one call of the engine: at worst about half a second


class Pattern:
    """A compiled search pattern, which finds matching lines in linear time."""

    def __init__(self, pattern: str, check: Deadline) -> None:
        self._check = check
        try:
            self._in_line = _paced(pattern, check)
        except ValueError as error:
            raise ToolError(f"Bad pattern: {error}. To match ( [ {{ . * + ? or | itself, put \\ before it.") from None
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
        end = start + MAX_WIDTH
        return f"{'…' if start else ''}{line[start:end]}{'…' if end < len(line) else ''}"


@dataclass
class Search:
    """One call of the search tool, and the rows that it has gathered."""

    browser: Browser
    pattern: Pattern
    glob: str
    redact: Callable[[str], str]
    rows: list[str] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def run(self) -> Output:
        try:
            complete = self._collect()
        except OutOfTime as stop:
            if not self.rows:
                raise
            complete = False
            self.notes.append(str(stop))
        if self.browser.unreadable:
            self.notes.append(f"Could not be read: {some(self.browser, self.browser.unreadable)}")
        if complete and not self.browser.with_ignored and self.browser.start.path.is_dir():
            self.notes.append("Binary, secret and git-ignored files were skipped. Set ignored=true for the last.")
        summary = counted(len(self.rows), "match", "matches") if self.rows else "no matches"
        if self.rows:
            summary = f"{'' if complete else 'over '}{summary} in {counted(len(self.names), 'file')}"
        text = "\n".join([*(self.rows or ["No matches."]), *(f"[{note}]" for note in self.notes)])
        return Output(text, summary=summary, facts={"content": "\n".join(self.rows)})

    def _collect(self) -> bool:
        """Gather matches until the result is full. Returns whether that was all of them."""
        room = MAX_RESULT
        with closing(self._open_files()) as files:
            for name, file in files:
                with file:
                    for number, line in self.pattern.lines(file):
                        row = f"{name}:{number}:{self.pattern.clipped(self.redact(line))}"
                        room -= len(row.encode()) + 1
                        if room < 0 or len(self.rows) == MAX_MATCHES:
                            self.notes.append("There are more matches. Narrow the pattern, path or glob.")
                            return False
                        self.rows.append(row)
                        self.names.add(name)
        return True

    def _open_files(self) -> Generator[tuple[str, BinaryIO], None, None]:
        browser = self.browser
        if not browser.start.path.is_dir():
            if is_binary(as_utf8(read_start(browser.start.base, browser.start.relative, 8000) or b"")):
                raise ToolError(f"{browser.start.name} is a binary file. Search it with run_shell.")
            yield browser.start.name, browser.start.open()
            return
        wanted = chooser(browser, self.glob)
        for folder, entry, path in browser.entries():
            if not entry.is_file(follow_symlinks=False) or not wanted(path):
                continue
            try:
                if self.pattern.rules_out(folder, entry.name) or browser.guard.is_secret(browser.start.path / path):
                    continue
                file = open_in(folder, entry.name)
            except OSError:
                browser.unreadable.append(path)
            else:
                yield escape_newlines(browser.shown(path)), file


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
