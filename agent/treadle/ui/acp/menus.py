"""The mode, the model and the effort, as the menus that an editor shows beside its input."""

from acp import schema

from treadle.config.modes import MODES
from treadle.core.harness import Harness
from treadle.ui.slash import options


def menus(harness: Harness) -> list[schema.SessionConfigOptionSelect | schema.SessionConfigOptionBoolean]:
    return [
        schema.SessionConfigOptionSelect(
            id=id,
            name=id.capitalize(),
            category="thought_level" if id == "effort" else id,
            current_value=now,
            options=[
                schema.SessionConfigSelectOption(value=value, name=value, description=about or None)
                for value, about in options.choices(harness, id).items()
            ],
        )
        for id, now in options.current(harness).items()
    ]


def modes(harness: Harness) -> schema.SessionModeState:
    """The mode's menu again, for editors that know only this older form."""
    known = [schema.SessionMode(id=mode, name=mode, description=rules.summary) for mode, rules in MODES.items()]
    return schema.SessionModeState(current_mode_id=harness.gate.mode, available_modes=known)
