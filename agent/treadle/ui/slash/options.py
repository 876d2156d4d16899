"""The mode, the model and the effort: what `/mode`, `/model`, `/effort` and an editor's menus change."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, get_args

from treadle.config.modes import MODES
from treadle.config.settings import Effort
from treadle.errors import UsageError
from treadle.ui.slash.console import Console
from treadle.ui.text.escaping import one_line
from treadle.ui.text.style import cells, pad

if TYPE_CHECKING:
    from treadle.core.harness import Harness

EFFORTS = {"default": "as the model chooses", **dict.fromkeys(get_args(Effort), "")}


def current(harness: Harness) -> dict[str, str]:
    return {"mode": harness.gate.mode, "model": harness.model.label, "effort": harness.model.effort or "default"}


def choices(harness: Harness, option: str) -> dict[str, str]:
    """An option's values, each with a description that may be empty."""
    match option:
        case "mode":
            return {mode: rules.summary for mode, rules in MODES.items()}
        case "model":
            return harness.model.choices()
        case "effort":
            return EFFORTS
    raise UsageError(f"The options are {', '.join(current(harness))}; not {option}.")


async def choose(harness: Harness, option: str, value: Any) -> None:
    if option == "model" and isinstance(value, str):  # the list holds only the usual ones
        await harness.model.switch(value)
    elif value not in (known := choices(harness, option)):
        raise UsageError(f"The {option} is one of {', '.join(known)}; not {value}.")
    elif option == "mode":
        harness.gate.mode = value
    else:
        harness.model.effort = None if value == "default" else value


async def change(option: str, console: Console, typed: str) -> None:
    """Set the option to what was typed, or else to what is picked from its list."""
    harness = console.harness
    known = choices(harness, option)
    if value := typed or await _pick(console, option, known):
        await choose(harness, option, value)
    now = current(harness)[option]
    about = f": {known[now]}" if known.get(now) else ""
    console.say(f"{option.capitalize()} {console.style.paint(one_line(now), 'bold')}{about}.")


async def _pick(console: Console, option: str, known: dict[str, str]) -> str | None:
    now = current(console.harness)[option]
    width = max(map(cells, known))
    rows = [f"{pad(one_line(name), width)}  {about}{' (now)' if name == now else ''}" for name, about in known.items()]
    picked = await console.pick(f"Which {option}?", rows)
    return None if picked is None else list(known)[picked]


mode = partial(change, "mode")
model = partial(change, "model")
effort = partial(change, "effort")
