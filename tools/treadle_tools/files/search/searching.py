"""Searches a file or a folder, within a bounded result that says what it left out."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from typing import BinaryIO

from treadle_tools.disk.encoding import as_utf8, is_binary
from treadle_tools.disk.safe_path import open_in, read_start
from treadle_tools.files.search.browse import Browser
from treadle_tools.files.search.listing import chooser, some
from treadle_tools.files.search.matching import Pattern
from treadle_tools.output import MAX_RESULT, Output, ToolError
from treadle_tools.tasks import OutOfTime
from treadle_tools.text import counted, escape_newlines

MAX_MATCHES = 200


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
