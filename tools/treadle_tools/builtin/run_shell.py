"""Runs a shell command with the access that the model declares, and that the sandbox then holds it to."""

from contextlib import ExitStack, nullcontext
from dataclasses import replace
from typing import Annotated

from treadle_tools.builtin import rerun
from treadle_tools.builtin.job import MAX_SECONDS, command_output, report
from treadle_tools.context import Context
from treadle_tools.frozen import frozen
from treadle_tools.grants import Denied, Grant, Proposal, Risk
from treadle_tools.output import Output, ToolError
from treadle_tools.sandbox import denials
from treadle_tools.sandbox.denials import Denial
from treadle_tools.sandbox.shell import KILLED, Completed, Shell, ShellAccess
from treadle_tools.tool import tool

_MAX_RERUNS = 3  # one grant may only bring the next denial to light
_FIRST_WORDS_SECONDS = 0.3  # long enough to see a job fail at once
_RAN_TWICE = "This ran again once the user allowed what it needed. An earlier run {}. That stays."
_NOT_RUN_AGAIN = (
    "The user allowed what this needed, but its changes could not all be taken back, so it didn't run again."
)


@frozen
class _Attempt:
    """One run of a command."""

    output: Output
    denials: list[Denial]  # those that may have made it fail
    changed: bool
    lasting: list[str]  # what it did where undo doesn't reach


@tool(
    kind="execute", reads_only=lambda arguments: arguments.get("access") == "read" and not arguments.get("background")
)
async def run_shell(
    context: Context,
    command: str,
    access: Annotated[
        ShellAccess | None,
        "read: no writes or network (not even localhost), needs no approval. "
        "write (default): workspace and HTTP(S) proxy. unconfined: no sandbox, asks the user",
    ] = None,
    timeout: Annotated[float, "Seconds, default 120"] = 120,
    background: Annotated[bool, "Run it as a job, e.g. a server"] = False,
) -> Output:
    """Run a bash command in a sandbox: a fresh shell in the starting folder, with no stdin. ~ and $TMPDIR are private
    to the session. What it leaves running becomes a job."""
    if not command.strip():
        raise ToolError("The command is empty.")
    if not 0 < timeout <= MAX_SECONDS:
        raise ToolError(f"timeout is in seconds, above 0 and up to {MAX_SECONDS}. For longer work, use background.")
    context.workspace.secrets.share(command)
    shell = context.workspace.shell
    await shell.start()
    if access is None:
        access = "write"
        if shell.confined and not background and context.would_refuse(wanted := _proposal(command, access, shell.name)):
            return await _try_reading(context, wanted, timeout)
    # Leaving the sandbox, which a person always approves, is how git's config or a hook gets changed.
    trusted = access == "unconfined" and shell.name != "none"
    if not shell.confined:
        access = "write" if shell.name == "none" else "unconfined"
    edited = None if access == "read" else await context.ask(_proposal(command, access, shell.name))
    command = command if edited is None else edited

    output = await _until_allowed(context, command, access, timeout, background=background, trusted=trusted)
    if trusted:
        shell.look_again()
    if edited is None:
        return output
    text = f"{output.text}\n[The user changed the command. What ran: {command}]"
    return replace(output, text=text, ran_with={"command": command})


async def _until_allowed(
    context: Context, command: str, access: ShellAccess, timeout: float, *, background: bool, trusted: bool
) -> Output:
    """Run a command, and again each time that a person allows what the sandbox denied it."""
    checkpoints = context.workspace.checkpoints
    repeated: dict[str, None] = {}
    with ExitStack() as for_this_call:
        for reruns_left in range(_MAX_RERUNS, -1, -1):
            attempt = await _attempt(context, command, access, timeout, background=background, trusted=trusted)
            output = (
                _with_note(attempt.output, _RAN_TWICE.format(" and ".join(repeated))) if repeated else attempt.output
            )
            if not (reruns_left and rerun.worth_asking(context, command, attempt.denials)):
                break
            # The first run is taken back, or `git switch -c x && git push` would fail and `>>` would append twice.
            revert = attempt.changed and await checkpoints.take_back_step(dry_run=True)
            lasting = attempt.lasting + ["changed files"] * (attempt.changed and not revert)
            try:
                await rerun.ask_for(
                    context, rerun.worth_asking(context, command, attempt.denials, lasting), for_this_call
                )
            except Denied as refusal:
                return _with_note(output, str(refusal))
            if revert and not await checkpoints.take_back_step():
                return _with_note(output, _NOT_RUN_AGAIN)
            repeated |= dict.fromkeys(lasting)
    return output


