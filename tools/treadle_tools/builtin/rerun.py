"""Asks for what the sandbox denied a command, and says what running it again would do twice."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from treadle_tools.context import Context
from treadle_tools.grants import Denied, Proposal
from treadle_tools.sandbox.denials import Denial
from treadle_tools.sandbox.network.proxy import is_local
from treadle_tools.sandbox.shell import Completed
from treadle_tools.text import first_names
from treadle_tools.workspace import Workspace

_MAX_NAMES = 3


def beyond_undo(workspace: Workspace, done: Completed) -> list[str]:
    """What the command that has just run did, or may have done, where undo doesn't reach."""
    grants, shell, writes = workspace.grants, workspace.shell, done.writes
    # A granted port of this machine is reached without the proxy, and so is a job, so no connection is seen.
    local = [host for host in grants.values("host") if is_local(host.rpartition(":")[0].strip("[]") or host)]
    jobs = [f"job {job.id}" for job in shell.jobs.values() if job.running and job.reachable and job is not done.job]
    written = {*writes.paths} - {*writes.refused}
    folders = [
        granted
        for granted in grants.values("write")
        if not workspace.checkpoints.covers(Path(granted), logged=writes.complete)
        and (not writes.complete or any(path.is_relative_to(granted) for path in written))
    ]
    effects = {
        "started": [f"job {done.job.id}"] if done.job else [],
        "connected to": shell.proxy.reached,
        "may have used": local + jobs,
        "wrote to" if writes.complete else "may have written to": folders,
    }
    return [f"{verb} {first_names(names, _MAX_NAMES)}" for verb, names in effects.items() if names]


def worth_asking(
    context: Context, command: str, found: Sequence[Denial], lasting: Sequence[str] = ()
) -> list[Proposal]:
    """A question for each denial that a person who is there could mend. `lasting` is what would be done twice."""
    workspace = context.workspace
    caution = f"\n# The first run {' and '.join(lasting)}. That stays, and may happen again." if lasting else ""
    proposals = []
    for denial in found:
        if (grant := denial.grant) and grant not in workspace.shell.declined and not workspace.grants.cover(grant):
            title = f"Allow {grant.words}, and run this again"
            detail = f"# {denial.what}\n{command}{caution}"
            proposals.append(Proposal("run_shell", "irreversible", title, grant, detail, "bash"))
    return [proposal for proposal in proposals if not context.would_refuse(proposal)]


async def ask_for(context: Context, proposals: Sequence[Proposal], for_this_call: ExitStack) -> None:
    """Raises Denied at the first no."""
    grants = context.workspace.grants
    for proposal in proposals:
        if grants.cover(grant := proposal.grant):  # by an earlier answer
            continue
        try:
            await context.ask(proposal)
        except Denied:
            context.workspace.shell.declined.add(grant)
            raise
        if not grants.cover(grant):  # a plain yes, not "always"
            grants.add(grant)
            for_this_call.callback(grants.remove, grant)
