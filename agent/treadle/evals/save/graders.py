"""Writes the grader and the reference solution of a saved task."""

import hashlib
import io
import os
import re
import shlex
import shutil
import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from treadle.evals.portable import PLACEHOLDER, portable
from treadle.evals.task import GRADER, SETUP, SOLUTION, WORKSPACE
from treadle.features.verify.check_files import changed_tests
from treadle_tools.sandbox.environment import without_passwords

# Each branch and tag with its files, which unlike a commit's id don't depend on the clock.
GIT_STATE = "git for-each-ref --format='%(refname) %(tree)%(*tree)' refs/heads refs/tags"

_SECRET_SETTING = re.compile(r"\s*[\w-]*(extraheader|helper|token|passw|secret)[\w-]*\s*=", re.I)
_HEAD = '#!/bin/sh\nhere=$(dirname "$0")\n'
_COMPARE = f"""# Passes if the workspace differs from its starting files just as it did when the task was saved.
failed=0
fail() {{ printf '%s\\n' "$1"; failed=1; }}
same() {{ diff -u "$here/expected/$1" "./$1" || failed=1; }}
same_but_for_path() {{
    LC_ALL=C sed "s|{PLACEHOLDER}|$PWD|g" "$here/expected/$1" | diff -u - "./$1" || failed=1
}}
sums() {{ if command -v sha256sum >/dev/null; then sha256sum "$@"; else shasum -a 256 "$@"; fi; }}
"""


@dataclass(frozen=True)
class FinalState:
    """What a session left behind."""

    root: Path
    changed: list[str]  # deleted paths too, but nothing of git's own
    git_dirs: list[str]  # the repositories that changed
    git_state: str
    unchanged: list[str]


def write_solution(folder: Path, final: FinalState) -> None:
    solution = (folder / SOLUTION).parent
    lines = ["set -e"]
    for name in [*final.changed, *final.git_dirs]:
        if os.path.lexists(folder / WORKSPACE / name) or name in final.git_dirs:
            lines.append(f"rm -rf {_quoted(name)}")
    _copy(final.root, final.changed, solution / "files")
    if (solution / "files").exists():
        lines.append('cp -RP "$here/files/." .')
    for name in _made_portable(solution / "files", final):
        lines.append(f'LC_ALL=C sed "s|{PLACEHOLDER}|$PWD|g" "$here/files/"{shlex.quote(name)} >{_quoted(name)}')
    if final.git_dirs:
        _pack_git(final.root, final.git_dirs, solution / "git.tar")
        lines.append('tar -xof "$here/git.tar"')
    _write(folder / SOLUTION, lines)


def write_verifying_grader(folder: Path, final: FinalState, command: str) -> None:
    tests = folder / GRADER
    _copy(final.root, changed_tests(command, final.changed), tests.parent / "files")
    restore = ["# The tests as they were in the end, so that weakening them gains nothing.", 'cp -RP "$here/files/." .']
    _write(tests, [*(restore if (tests.parent / "files").exists() else []), f"bash -c {shlex.quote(command)}"])


def write_comparing_grader(folder: Path, final: FinalState) -> None:
    tests = (folder / GRADER).parent
    lines = [_COMPARE]
    files = [name for name in final.changed if _is_plain(final.root / name)]
    _copy(final.root, files, tests / "expected")
    with_path = _made_portable(tests / "expected", final)
    for name in final.changed:
        lines += _comparisons(final.root / name, name, name in with_path)
    if sums := "".join(_checksums(folder / WORKSPACE, final.unchanged)):
        _store(tests / "unchanged.sha256", sums)
        lines.append('sums -c --quiet "$here/unchanged.sha256" || failed=1')
    if final.git_state:
        _store(tests / "git-state", final.git_state)
        lines.append(f'{GIT_STATE} | diff -u "$here/git-state" - || failed=1')
    _write(folder / GRADER, [*lines, "exit $failed"])


def _comparisons(path: Path, name: str, names_workspace: bool) -> Iterator[str]:
    """The grader's lines that hold one path to what it is now."""

    def require(test: str, fault: str) -> str:
        return f"[ {test} ] || fail {shlex.quote(f'{name} {fault}')}"

    word = _quoted(name)
    if path.is_symlink():
        yield require(f'"$(readlink {word})" = {shlex.quote(os.readlink(path))}', "is not the right link")
    elif path.is_file():
        yield f"{'same_but_for_path' if names_workspace else 'same'} {shlex.quote(name)}"
        if path.stat().st_mode & 0o100:
            yield require(f"-x {word}", "is not executable")
    elif path.is_dir():
        yield require(f"-d {word}", "is no folder")
    else:
        yield require(f"! -e {word}", "is still there")


def pack_repositories(folder: Path, *, keep: bool) -> None:
    """Git can't commit a folder that holds a `.git`, so those go into an archive, which the set-up script opens."""
    start = folder / WORKSPACE
    names = [str(path.relative_to(start)) for path in start.rglob(".git") if path.is_dir() and not path.is_symlink()]
    if names and keep:
        _pack_git(start, names, start / ".git.tar")
        _store(folder / SETUP, "#!/bin/sh\ntar -xof .git.tar && rm .git.tar\n")
    for name in names:
        shutil.rmtree(start / name)


def _pack_git(root: Path, names: Iterable[str], archive: Path) -> None:
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(archive, "w") as tar:

        def add_unless_private(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
            name = os.path.basename(entry.name)
            if name == "config" and entry.isfile() and "/refs/" not in entry.name:
                _add_config(tar, entry, (root / entry.name).read_bytes())
                return None
            return None if name == "FETCH_HEAD" else entry

        for name in names:
            tar.add(root / name, name, filter=add_unless_private)


def _add_config(tar: tarfile.TarFile, entry: tarfile.TarInfo, config: bytes) -> None:
    """A clone made in CI, or with a token in its address, keeps that in its config."""
    lines = without_passwords(os.fsdecode(config)).splitlines(keepends=True)
    content = os.fsencode("".join(line for line in lines if not _SECRET_SETTING.match(line)))
    entry.size = len(content)
    tar.addfile(entry, io.BytesIO(content))


def _checksums(start: Path, names: Iterable[str]) -> Iterable[str]:
    for name in sorted(names):
        if _is_plain(start / name) and name.isprintable() and "\\" not in name:
            with (start / name).open("rb") as file:
                yield f"{hashlib.file_digest(file, 'sha256').hexdigest()}  ./{name}\n"


def _made_portable(copies: Path, final: FinalState) -> list[str]:
    """Put the placeholder in the text files that name the workspace, and say which those are."""
    root = os.fsencode(final.root)
    names = []
    for name in final.changed:
        if _is_plain(copies / name) and root in (content := (copies / name).read_bytes()) and b"\0" not in content:
            (copies / name).write_bytes(os.fsencode(portable(os.fsdecode(content), final.root)))
            names.append(name)
    return names


def _copy(root: Path, names: Iterable[str], destination: Path) -> None:
    for name in names:
        source = root / name
        copy = destination / name
        if source.is_symlink() or source.is_file():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy, follow_symlinks=False)
        elif source.is_dir():
            copy.mkdir(parents=True, exist_ok=True)


def _is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _quoted(name: str) -> str:
    return shlex.quote(f"./{name}")


def _write(path: Path, lines: Iterable[str]) -> None:
    _store(path, _HEAD + "".join(f"{line}\n" for line in lines))


def _store(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(os.fsencode(text))
