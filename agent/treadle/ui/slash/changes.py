"""Commands that show what was changed, and put it back."""

from __future__ import annotations

import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from treadle.config.settings import Settings
from treadle.core.frontend import Option, Question
from treadle.errors import UsageError
from treadle.session import index
from treadle.ui.slash import drafts
from treadle.ui.slash.console import Console
from treadle.ui.text.escaping import one_line
from treadle.ui.undo import Undoing

if TYPE_CHECKING:
    from treadle_tools.checkpoints.checkpoints import Checkpoints
    from treadle_tools.checkpoints.plan import UndoPlan


async def diff(console: Console, scope: str) -> None:
    if scope not in ("", "all"):
        await drafts.diff(console, scope)
        return
    async with _histories(console) as histories:
        texts = [await history.diff(console.harness.session.id if scope else None) for history in histories]
    text = "".join(reversed(texts)) if scope else next(filter(None, texts), "")
    console.show_diff(text)


async def undo(console: Console, typed: str) -> None:
    harness = console.harness
    usage = "Use /undo [PATH…] [--patch] [--session ID]."
    try:
        words = iter(shlex.split(typed))
    except ValueError:
        raise UsageError(usage) from None
    paths = []
    patch = False
    session = None
    for word in words:
        if word in ("-p", "--patch"):
            patch = True
        elif word == "--session":  # with no id, this one
            named = next(words, "")
            session = index.find(harness.dirs, named).stem if named else harness.session.id
        elif word.startswith("-"):
            raise UsageError(usage)
        else:
            paths.append(Path(word.removeprefix("@")))
    async with _histories(console) as histories:
        for history in histories:
            if plan := await history.plan_undo(session, paths=paths or None):
                await _carry_out(console, history, plan, patch=patch)
                return
    console.tell("Nothing to undo.")


async def redo(console: Console, _: str) -> None:
    async with _histories(console, undone=True) as histories:
        for history in histories:
            if plan := await history.plan_redo():
                await _carry_out(console, history, plan)
                return
    console.tell("Nothing to redo.")


async def rewind(console: Console, typed: str) -> None:
    harness = console.harness
    if (turn := await _which_turn(console, typed)) is None:
        return
    number, text = turn
    answers = [Option("b", "Both"), Option("c", "The conversation"), Option("f", "The files"), Option("n", "Neither")]
    what = await console.ask(Question(f"What goes back to before turn {number}?", answers))
    if what in ("b", "f") and not await _rewind_files(console, number):
        return
    if what in ("b", "c"):
        await harness.rewind_conversation(number)
        console.offer(text)


async def _rewind_files(console: Console, number: int) -> bool:
    """False if the user declined, or a path couldn't be written."""
    found = False
    async with _histories(console) as histories:
        for history in histories:
            if plan := await history.plan_undo(console.harness.session.id, back_to=number):
                found = True
                if not await _carry_out(console, history, plan):
                    return False
    if not found:
        console.tell("Nothing to undo.")
    return True


@asynccontextmanager
async def _histories(console: Console, *, undone: bool = False) -> AsyncIterator[list[Checkpoints]]:
    """The workspace's checkpoints and any that the starting subfolder has of its own, the last worked in first."""
    from treadle.core.workspaces import build_workspace
    from treadle_tools.checkpoints.peek import last_worked

    harness = console.harness
    dirs = harness.dirs.of_subfolder
    if dirs is None or not (worked := last_worked(dirs.checkpoints, undone=undone)):
        yield [harness.workspace.checkpoints]
        return
    async with build_workspace(Settings(dirs.workspace), dirs) as subfolder:
        both = [harness.workspace.checkpoints, subfolder.checkpoints]
        yield both[::-1] if worked > last_worked(harness.dirs.checkpoints, undone=undone) else both


async def _which_turn(console: Console, typed: str) -> tuple[int, str] | None:
    turns = console.harness.session.turns[::-1]
    if not turns:
        raise UsageError("This session has no turn to go back to.")
    if not typed:
        rows = [f"{number:>3}  {one_line(' '.join(text[:200].split()))}" for number, text in turns]
        picked = await console.pick("Go back to before which turn?", rows)
        return None if picked is None else turns[picked]
    for turn in turns:
        if str(turn[0]) == typed:
            return turn
    raise UsageError(f"This session has no turn {typed}. /rewind alone lists them.")


async def _carry_out(console: Console, history: Checkpoints, plan: UndoPlan, *, patch: bool = False) -> bool:
    undoing = Undoing(history, console)
    done = await (undoing.by_hunk(plan) if patch else undoing.whole(plan, f"{plan.kind.capitalize()} this?"))
    if done:
        mark = console.style.paint("✗", "red") if done.failed else console.style.paint("✓", "green")
        console.tell(f"{mark} {done.summary()}")
    return bool(done and not done.failed)