async def _attempt(
    context: Context, command: str, access: ShellAccess, timeout: float, *, background: bool, trusted: bool
) -> _Attempt:
    workspace = context.workspace
    shell = workspace.shell
    found: list[Denial] = []
    lasting: list[str] = []
    async with nullcontext() if access == "read" else workspace.checkpoints.track(trusted=trusted) as effect:
        if background:
            job = await shell.start_job(command, access=access, writing=workspace.checkpoints.jobs_running)
            await job.wait(_FIRST_WORDS_SECONDS)
            job.opening = job.latest_output()
            output = replace(await report(job, shell), facts={"content": "", "job": job.id})
        else:
            output, found, done = await _run(context, command, access, timeout)
            lasting = rerun.beyond_undo(workspace, done) if found and access != "read" else []
    if effect and access == "write" and shell.confined and (note := await workspace.review(effect)):
        output = _with_note(output, note)
    summary = ", ".join(filter(None, [output.summary, effect.summary() if effect else ""]))
    return _Attempt(replace(output, summary=summary), found, bool(effect and effect.paths), lasting)


def _with_note(output: Output, note: str) -> Output:
    lines = [output.text.removesuffix(output.footer).rstrip(), f"[{note}]", output.footer]
    return replace(output, text="\n".join(filter(None, lines)))


async def _try_reading(context: Context, wanted: Proposal, timeout: float) -> Output:
    """Run a command that declared no access, and can't be given any. One that turns out to need more is denied."""
    output, found, _ = await _run(context, wanted.detail, "read", timeout)
    if denials.NEEDS_WRITE in found:
        try:
            await context.ask(wanted)
        except Denied as denial:
            raise Denied(f"{output.text}\n{denial}") from None
    return output


async def _run(
    context: Context, command: str, access: ShellAccess, timeout: float
) -> tuple[Output, list[Denial], Completed]:
    shell = context.workspace.shell
    with shell.proxy.asking(context.ask) if access == "write" else nullcontext():
        done = await shell.run(
            command,
            access=access,
            timeout=timeout,
            show=context.show,
            leave=context.leave,
            writing=context.workspace.checkpoints.jobs_running,
        )
    context.files.seen.note_output(command, done.output)
    notes = denials.refusals(shell) if access == "write" else []
    notes += await _about_jobs(command, access, done, shell)
    failed = done.exit_code != 0
    confined = shell.confined and access != "unconfined"
    found = denials.find(shell, command, done.output, done.writes, failed=failed) if confined else []
    notes += [denial.note for denial in found if not (notes and denial.is_guess)]
    to_blame = found if found and (failed or denials.complains(done.output)) else []
    return _output(done, notes, timeout), to_blame, done


def _output(done: Completed, notes: list[str], timeout: float) -> Output:
    if done.exit_code == 0:
        footer = "" if notes or done.output.strip() else "no output"
        return command_output(done.output, notes, footer, False, summary="")
    if done.exit_code is None:
        notes.append(f"Timed out after {timeout:g} s, and was stopped. Raise timeout, or use background.")
        return command_output(done.output, notes, "", True, summary="timed out")
    summary = f"exit {done.exit_code}"
    if done.exit_code == KILLED:
        notes.append(f"{summary}: killed, perhaps for want of memory")
    output = command_output(done.output, notes, "" if done.exit_code == KILLED else summary, True, summary=summary)
    return replace(output, exit_code=done.exit_code)


async def _about_jobs(command: str, access: ShellAccess, done: Completed, shell: Shell) -> list[str]:
    """Notes on the job that a command has left, or that it seems to have tried to reach."""
    notes = []
    if done.job:
        done.job.opening = done.output
        notes.append(f"What it left running is now job {done.job.id}.")
    for job in list(shell.jobs.values()) if access == "read" else ():
        if any(str(port) in command for port in await job.ports()):
            notes.append(f'Access "read" has no network, not even to job {job.id}. Use access "write" to reach it.')
    return notes


def _proposal(command: str, access: ShellAccess, sandbox: str) -> Proposal:
    if sandbox == "unavailable":
        title = "Run with no sandbox"
        grant = Grant("no-sandbox", command)
    elif access == "unconfined":
        title = "Run outside the sandbox"
        grant = Grant("unconfined", command)
    else:
        title = "Run"
        grant = Grant("command", command)
    risk: Risk = "irreversible" if access == "unconfined" else "write"
    wider = Grant("commands") if risk == "write" and sandbox != "none" else None
    return Proposal("run_shell", risk, title, grant, command, "bash", editable=command, wider=wider)
