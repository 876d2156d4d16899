"""Lets ripgrep, where it is installed, say which files are worth opening. It never decides what is shown."""

import os
import re
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from treadle_tools.disk.programs import find_program
from treadle_tools.files.search.browse import Browser
from treadle_tools.git.index import repository_of

HEAD_START = 0.02  # seconds

_FLAGS = ("--no-config", "--files-with-matches", "--null", "--hidden", "--crlf", "--encoding=utf-8", "--glob=!.git")
_ONLY_GITS_RULES = ("--no-ignore-dot", "--no-ignore-global")
_BY_EXTENSION = re.compile(r"(\*\*/)?\*\.(\w+|\{\w+(,\w+)+\})")  # the globs that ripgrep is sure to read alike


@dataclass
class Candidates:
    """The paths worth visiting. At first that is all of them, since most searches end before ripgrep could start."""

    browser: Browser
    pattern: str
    glob: str
    started: float = field(default_factory=time.monotonic)

    def __contains__(self, path: object) -> bool:
        return time.monotonic() - self.started < HEAD_START or self._paths is None or path in self._paths

    @cached_property
    def _paths(self) -> set[str] | None:
        return _narrowed(self.browser, self.pattern, self.glob)


def _narrowed(browser: Browser, pattern: str, glob: str) -> set[str] | None:
    """The files that may match and the folders that lead to them, or None if every file has to be read."""
    if not (program := _trusted(browser)) or "\0" in pattern:
        return None
    if browser.with_ignored:
        rules = ["--no-ignore"]
    elif browser.inherited.runs and repository_of(browser.start.path):
        rules = [*_ONLY_GITS_RULES]
    else:
        rules = [*_ONLY_GITS_RULES, "--no-require-git", "--no-ignore-parent", "--no-ignore-exclude"]
    if _BY_EXTENSION.fullmatch(glob):
        rules.append(f"--glob={glob}")
    try:
        found = _run([program, *_FLAGS, *rules, "--regexp", pattern, "./"], browser)
    except OSError:
        return None
    if found is None:
        return None
    paths: set[str] = set()
    for path in os.fsdecode(found).split("\0"):
        path = path.removeprefix("./")
        while path and path not in paths:
            paths.add(path)
            path = path[: path.rfind("/", 0, -1) + 1]
    return paths


def _trusted(browser: Browser) -> str | None:
    return find_program("rg", browser.guard.root, *map(Path, browser.guard.grants.values("write")))


def _run(command: list[str], browser: Browser) -> bytes | None:
    """None after any error, such as a pattern too new for this ripgrep or a file that it couldn't read."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, cwd=browser.start.path, env={}, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet
    ) as process:
        try:
            while True:
                browser.check()
                with suppress(subprocess.TimeoutExpired):
                    found = process.communicate(timeout=0.05)[0]
                    return found if process.returncode in (0, 1) else None
        finally:
            process.kill()
