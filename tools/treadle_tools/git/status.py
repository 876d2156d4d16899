"""Asks git for a repository's state, before any sandbox is up. Every setting that could run a program is turned off."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE

from treadle_tools.disk.programs import find_program

_MAX_OUTPUT = 8 << 20
_PASSED = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM")
# No index is written, so no hook runs. No transport is allowed, so a partial clone fetches nothing.
_INERT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"}
_STATUS = "status -z --branch --no-renames --ignore-submodules=all --untracked-files=normal --ignored=matching"


@dataclass(frozen=True)
class Status:
    branch: str  # as `git status --short --branch` has it, with the upstream
    changes: list[str]  # a line each, with paths from the repository's top
    commits: list[str]  # the latest few, a line each
    unsaved: list[str]  # the paths that are changed, untracked or ignored


async def status(top: Path, commits: int) -> Status | None:
    """None if git is missing, or won't say."""
    if not (program := find_program("git", top)):
        return None

    async def git(arguments: str, settings: dict[str, str]) -> list[str] | None:
        output = await _output([program, f"--work-tree={top}", *arguments.split()], top, settings)
        return None if output is None else output.split("\0" if " -z" in arguments else "\n")[:-1]

    settings = {"core.fsmonitor": "false"}
    names, latest = await asyncio.gather(
        git("config -z --list --name-only", {}),
        git(f"rev-list --oneline --max-count={commits} HEAD --", settings),
    )
    if names is None:
        return None
    for driver in {name.rpartition(".")[0] for name in names if name.startswith("filter.")}:
        settings |= {f"{driver}.clean": "", f"{driver}.process": "", f"{driver}.required": "false"}
    if not (lines := await git(_STATUS, settings)):
        return None
    branch, *entries = lines
    changes = [entry for entry in entries if not entry.startswith("!!")]
    return Status(branch.removeprefix("## "), changes, latest or [], [entry[3:] for entry in entries])


async def _output(argv: list[str], top: Path, settings: dict[str, str]) -> str | None:
    """None if it fails, or says too much for all of it to be kept."""
    env = {name: os.environ[name] for name in _PASSED if name in os.environ} | _INERT
    env["GIT_CONFIG_COUNT"] = str(len(settings))
    for number, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    # A git that knows no --config-env (before 2.31) would ignore those variables, so this makes it refuse to run.
    argv = [argv[0], "--config-env=treadle.inert=LC_ALL", *argv[1:]]
    try:
        child = await asyncio.create_subprocess_exec(
            *argv, cwd=top, env=env, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL
        )
    except OSError:
        return None
    assert child.stdout
    try:
        await child.stdout.readexactly(_MAX_OUTPUT)
    except asyncio.IncompleteReadError as ended:
        return os.fsdecode(ended.partial) if await child.wait() == 0 else None
    finally:
        if child.returncode is None:
            child.kill()
            await child.communicate()
    return None
