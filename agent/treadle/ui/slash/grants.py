"""`/allow` adds a grant, and `/grants` keeps one for the project or takes it back."""

from treadle.config import kept_grants
from treadle.core.frontend import Option, Question
from treadle.core.gate import GRANTABLE, grant_of
from treadle.errors import UsageError
from treadle.ui.slash.console import Console
from treadle.ui.text.escaping import one_line
from treadle_tools.grants import Grant

_USAGE = (
    "/allow and then host HOST[:PORT], read PATH, write PATH, secret PATH_OR_NAME, env NAME, publish PORT, "
    "tool NAME or unconfined COMMAND"
)
_KEEP = Option("k", "Keep it for this project")
_TAKE_BACK = Option("t", "Take it back")
_LEAVE = Option("n", "Leave it as it is")


async def allow(console: Console, arguments: str) -> None:
    harness = console.harness
    if arguments:
        kind, _, value = arguments.partition(" ")
        if kind not in GRANTABLE or not value.strip():
            raise UsageError(f"Use {_USAGE}.")
        wanted = grant_of(kind, value.strip(), harness.settings.cwd)
        if kind == "publish":
            await harness.workspace.shell.publish(int(wanted.value))
        harness.gate.grants.add(wanted)
    if rows := [f"  {_words(grant)}" for grant in harness.gate.grants]:
        console.tell("Allowed for this session:", *rows)
    else:
        console.say(f"No grants. Add one with {_USAGE}.")


async def manage(console: Console, _: str) -> None:
    dirs = console.harness.dirs
    held = console.harness.gate.grants
    kept = kept_grants.kept(dirs)
    if not (grants := list(dict.fromkeys([*held, *kept]))):
        console.say('No grants. Answer an approval with "always", or use /allow.')
        return
    rows = [f"{'project' if grant in kept else 'session'}  {_words(grant)}" for grant in grants]
    if (picked := await console.pick("Which grant?", rows)) is None:
        return
    grant = grants[picked]
    choices = (_TAKE_BACK, _LEAVE) if grant in kept else (_KEEP, _TAKE_BACK, _LEAVE)
    answer = await console.ask(Question(f"Allowed: {_words(grant)}.", choices))
    if answer == _KEEP.key:
        kept_grants.keep(dirs, grant)
        console.say(f"Allowed for this project: {_words(grant)}")
    elif answer == _TAKE_BACK.key:
        held.remove(grant)
        kept_grants.forget(dirs, grant)
        console.say(f"Taken back: {_words(grant)}. Running jobs and open ports keep it until the session ends.")


def _words(grant: Grant) -> str:
    return one_line(grant.words if grant.value in grant.words else f"{grant.words}: {grant.value}")
