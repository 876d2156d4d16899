"""Shows an undo or a redo, asks, and carries it out, for the shell's commands and the REPL's alike."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from treadle.core.frontend import HUNK_OPTIONS, Question
from treadle.ui.text.escaping import escape_controls, one_line

if TYPE_CHECKING:  # slow to import, and the prompt comes up first
    from treadle_tools.checkpoints.checkpoints import Checkpoints
    from treadle_tools.checkpoints.hunks import Piece
    from treadle_tools.checkpoints.plan import UndoPlan


@dataclass
class Undoing:
    """Carries out plans. `tell` shows plain lines, and `show_diff` a diff."""

    checkpoints: Checkpoints
    tell: Callable[[Sequence[str]], None]
    show_diff: Callable[[str], None]
    ask: Callable[[Question], Awaitable[str | None]]

    async def whole(self, plan: UndoPlan, confirm: Callable[[UndoPlan], Awaitable[bool]] | None) -> UndoPlan | None:
        """What was really done, or None if the answer was no. With no `confirm`, the paths are listed afterwards."""
        if confirm:
            self._show([*plan.lines(), *plan.remarks()])
            if not await confirm(plan):
                self._show(["Nothing was changed."])
                return None
        done = await self.checkpoints.apply(plan)
        told = plan.remarks() if confirm else []
        lines = done.lines() if done.left or not confirm else []
        self._show([*lines, *(remark for remark in done.remarks() if remark not in told)])
        return done

    async def by_hunk(self, plan: UndoPlan) -> UndoPlan | None:
        """The same, for the hunks that the user picks."""
        self._show([plan.title(), *plan.left_lines(), *plan.remarks()])
        pieces = await self.checkpoints.pieces(plan)
        chosen: list[Piece] = []
        for piece in pieces:
            self.show_diff(piece.text)
            answer = await self.ask(Question(f"Undo this in {one_line(plan.name(piece.path))}?", HUNK_OPTIONS))
            chosen += [piece] if answer == "y" else []
            if answer not in ("y", "n"):
                break
        if not chosen:
            self._show(["Nothing was changed."])
            return None
        done = await self.checkpoints.apply(plan, None if chosen == pieces else chosen)
        self._show(done.lines())
        return done

    def _show(self, lines: list[str]) -> None:
        if lines:
            self.tell([escape_controls(line) for line in lines])
