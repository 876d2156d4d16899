"""The mode, the model and the effort, as the menus that an editor shows beside its input."""

from typing import Any, get_args

from acp import schema

from treadle.config.modes import MODES
from treadle.config.settings import Effort
from treadle.core.harness import Harness
from treadle.errors import UsageError

_ANY_EFFORT = "default"


def current(harness: Harness) -> dict[str, str]:
    return {"mode": harness.gate.mode, "model": harness.model.label, "effort": harness.model.effort or _ANY_EFFORT}


def menus(harness: Harness) -> list[schema.SessionConfigOptionSelect | schema.SessionConfigOptionBoolean]:
    now = current(harness)
    return [
        schema.SessionConfigOptionSelect(
            id=id,
            name=id.capitalize(),
            category="thought_level" if id == "effort" else id,
            current_value=now[id],
            options=[
                schema.SessionConfigSelectOption(value=value, name=value, description=about)
                for value, about in choices.items()
            ],
        )
        for id, choices in _choices(harness).items()
    ]


def modes(harness: Harness) -> schema.SessionModeState:
    """The first of the menus again, for editors that know only this older form."""
    known = [schema.SessionMode(id=mode, name=mode, description=rules.summary) for mode, rules in MODES.items()]
    return schema.SessionModeState(current_mode_id=harness.gate.mode, available_modes=known)


async def choose(harness: Harness, id: str, value: Any) -> None:
    choices = _choices(harness)
    if id not in choices:
        raise UsageError(f"the options are {', '.join(choices)}; not {id}")
    if value not in choices[id]:
        raise UsageError(f"the {id} is one of {', '.join(choices[id])}; not {value}")
    if id == "mode":
        harness.gate.mode = value
    elif id == "model":
        await harness.model.switch(value)
    else:
        harness.model.effort = None if value == _ANY_EFFORT else value


def _choices(harness: Harness) -> dict[str, dict[str, str | None]]:
    """Each menu's values, with a word on those that need one."""
    return {
        "mode": {mode: rules.summary for mode, rules in MODES.items()},
        "model": {name: price or None for name, price in harness.model.choices().items()},
        "effort": {_ANY_EFFORT: "as the model chooses", **dict.fromkeys(get_args(Effort))},
    }
