"""Shows an undo or a redo, asks, and carries it out."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from treadle.ui.text.escaping import escape_controls

if TYPE_CHECKING:  # slow to import, and the prompt comes up first
    from treadle_tools.checkpoints.checkpoints import Checkpoints
    from treadle_tools.checkpoints.plan import UndoPlan


async def confirm_and_apply(
    checkpoints: Checkpoints,
    plan: UndoPlan,
    show: Callable[[list[str]], None],
    confirm: Callable[[UndoPlan], Awaitable[bool]] | None,
) -> UndoPlan | None:
    """What was really done, or None if the answer was no. With no `confirm`, the paths are listed afterwards."""
    if confirm:
        show([escape_controls(line) for line in plan.lines()])
        if not await confirm(plan):
            show(["Nothing was changed."])
            return None
    done = await checkpoints.apply(plan)
    if done.left or not confirm:
        show([escape_controls(line) for line in done.lines()])
    return done
