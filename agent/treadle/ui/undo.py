"""Shows an undo or a redo, asks, and carries it out, for the shell's commands and the REPL's alike."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from treadle.ui.dialog import Dialog
from treadle.ui.text.escaping import escape_controls, one_line

if TYPE_CHECKING:  # slow to import, and the prompt comes up first
    from treadle_tools.checkpoints.checkpoints import Checkpoints
    from treadle_tools.checkpoints.plan import UndoPlan


@dataclass
class Undoing:
    """Carries out plans, with a person's say."""

    checkpoints: Checkpoints
    dialog: Dialog

    async def whole(self, plan: UndoPlan, question: str | None) -> UndoPlan | None:
        """What was really done, or None if the answer was no. With no `question`, the paths are listed afterwards."""
        if question:
            self._show([*plan.lines(), *plan.remarks()])
            if not await self.dialog.confirm(question):
                self._show(["Nothing was changed."])
                return None
        done = await self.checkpoints.apply(plan)
        told = plan.remarks() if question else []
        lines = done.lines() if done.left or not question else []
        self._show([*lines, *(remark for remark in done.remarks() if remark not in told)])
        return done

    async def by_hunk(self, plan: UndoPlan) -> UndoPlan | None:
        """The same, for the hunks that the user picks."""
        self._show([plan.title(), *plan.left_lines(), *plan.remarks()])
        pieces = await self.checkpoints.pieces(plan)
        offers = ((piece, piece.text, f"Undo this in {one_line(plan.name(piece.path))}?") for piece in pieces)
        if not (chosen := await self.dialog.pick_hunks(offers)):
            self._show(["Nothing was changed."])
            return None
        done = await self.checkpoints.apply(plan, None if chosen == pieces else chosen)
        self._show(done.lines())
        return done

    def _show(self, lines: list[str]) -> None:
        self.dialog.tell(*map(escape_controls, lines))
