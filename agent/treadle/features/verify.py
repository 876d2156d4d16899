"""Runs the user's check, so that "done" rests on more than the model's word."""

import re
from collections.abc import Callable, Iterable

from treadle.result import Check
from treadle_tools.context import Context

_TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__|testdata|__snapshots__)/"
    r"|(^|/)(test_[^/]*|conftest\.py|pytest\.ini|tests?\.\w+)$"
    r"|([._-](test|spec)s?|Tests?)\.\w+$"
)


async def run_check(command: str, context: Context, clean: Callable[[str], str], *, read_only: bool) -> Check:
    """It has no time-out of its own: the turn's time budget ends it."""
    if read_only:
        done = await context.shell.run(command, access="read", timeout=10**6)
    else:
        async with context.checkpoints.track():
            done = await context.shell.run(command, timeout=10**6)
    return Check(command, done.exit_code == 0, done.exit_code, clean(done.output))


def changed_tests(command: str, changed: Iterable[str]) -> list[str]:
    """The changed files that look like tests, or that the check itself names."""
    named = {word.removeprefix("./") for word in re.findall(r"[^\s'\";&|()]+", command)}
    return [path for path in changed if _TEST_FILE.search(path) or (path in named and _is_script(path))]


def _is_script(path: str) -> bool:
    return path.endswith((".sh", ".py", ".js", ".mjs", ".ts", ".rb")) or "." not in path.rpartition("/")[2]


def failure_note(check: Check) -> str:
    return (
        f"The check `{check.command}` failed with exit code {check.exit_code}, so the work is not done. "
        f"Fix the cause, not the check.\n\n{check.output}"
    )
