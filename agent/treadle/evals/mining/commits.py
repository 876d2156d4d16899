"""Reads a repository's history for the commits that change both tests and source. All blocking."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from treadle.errors import UsageError
from treadle.evals.git import GitError, git, git_text, names_in
from treadle.evals.task import FORMAT, GRADER, INSTRUCTION, OPTIONS, repository_line
from treadle.features.verify.check_files import is_named_as_test

_BATCH = 256
_MAX_BRANCH = 10  # commits
_DOCUMENT = re.compile(
    r"^docs?/|\.(md|rst|adoc)$|(^|/)(README|CHANGE(S|LOG)|NEWS|HISTORY|AUTHORS|CONTRIBUTORS|LICEN[CS]E)(\.txt)?$"
)
_CI_SETTINGS = re.compile(r"\..*\.ya?ml")  # such as .github/workflows/test.yml, which is neither a test nor source
_TRAILER = re.compile(
    r"^(?:[\w-]+-by|cc|change-id|git-svn-id|pr-url|reviewed-on|differential revision): .*\n?"
    r"|^\(cherry picked from commit \w+\)\n?",
    re.I | re.M,
)
_MAX_WORDS = 6


class Skip(StrEnum):
    """Why a commit makes no task. The ledger stores the names."""

    NO_PARENT = "has no parent"
    MERGE = "is a merge"
    NO_TESTS = "changes no test"
    NO_SOURCE = "changes no source"
    NO_MESSAGE = "has no message"
    FAILS_AFTER = "fails the check even with the fix"
    PASSES_BEFORE = "passes the check without the fix"
    CANT_RUN = "can't run the check without the fix"
    FLAKY = "is flaky"
    DELETED = "made a task that has since been deleted"


@dataclass(frozen=True)
class Commit:
    id: str
    skip: Skip | None  # None for one that is worth running the check on


@dataclass(frozen=True)
class _Change:
    """A commit, with the paths that differ from its first parent."""

    id: str
    parents: list[str]
    paths: list[str] = field(default_factory=list)

    @property
    def skip(self) -> Skip | None:
        if not self.parents:
            return Skip.NO_PARENT
        paths = [path for path in self.paths if not _CI_SETTINGS.fullmatch(path)]
        if not any(map(is_named_as_test, paths)):
            return Skip.NO_TESTS
        return Skip.NO_SOURCE if all(is_named_as_test(path) or _DOCUMENT.search(path) for path in paths) else None


class History:
    """The commits of a range that touch a folder of a repository, newest first."""

    def __init__(self, folder: Path, revisions: str) -> None:
        try:
            self.repository = Path(git_text(folder, "rev-parse", "--show-toplevel"))
        except GitError as error:
            raise UsageError(f"{folder} is not in a git repository with a working tree ({error})") from None
        self.subfolder = git_text(folder, "rev-parse", "--show-prefix")
        self._folder = folder
        self._paths = ["."] if self.subfolder else []
        try:
            listing = git_text(folder, "rev-list", "--end-of-options", revisions, "--", *self._paths)
        except GitError as error:
            raise UsageError(f"{revisions!r} is not a range of commits, such as v1.0..main ({error})") from None
        self.ids = listing.split()

    def commits(self) -> Iterator[list[Commit]]:
        """In batches, so that a long history is read only as far as it is mined."""
        for start in range(0, len(self.ids), _BATCH):
            yield [self._judged(change) for change in self._changes(self.ids[start : start + _BATCH])]

    def message(self, id: str) -> str:
        """For a merge, that is the messages of its branch."""
        options = ("--no-merges", "--reverse", "--no-commit-header", "--encoding=UTF-8", "--format=%B")
        return git(self.repository, "rev-list", *options, f"{id}^..{id}").decode(errors="replace")

    def _judged(self, change: _Change) -> Commit:
        """A short branch counts as one fix if its tests and its source came in separate commits."""
        if len(change.parents) < 2:
            return Commit(change.id, change.skip)
        if not change.skip:
            ids = git_text(self.repository, "rev-list", f"-{_MAX_BRANCH + 1}", *change.parents[1:], f"^{change.id}^")
            if len(ids.split()) <= _MAX_BRANCH and all(part.skip for part in self._changes(ids.split())):
                return Commit(change.id, None)
        return Commit(change.id, Skip.MERGE)

    def _changes(self, ids: Sequence[str]) -> list[_Change]:
        listed = "".join(f"{id}\n" for id in ids).encode()
        lines = git(self.repository, "rev-list", "--no-walk=unsorted", "--parents", "--stdin", input=listed).decode()
        changes = {id: _Change(id, parents) for id, *parents in map(str.split, lines.splitlines())}
        pairs = "".join(f"{id} {change.parents[0]}\n" for id, change in changes.items() if change.parents).encode()
        fields = iter(names_in(git(self._folder, "diff-tree", "--stdin", "-r", "-z", "--", *self._paths, input=pairs)))
        paths: list[str] = []
        for word in fields:  # a commit's id, then for each of its files a line of modes and a path
            if word.startswith(":"):
                paths.append(next(fields))
            else:
                paths = changes[word].paths
        return list(changes.values())


@dataclass(frozen=True)
class Fix:
    """A commit as a task, whose folder names the commit and holds none of the project's files."""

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
