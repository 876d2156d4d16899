"""Commands that change how the session runs."""

from typing import Any, get_args

from treadle.config.modes import MODES
from treadle.config.settings import Effort
from treadle.core.gate import GRANTABLE, grant_of
from treadle.errors import UsageError
from treadle.ui.slash.console import Console
from treadle.ui.text.escaping import one_line


async def mode(console: Console, name: str) -> None:
    gate = console.harness.gate
    summaries: dict[str, str] = {mode: rules.summary for mode, rules in MODES.items()}
    gate.mode = await _one_of(console, "mode", name, summaries, gate.mode) or gate.mode
    console.say(f"Mode {console.style.paint(gate.mode, 'bold')}: {summaries[gate.mode]}.")


async def model(console: Console, name: str) -> None:
    model = console.harness.model
    if chosen := name or await _one_of(console, "model", "", model.choices(), model.label):
        await model.switch(chosen)
    console.tell(f"Model {console.style.paint(one_line(model.label), 'bold')}.")


async def effort(console: Console, level: str) -> None:
    if chosen := await _one_of(
        console, "effort", level, dict.fromkeys(get_args(Effort), ""), console.harness.model.effort
    ):
        console.harness.model.effort = chosen
    console.tell(f"Effort {console.style.paint(console.harness.model.effort or 'as the model chooses', 'bold')}.")


async def allow(console: Console, arguments: str) -> None:
    usage = (
        "/allow and then host HOST[:PORT], read PATH, write PATH, secret PATH_OR_NAME, env NAME, publish PORT, "
        "tool NAME or unconfined COMMAND"
    )
    if arguments:
        kind, _, value = arguments.partition(" ")
        if kind not in GRANTABLE or not value.strip():
            raise UsageError(f"Use {usage}.")
        wanted = grant_of(kind, value.strip(), console.harness.settings.cwd)
        if kind == "publish":
            await console.harness.workspace.shell.publish(int(wanted.value))
        console.harness.gate.grants.add(wanted)
    grants = [
        f"  {one_line(grant.words if grant.value in grant.words else f'{grant.words}: {grant.value}')}"
        for grant in console.harness.gate.grants
    ]
    if grants:
        console.tell("Allowed for this session:", *grants)
    else:
        console.say(f"No grants. Add one with {usage}.")


async def _one_of(console: Console, what: str, typed: str, options: dict[str, str], now: str | None) -> Any:
    """The option that was typed, or else picked from the list."""
    if typed and typed not in options:
        raise UsageError(f"The {what} is one of {', '.join(options)}; not {typed}.")
    if typed:
        return typed
    width = max(map(len, options))
    rows = [f"{one_line(name):{width}}  {words}{' (now)' if name == now else ''}" for name, words in options.items()]
    picked = await console.pick(f"Which {what}?", rows)
    return None if picked is None else list(options)[picked]
