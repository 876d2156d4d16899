"""Commands that change how the session runs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, get_args

from treadle.config.settings import Effort
from treadle.core.gate import GRANTABLE
from treadle.errors import UsageError
from treadle.ui.text.escaping import one_line

if TYPE_CHECKING:
    from treadle.ui.terminal.repl import Repl

_MODES = {
    "read-only": "nothing is changed",
    "ask": "edits and commands that write ask first",
    "auto": "only what can't be undone asks first",
}


async def mode(repl: Repl, name: str) -> None:
    if chosen := await _one_of(repl, "mode", name, _MODES, repl.harness.gate.mode):
        repl.harness.set_mode(chosen)
    now = repl.harness.gate.mode
    repl.say(f"Mode {repl.style.paint(now, 'bold')}: {_MODES[now]}.")


async def model(repl: Repl, name: str) -> None:
    from treadle.model.catalog import MODELS

    prices = {
        known: f"${facts.price.input:.2f} in, ${facts.price.output:.2f} out, a million tokens" if facts.price else ""
        for known, facts in MODELS.items()
    }
    now = repl.harness.model.name
    if chosen := name or await _one_of(repl, "model", "", {now: ""} | prices, now):
        repl.harness.set_model(chosen)
    repl.tell(f"Model {repl.style.paint(one_line(repl.harness.model.name), 'bold')}.")


async def effort(repl: Repl, level: str) -> None:
    if chosen := await _one_of(repl, "effort", level, dict.fromkeys(get_args(Effort), ""), repl.harness.model.effort):
        repl.harness.set_effort(chosen)
    repl.tell(f"Effort {repl.style.paint(repl.harness.model.effort or 'as the model chooses', 'bold')}.")


async def allow(repl: Repl, arguments: str) -> None:
    usage = "/allow and then host HOST[:PORT], read PATH, write PATH, tool NAME or unconfined COMMAND"
    if arguments:
        kind, _, value = arguments.partition(" ")
        if kind not in GRANTABLE or not value.strip():
            raise UsageError(f"Use {usage}.")
        repl.harness.allow(kind, value.strip())
    grants = [
        f"  {one_line(grant.words if grant.value in grant.words else f'{grant.words}: {grant.value}')}"
        for grant in repl.harness.gate.grants
    ]
    if grants:
        repl.tell("Allowed for this session:", *grants)
    else:
        repl.say(f"No grants. Add one with {usage}.")


async def _one_of(repl: Repl, what: str, typed: str, options: dict[str, str], now: str | None) -> Any:
    """The option that was typed, or else picked from the list."""
    if typed and typed not in options:
        raise UsageError(f"The {what} is one of {', '.join(options)}; not {typed}.")
    if typed:
        return typed
    width = max(map(len, options))
    rows = [f"{one_line(name):{width}}  {words}{' (now)' * (name == now)}" for name, words in options.items()]
    picked = await repl.screen.pick(f"Which {what}?", rows)
    return None if picked is None else list(options)[picked]
