"""A task is a folder. This finds them and reads them."""

from __future__ import annotations

import hashlib
import json
import os
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from treadle.config import layers
from treadle.config.reading import decode, read_bytes
from treadle.config.settings import Layer
from treadle.errors import UsageError, suggestion, wrong_version

FORMAT = 1
INSTRUCTION = "instruction.md"
OPTIONS = "task.toml"
WORKSPACE = "workspace"
RECORDING = "recording.jsonl"
SETUP = "setup.sh"
GRADER = "tests/test.sh"
SOLUTION = "solution/solve.sh"
HOMES = ("tests/tasks", ".treadle/tasks")  # where a project keeps its own tasks

# None of these can loosen the sandbox, grant access or move the API address.
SETTINGS = (
    *("max-steps", "max-tokens", "max-seconds", "max-cost"),
    *("mode", "tools", "verify", "allow-test-changes", "schema"),
)
TEST_TIMEOUT = 120.0

# Harbor's names for three of the keys, and those of its keys and tables that only describe a task or its containers.
_HARBOR_KEYS = {"agent.timeout-sec": "max-seconds", "verifier.timeout-sec": "test-timeout", "metadata.tags": "tags"}
_DESCRIPTIONS = re.compile(
    r"(metadata|task|environment|source|artifacts|verifier\.environment(-mode)?"
    r"|(agent|verifier)\.(user|network-mode|allowed-hosts))(\..*)?"
)
_ONLY_IF_EMPTY = ("verifier.collect", "steps")  # these would change what is graded


@dataclass(frozen=True)
class Task:
    """A task's folder, with what its instruction and task.toml say."""

    folder: Path
    name: str
    instruction: str
    settings: Layer
    tags: tuple[str, ...]
    test_timeout: float
    repository: Path | None = None  # the project whose installed dependencies the trials use
    commit: str | None = None  # its fix: the parent has the starting files, and this the tests and the reference

    @classmethod
    def load(cls, given: Path) -> Task:
        """Raises UsageError."""
        folder = given.resolve()
        options = given / OPTIONS
        if not (folder / GRADER).is_file():
            raise UsageError(f"the task {given} has no {GRADER}")
        if os.path.lexists(folder / WORKSPACE) and not (folder / WORKSPACE).is_dir():
            raise UsageError(f"{given / WORKSPACE} is not a folder")
        values = _options(options) if options.exists() else {}
        tags = values.pop("tags", [])
        timeout = values.pop("test-timeout", TEST_TIMEOUT)
        if not (isinstance(tags, list) and all(isinstance(tag, str) for tag in tags)):
            raise UsageError(f"{options}: tags must be a list of strings, not {tags!r}")
        if type(timeout) not in (int, float) or not timeout > 0:
            raise UsageError(f"{options}: test-timeout must be a number of seconds above zero, not {timeout!r}")
        repository, commit = _source(values.pop("repository", None), values.pop("commit", None), options)
        if commit and (folder / WORKSPACE).exists():
            raise UsageError(f"{given} takes its starting files from a commit, so it can't have a {WORKSPACE} folder")
        if not (instruction := _text(given / INSTRUCTION)):
            raise UsageError(f"{given / INSTRUCTION} is empty")
        name = os.path.basename(os.path.abspath(given))
        return cls(folder, name, instruction, _settings(values, options), tuple(tags), timeout, repository, commit)

    def has(self, part: str) -> bool:
        return (self.folder / part).exists()

    @property
    def has_reference(self) -> bool:
        return self.has(SOLUTION) or self.commit is not None

    def digest(self, *, with_recording: bool) -> str:
        """Changes when any of the task's files does."""
        digest = hashlib.sha256()
        for path in sorted(self.folder.rglob("*")):
            if path.is_file() and (with_recording or path != self.folder / RECORDING):
                with path.open("rb") as file:
                    content = hashlib.file_digest(file, "sha256").digest()
                digest.update(os.fsencode(path.relative_to(self.folder)) + b"\0" + content)
        return digest.hexdigest()[:16]


