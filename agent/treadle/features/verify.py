"""Runs the user's check, so that "done" rests on more than the model's word."""

import asyncio
import re
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace

from treadle.core.hooks import AgentState, Continue, Ending, Hook, TurnState
from treadle.errors import UsageError
from treadle.events import Checked
from treadle.result import Check, Result

MAX_CHECKS = 4  # the first, and three more after handing a failure back
_TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__|testdata|__snapshots__)/"
    r"|(^|/)(test_[^/]*|conftest\.py|pytest\.ini|tests?\.\w+)$"
    r"|([._-](test|spec)s?|Tests?)\.\w+$"
)


class Verify(Hook):
    """Accepts an answer only once the user's check passes. With no command, it does nothing."""

    def __init__(self, command: str | None) -> None:
        self._command = command
        self._last: Check | None = None
        self._failures = 0

    async def start(self, agent: AgentState) -> None:
        if self._command:
            await agent.workspace.shell.start()  # so that it fails before anything is spent
            if agent.workspace.shell.name == "unavailable":
                raise UsageError("--verify needs a sandbox, and none works here. See `treadle doctor`")

    async def before_stop(self, turn: TurnState, ending: Ending) -> Continue | Ending | None:
        if not self._command or ending.status != "done":
            return None
        try:
            check = self._last = await _run_check(self._command, turn.agent)
        except asyncio.CancelledError:
            self._last = Check(self._command, False, None, "")
            turn.agent.inbox.note("The check was stopped before it had finished, so your answer is not yet accepted.")
            raise
        turn.agent.emit(Checked(check))
        turn.verified = check.passed
        if check.passed:
            return None
        self._failures += 1
        if self._failures >= MAX_CHECKS:
            return Ending("unverified", "the check still fails", ending.answer)
        return Continue(_failure_note(check))

    async def after_turn(self, turn: TurnState, result: Result) -> Result:
        check, self._last = self._last, None
        self._failures = 0
        if not check:
            return result
        return replace(result, verify=replace(check, changed_tests=changed_tests(check.command, result.changed)))


async def _run_check(command: str, agent: AgentState) -> Check:
    """It has no time-out of its own: the turn's time budget ends it."""
    workspace = agent.workspace
    read_only = agent.gate.read_only
    async with nullcontext() if read_only else workspace.checkpoints.track():
        done = await workspace.shell.run(command, access="read" if read_only else "write", timeout=10**6)
    return Check(command, done.exit_code == 0, done.exit_code, workspace.secrets.redact(done.output))


def changed_tests(command: str, changed: Iterable[str]) -> list[str]:
    """The changed files that look like tests, or that the check itself names."""
    named = {word.removeprefix("./") for word in re.findall(r"[^\s'\";&|()]+", command)}
    return [path for path in changed if _TEST_FILE.search(path) or (path in named and _is_script(path))]


def _is_script(path: str) -> bool:
    return path.endswith((".sh", ".py", ".js", ".mjs", ".ts", ".rb")) or "." not in path.rpartition("/")[2]


def _failure_note(check: Check) -> str:
    return (
        f"The check `{check.command}` failed with exit code {check.exit_code}, so the work is not done. "
        f"Fix the cause, not the check.\n\n{check.output}"
    )
