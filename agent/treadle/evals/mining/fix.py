"""Writes the folder of a mined task, which names its commit and holds none of the project's files."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from treadle.evals.task import FORMAT, GRADER, INSTRUCTION, OPTIONS, repository_line

_TRAILER = re.compile(
    r"^(?:[\w-]+-by|cc|change-id|git-svn-id|pr-url|reviewed-on|differential revision): .*\n?"
    r"|^\(cherry picked from commit \w+\)\n?",
    re.I | re.M,
)
_MAX_WORDS = 6


@dataclass(frozen=True)
class Fix:
    """A commit, as a task."""

    repository: Path
    commit: str
    message: str
    check: str  # the command, as the user runs it in `subfolder`
    subfolder: str

    @property
    def request(self) -> str:
        return _TRAILER.sub("", self.message.replace("\r\n", "\n")).strip()

    @property
    def name(self) -> str:
        words = re.findall(r"[^\W_]{1,20}", self.request.partition("\n")[0].lower())
        return "-".join([*words[:_MAX_WORDS], self.commit[:8]]).encode()[-200:].decode(errors="ignore")

    def write(self, folder: Path, *, test_timeout: float) -> None:
        command = f"cd {shlex.quote(self.subfolder)} && {self.check}" if self.subfolder else self.check
        instruction = (
            f"Make this change to the project:\n\n{self.request}\n\n"
            f"The tests run with `{command}`. Your work will be judged by an updated set of them.\n"
        )
        options = [
            f"version = {FORMAT}",
            'tags = ["mined"]',
            repository_line(self.repository, folder),
            f'commit = "{self.commit}"',
            f"test-timeout = {test_timeout:g}\n",
        ]
        files = {INSTRUCTION: instruction, OPTIONS: "\n".join(options), GRADER: f"#!/usr/bin/env bash\n{command}\n"}
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8", errors="surrogateescape")
