"""Runs a command that writes, such as a build or a test, in a private copy that is then thrown away."""

import asyncio
from pathlib import Path

from treadle_tools.builtin.job import MAX_SECONDS, command_output
from treadle_tools.context import Context
from treadle_tools.copies.private_copy import PrivateCopy
from treadle_tools.grants import Denied, Grants, Proposal
from treadle_tools.output import Output
from treadle_tools.sandbox import denials
from treadle_tools.sandbox.capture import Capture
from treadle_tools.tasks import finish

THROWN_AWAY = "Plan mode: this ran in a throwaway copy with no network, and none of its changes are kept."
_HARMLESS = ("read", "env", "secret")  # the grants by which nothing outside the copy can change


async def trial_run(context: Context, copies: Path, command: str, timeout: float) -> Output:
    real = context.workspace
    capture = Capture(real.scratch / "output", context.show)  # where a long output outlasts the copy
    copy = await PrivateCopy.make(real, copies)
    try:
        workspace = await copy.open(real, grants=Grants(grant for grant in real.grants if grant.kind in _HARMLESS))
        try:
            with workspace.shell.proxy.asking(_refuse):
                done = await workspace.shell.run(
                    command, timeout=min(timeout, MAX_SECONDS), leave=context.leave, capture=capture
                )
            notes = [*denials.refusals(workspace.shell), THROWN_AWAY]
        finally:
            await finish(asyncio.ensure_future(workspace.close()))
    finally:
        await copy.delete()
    state = "timed out" if done.exit_code is None else f"exit {done.exit_code}"
    return command_output(done.output, notes, state, done.exit_code != 0, summary=f"{state}, in a throwaway copy")


async def _refuse(proposal: Proposal) -> None:
    raise Denied(f"Not done ({proposal.title}): no command has a network until a plan is accepted.")
