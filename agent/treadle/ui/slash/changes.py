"""Commands that show what was changed, and put it back."""

from __future__ import annotations

from typing import TYPE_CHECKING

from treadle.errors import UsageError
from treadle.ui.terminal.widgets import Option
from treadle.ui.text.escaping import escape_controls, one_line
from treadle.ui.trace.diffs import diff_lines

if TYPE_CHECKING:
    from treadle.ui.terminal.repl import Repl
    from treadle_tools.checkpoints.plan import UndoPlan


async def diff(repl: Repl, scope: str) -> None:
    if scope not in ("", "all"):
        raise UsageError("Use /diff for the last turn, or /diff all for the session.")
    text = await repl.harness.checkpoints.diff(repl.harness.session.id if scope else None)
    repl.tell(*(diff_lines(text, repl.style, names=True) if text else ["No changes to show."]))


async def undo(repl: Repl, _: str) -> None:
    await _carry_out(repl, await repl.harness.checkpoints.plan_undo(), "undo")


async def redo(repl: Repl, _: str) -> None:
    await _carry_out(repl, await repl.harness.checkpoints.plan_redo(), "redo")


async def rewind(repl: Repl, typed: str) -> None:
    harness = repl.harness
    if (turn := await _which_turn(repl, typed)) is None:
        return
    number, text = turn
    answers = [Option("b", "Both"), Option("c", "The conversation"), Option("f", "The files"), Option("n", "Neither")]
    what = await repl.screen.choose(f"What goes back to before turn {number}?", answers, [])
    if what in ("b", "f"):
        plan = await harness.checkpoints.plan_undo(harness.session.id, back_to=number)
        if not await _carry_out(repl, plan, "undo") and plan:
            return
    if what in ("b", "c"):
        await harness.rewind_conversation(number)
        repl.screen.offer(text)


async def _which_turn(repl: Repl, typed: str) -> tuple[int, str] | None:
    turns = repl.harness.session.turns[::-1]
    if not turns:
        raise UsageError("This session has no turn to go back to.")
    if not typed:
        rows = [f"{number:>3}  {one_line(' '.join(text[:200].split()))}" for number, text in turns]
        picked = await repl.screen.pick("Go back to before which turn?", rows)
        return None if picked is None else turns[picked]
    for turn in turns:
        if str(turn[0]) == typed:
            return turn
    raise UsageError(f"This session has no turn {typed}. /rewind alone lists them.")


async def _carry_out(repl: Repl, plan: UndoPlan | None, verb: str) -> bool:
    if plan is None:
        repl.tell(f"Nothing to {verb}.")
        return False
    if not await repl.confirm(f"{verb.capitalize()} this?", [escape_controls(line) for line in plan.lines()]):
        repl.tell("Nothing was changed.")
        return False
    done = await repl.harness.checkpoints.apply(plan)
    mark = repl.style.paint("✗", "red") if done.failed else repl.style.paint("✓", "green")
    repl.tell(*map(escape_controls, done.lines() if done.left else []), f"{mark} {done.summary()}")
    return not done.failed
