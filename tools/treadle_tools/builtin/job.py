"""Reads from a background command, or stops it."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from treadle_tools.context import Context
from treadle_tools.output import Output, ToolError
from treadle_tools.sandbox import denials
from treadle_tools.sandbox.shell import Job, Shell
from treadle_tools.tool import tool

_PATIENCE_SECONDS = 10


@tool(kind="execute")
async def job(context: Context, id: Annotated[str, Field(coerce_numbers_to_str=True)], stop: bool = False) -> Output:
    """Get the new output and state of a background command, waiting up to 10 s for news, or stop it."""
    jobs = context.workspace.shell.jobs
    if id not in jobs:
        known = ", ".join(f"{other.id} ({other.state})" for other in jobs.values())
        raise ToolError(f"There is no job {id}. " + (f"The jobs are: {known}." if known else "None is known."))
    if stop:
        await jobs[id].stop()
    else:
        await jobs[id].wait_for_news(_PATIENCE_SECONDS)
    return report(jobs[id], context.workspace.shell)


def report(job: Job, shell: Shell) -> Output:
    # The time makes each poll of a quiet job differ, so that waiting for it is not taken for a loop.
    state = f"job {job.id}: {job.state}" + (f" for {job.age:.0f} s" if job.running else "")
    return command_output(job.new_output(), denials.refusals(shell), state, bool(job.exit_code), summary=state)


def command_output(printed: str, notes: Iterable[str], footer: str, failed: bool, *, summary: str) -> Output:
    """What a command printed, followed by Treadle's own words in brackets."""
    lines = [printed.rstrip(), *(f"[{note}]" for note in (*notes, footer) if note)]
    return Output("\n".join(filter(None, lines)), failed, summary=summary, footer=footer and f"[{footer}]")
