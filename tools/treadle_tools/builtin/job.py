"""Waits for a background command, reads from it, or stops it."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Annotated

from pydantic import Field

from treadle_tools.context import Context
from treadle_tools.disk.linear_regex import matcher
from treadle_tools.output import Output, ToolError
from treadle_tools.sandbox import denials
from treadle_tools.sandbox.shell import Job, Shell
from treadle_tools.tool import tool

MAX_SECONDS = 3600
_WAIT_SECONDS = 60
_SERVER_SECONDS = 1  # a server doesn't end, so there is only its latest output to wait for
_POLL_SECONDS = 0.1


@tool(kind="execute")
async def job(
    context: Context,
    id: Annotated[str, Field(coerce_numbers_to_str=True)],
    until: Annotated[str, "Regex to wait for"] = "",
    timeout: Annotated[float | None, "Seconds, default 60"] = None,
    stop: bool = False,
) -> Output:
    """Wait for a job to end, print a match or open a port, and get its new output. Or stop it. You are told when a
    job ends."""
    jobs = context.workspace.shell.jobs
    if not (found := jobs.get(id)):
        known = ", ".join(f"{other.id} ({other.state})" for other in jobs.values())
        raise ToolError(f"There is no job {id}. " + (f"The jobs are: {known}." if known else "None is known."))
    if timeout is not None and not 0 <= timeout <= MAX_SECONDS:
        raise ToolError(f"timeout is in seconds, from 0 to {MAX_SECONDS}.")
    seconds = _WAIT_SECONDS if timeout is None else timeout
    missed = False
    if stop:
        await found.stop()
    elif until:
        missed = not await _wait_for(found, _printing(found, until), seconds)
    elif timeout is not None:
        await found.wait(timeout)
    elif await _wait_for(found, found.ports, seconds):
        await found.wait(_SERVER_SECONDS)
    found.opening = ""
    return await report(found, context.workspace.shell, "Its output has no match." if missed else "")


async def _wait_for(job: Job, condition: Callable[[], Awaitable[object]], seconds: float) -> bool:
    """False if the job ends or the time is up first."""
    deadline = time.monotonic() + seconds
    while True:
        is_last_look = not job.running or time.monotonic() >= deadline
        if (holds := bool(await condition())) or is_last_look:
            return holds
        await job.wait(_POLL_SECONDS)


def _printing(job: Job, pattern: str) -> Callable[[], Awaitable[bool]]:
    try:
        matches = matcher(f"(?m){pattern}")
    except ValueError:  # most likely plain text, such as "ready ("
        matches = matcher(re.escape(pattern))
    return lambda: asyncio.to_thread(matches, job.opening + job.latest_output())


async def report(job: Job, shell: Shell, note: str = "") -> Output:
    ports = ", ".join(map(str, await job.ports()))
    job.end_told = not job.running
    # The time makes each poll of a quiet job differ, so that waiting for it is not taken for a loop.
    state = f"job {job.id}: {job.state}" + (f" for {job.age:.0f} s" if job.running else "")
    state += f", listening on port {ports}" if ports else ""
    printed = job.new_output()
    notes = [note]
    if job.confined:
        notes += denials.notes(shell, job.command, printed, job.writes, failed=bool(job.exit_code))
    if ports and not job.reachable:
        notes.append('With access "read" it has no network, so nothing can reach it. Start it with access "write".')
    return command_output(printed, notes, state, bool(job.exit_code), summary=state)


def command_output(printed: str, notes: Iterable[str], footer: str, failed: bool, *, summary: str) -> Output:
    """What a command printed, followed by Treadle's own words in brackets."""
    lines = [printed.rstrip(), *(f"[{note}]" for note in (*notes, footer) if note)]
    text = "\n".join(filter(None, lines))
    return Output(text, failed, summary=summary, footer=footer and f"[{footer}]", facts={"content": lines[0]})
