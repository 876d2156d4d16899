"""The model and the effort that a skill or a named agent asks for."""

from pathlib import Path
from typing import cast, get_args

from treadle.config.settings import Effort
from treadle.core.hooks import AgentState
from treadle.errors import UsageError
from treadle.events import Notice
from treadle.model.client import Model


async def chosen_model(agent: AgentState, name: str, effort: str, source: Path) -> Model:
    """One that can't be had costs a notice, and the session's own does the work."""
    own = agent.model
    level = cast(Effort, effort) if effort in get_args(Effort) else None
    try:
        model = own.derive(None if name in ("", "inherit") else name, level)
        if model.label.removesuffix(model.name) != own.label.removesuffix(own.name):
            raise UsageError("a file can't send the work to another provider")
        await model.open()
    except UsageError as error:
        agent.emit(Notice(f"{source} asks for the model {name}, but {own.name} does the work: {error}"))
        return own.derive(None, level)
    return model
