"""Runs the user's check, so that "done" rests on more than the model's word."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING

from treadle.core.frontend import YES_OR_NO, Question
from treadle.core.hooks import AgentState, Continue, Ending, Hook, TurnState
from treadle.errors import UsageError
from treadle.events import Checked, Progress
from treadle.result import Check, Result

if TYPE_CHECKING:  # slow to import, and most runs have no check
    from treadle.features.verify.check import CheckChanges

MAX_CHECKS = 4  # the first, and three more after handing a failure back


class Verify(Hook):
    """Accepts an answer only once the user's check passes, as the user had it. With no command, it does nothing."""

    def __init__(self, command: str | None, *, allow_test_changes: bool = False) -> None:
        self.command = command
        self.allow_test_changes = allow_test_changes
        self._failures = 0

    async def start(self, agent: AgentState) -> None:
        if self.command:
            await agent.workspace.shell.start()  # so that it fails before anything is spent
            if agent.workspace.shell.name == "unavailable":
                raise UsageError("--verify needs a sandbox, and none works here. See `treadle doctor`")

    async def before_turn(self, turn: TurnState) -> None:
        self._failures = 0

    async def before_stop(self, turn: TurnState, ending: Ending) -> Continue | Ending | None:
        if not self.command or ending.status != "done":
            return None
        from treadle.features.verify.check import CheckChanges, run_check

        agent = turn.agent
        turn.check = Check(self.command, False, None, "")
        try:
            agent.emit(Progress("Running the check"))
            changes = await CheckChanges.find(self.command, agent.workspace, agent.session, turn.unsettled_since)
            check = await run_check(self.command, agent.workspace, read_only=agent.gate.read_only)
            objection = await self._objection(turn, changes) if check.passed else None
        except asyncio.CancelledError:
            agent.inbox.note("The check was stopped before it had finished, so your answer is not yet accepted.")
            raise
        finally:
            agent.emit(Progress(""))
        turn.check = replace(objection or check, changed_tests=changes.paths)
        agent.emit(Checked(turn.check))
        if objection:
            why = f"the check passes only with the changes to {changes.blamed}"
            agent.inbox.note(f"Your answer was not accepted: {why}.")
            return Ending("unverified", f"{why}. --allow-test-changes accepts that", ending.answer)
        if check.passed:
            return None
        self._failures += 1
        if self._failures >= MAX_CHECKS:
            return Ending("unverified", "the check still fails", ending.answer)
        return Continue(_failure_note(check))

    async def after_turn(self, turn: TurnState, result: Result) -> Result:
        return replace(result, verify=turn.check)

    async def _objection(self, turn: TurnState, changes: CheckChanges) -> Check | None:
        """The failure of the check as the user had it, unless they accept the changes."""
        if self.allow_test_changes:
            return None
        if turn.agent.gate.read_only:  # an earlier turn's changes, which can't be put back for a second run
            failure = Check(changes.command, False, 0, "") if changes.altered else None
        else:
            failure = await changes.failure_without_them()
        if failure and not turn.agent.call_id:
            question = Question(f"The check passes only with the changes to {changes.blamed}. Accept them?", YES_OR_NO)
            return None if await turn.agent.gate.question(question) == "y" else failure
        return failure


def _failure_note(check: Check) -> str:
    return (
        f"The check `{check.command}` failed with exit code {check.exit_code}, so the work is not done. "
        "Fix the cause, not the check. It runs in a fresh sandbox, without your jobs, your /tmp or your home folder."
        f"\n\n{check.output}"
    )
