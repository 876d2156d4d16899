"""Runs git for Treadle's own use, outside the sandbox. All blocking."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from treadle.errors import UsageError
from treadle_tools.disk.programs import find_program

# A partial clone would fetch what it lacks, by whatever command its config names.
_OFFLINE = {"GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1", "GIT_NO_REPLACE_OBJECTS": "1", "LC_ALL": "C"}


class GitError(UsageError):
    """Git refused, in its own words."""


def git(folder: Path, *arguments: str, input: bytes = b"", env: Mapping[str, str] = {}) -> bytes:
    """For plumbing only, which runs no program that a repository's config names."""
    if not (program := find_program("git", folder)):
        raise UsageError("this needs git, which is not on PATH")
    inherited = {name: os.environ[name] for name in ("PATH", "HOME", "XDG_CONFIG_HOME") if name in os.environ}
    # In a session of its own, so that Ctrl-C stops Treadle and doesn't look like a failure of git's.
    done = subprocess.run(
        [program, "-C", folder, *arguments],
        input=input,
        capture_output=True,
        env={**inherited, **_OFFLINE, **env},
        start_new_session=True,
    )
    if done.returncode:
        raise GitError(f"git: {done.stderr.decode(errors='replace').strip().partition(chr(10))[0]}")
    return done.stdout


def git_text(folder: Path, *arguments: str) -> str:
    return os.fsdecode(git(folder, *arguments)).removesuffix("\n")


def names_in(output: bytes) -> list[str]:
    """The fields of what git prints with `-z`."""
    return os.fsdecode(output).split("\0")[:-1]
