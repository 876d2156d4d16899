"""Runs a shell command with the access that the model declares, and that the sandbox then holds it to."""

import os
from contextlib import AsyncExitStack
from typing import Annotated

from treadle_tools.builtin.job import report
from treadle_tools.context import Context
from treadle_tools.grants import Grant, Proposal, Risk
from treadle_tools.output import Output, ToolError
from treadle_tools.sandbox import denials
from treadle_tools.sandbox.shell import KILLED, ShellAccess
from treadle_tools.tool import tool

MAX_SECONDS = 3600
_FIRST_WORDS_SECONDS = 0.3  # long enough to see a job fail at once


@tool(overlaps=lambda arguments: arguments.get("access") == "read" and not arguments.get("background"))
async def run_shell(
    context: Context,
    command: str,
    access: Annotated[
        ShellAccess,
        "read: no writes or network, needs no approval. write (default): workspace and HTTP(S) proxy. "
        "unconfined: no sandbox, asks the user",
    ] = "write",
    timeout: Annotated[float, "Seconds, default 120"] = 120,
    background: Annotated[bool, "Keep it running as a job, e.g. a server"] = False,
) -> Output:
    """Run a bash command in a sandbox: a fresh shell in the workspace root, with no stdin. ~ and $TMPDIR are private
    to the session. Its processes end with it."""
    if not command.strip():
        raise ToolError("The command is empty.")
    if not 0 < timeout <= MAX_SECONDS:
        raise ToolError(f"timeout is in seconds, above 0 and up to {MAX_SECONDS}. For longer work, use background.")
    shell = context.shell
    await shell.start()
    # Leaving the sandbox, which a person always approves, is how git's config or a hook gets changed.
    trusted = access == "unconfined" and shell.name != "none"
    if not shell.confined:
        access = "write" if shell.name == "none" else "unconfined"
    notes = []
    if access != "read" and (edited := await context.ask(_proposal(command, access, shell.name))) is not None:
        command = edited
        notes.append(f"The user changed the command. What ran: {command}")
    if access == "write" and shell.confined and not shell.protects:
        await _ask_about_unsaved(context, command)

    async with AsyncExitStack() as stack:
        effect = None
        if access != "read":
            effect = await stack.enter_async_context(context.checkpoints.track(trusted=trusted))
        if background:
            job = await shell.start_job(command, access=access, writing=context.checkpoints.jobs_running)
            await job.wait(_FIRST_WORDS_SECONDS)
            output = report(job, shell)
        else:
            output = await _run(context, command, access, timeout)
    notes.append(effect.note() if effect else "")
    text = "\n".join([output.text, *(f"[{note}]" for note in notes if note)])
    summary = ", ".join(filter(None, [output.summary, effect.summary() if effect else ""]))
    return Output(text, output.is_error, summary=summary)


async def _run(context: Context, command: str, access: ShellAccess, timeout: float) -> Output:
    shell = context.shell
    done = await shell.run(command, access=access, timeout=timeout, show=context.show)
    notes = denials.refusals(shell) if access == "write" else []
    if done.exit_code is None:
        summary = "timed out"
        notes.append(f"Timed out after {timeout:g} s, and was stopped. Raise timeout, or use background.")
    elif done.exit_code:
        summary = f"exit {done.exit_code}"
        if not notes:
            notes.append(denials.explain(done.output, access, shell))
        notes.append(f"{summary}: killed, perhaps for want of memory" if done.exit_code == KILLED else summary)
    else:
        summary = ""
    lines = [done.output.rstrip(), *(f"[{note}]" for note in notes if note)]
    return Output("\n".join(filter(None, lines)) or "[no output]", done.exit_code != 0, summary=summary)


def _proposal(command: str, access: ShellAccess, sandbox: str) -> Proposal:
    if sandbox == "unavailable":
        title, grant = "Run with no sandbox", Grant("no-sandbox", command)
    elif access == "unconfined":
        title, grant = "Run outside the sandbox", Grant("unconfined", command)
    else:
        title, grant = "Run", Grant("command", command)
    risk: Risk = "irreversible" if access == "unconfined" else "write"
    return Proposal("run_shell", risk, title, grant, command, "bash", editable=command)


async def _ask_about_unsaved(context: Context, command: str) -> None:
    for path in await context.checkpoints.unsaved():
        title = (
            f"Run, though undo can't save {os.path.relpath(path, context.shell.root)} and the sandbox can't guard it"
        )
        await context.ask(Proposal("run_shell", "irreversible", title, Grant("write", str(path)), command, "bash"))