def is_task(folder: Path) -> bool:
    """An incomplete task counts too, so that what it lacks is reported."""
    marks = ([INSTRUCTION], [OPTIONS], [GRADER, WORKSPACE])
    return any(all(os.path.lexists(folder / part) for part in mark) for mark in marks)


def find_tasks(paths: Iterable[Path]) -> list[Task]:
    """Each path is a task, or has tasks somewhere below it."""
    folders: dict[Path, Path] = {}
    for path in paths:
        if not path.is_dir():
            raise UsageError(f"{path} is not a folder")
        if not (found := list(_folders(path))):
            raise UsageError(f"there is no task in {path}. A task is a folder with {INSTRUCTION} and {GRADER}")
        folders |= {folder.resolve(): folder for folder in found}
    tasks = [Task.load(folder) for folder in folders.values()]
    [(name, times)] = Counter(task.name for task in tasks).most_common(1)
    if times > 1:
        both = " and ".join(str(task.folder) for task in tasks if task.name == name)
        raise UsageError(f"results go by a task's name, so {both} can't run together")
    return tasks


def repository_line(repository: Path, task: Path) -> str:
    """For task.toml. A task inside its repository names it by a relative path, so that the two can move together."""
    path = os.path.relpath(repository, task) if task.is_relative_to(repository) else str(repository)
    return f"repository = {json.dumps(path, ensure_ascii=False)}"


def _source(repository: object, commit: object, options: Path) -> tuple[Path | None, str | None]:
    if repository is None and commit is None:
        return None, None
    if not isinstance(repository, str) or "\0" in repository:
        raise UsageError(f"{options}: repository must be the path of a project's folder")
    # A branch's name would let a stranger's task lay out any of the user's repositories.
    if commit is not None and not (isinstance(commit, str) and re.fullmatch("[0-9a-f]{40}([0-9a-f]{24})?", commit)):
        raise UsageError(f"{options}: commit must be a commit's full id, not {commit!r}")
    project = (options.parent / os.path.expanduser(repository)).resolve()
    # With no commit to show that it knows the project, a task must belong to it.
    if commit is None and not any(options.parent.resolve().is_relative_to(project / home) for home in HOMES):
        raise UsageError(
            f"{options}: with no commit, a task must be in {' or '.join(HOMES)} of its repository, {project}. "
            "Move it there, or remove the key to do without the installed dependencies"
        )
    return project, commit


def _folders(top: Path) -> Iterator[Path]:
    if is_task(top):
        yield top
        return
    for child in sorted(top.iterdir()):
        if child.is_dir() and not child.name.startswith(".") and (is_task(child) or not child.is_symlink()):
            yield from _folders(child)


def _text(path: Path) -> str:
    return decode(read_bytes(path), path)


def _options(path: Path) -> dict[str, Any]:
    """The file's keys under Treadle's names, be they written so or in Harbor's tables."""
    try:
        keys = list(_dotted(tomllib.loads(_text(path))))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    values: dict[str, Any] = {}
    for key, value in keys:
        name = _HARBOR_KEYS.get(key, key)
        if name in ("version", "schema-version"):
            if str(value).partition(".")[0] != str(FORMAT):  # Harbor writes "1.0"
                raise wrong_version(path, value, FORMAT)
        elif name in values:
            raise UsageError(f"{path} sets {name} twice, the second time as {key}")
        elif not (_DESCRIPTIONS.fullmatch(name) or (name in _ONLY_IF_EMPTY and not value)):
            values[name] = value
    return values


def _dotted(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        name = prefix + layers.flag_name(key)
        yield from _dotted(value, f"{name}.") if isinstance(value, dict) else [(name, value)]


def _settings(values: dict[str, Any], path: Path) -> Layer:
    known = [*SETTINGS, "tags", "test-timeout", "repository", "commit", *_HARBOR_KEYS]
    for key in values.keys() - SETTINGS:
        raise UsageError(f"{path}: a task can't set {key!r}{suggestion(key, known)} (keys: {', '.join(known)})")
    layer = layers.validated(values, str(path))
    if "schema" in layer:
        layer["schema"] = (path.parent / layer["schema"]).resolve()
        if not layer["schema"].is_relative_to(path.parent.resolve()):
            raise UsageError(f"{path}: the schema must be in the task's folder")
    return layer
