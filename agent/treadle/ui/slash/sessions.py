"""Commands that act on the session as a whole."""

from __future__ import annotations

import asyncio
import shlex
import time
from typing import TYPE_CHECKING

from treadle.errors import UsageError
from treadle.events import TurnStarted
from treadle.ui.text.escaping import one_line
from treadle.ui.trace.narrator import retold
from treadle_tools.output import counted

if TYPE_CHECKING:
    from treadle.ui.terminal.repl import Repl

_MAX_LISTED = 100
_RECAP_EVENTS = 60


async def resume(repl: Repl, id: str) -> None:
    from treadle.session.index import recent

    if not id:
        entries = await asyncio.to_thread(recent, repl.dirs, _MAX_LISTED)
        entries = [entry for entry in entries if entry.id != repl.harness.session.id]
        if not entries:
            raise UsageError("This workspace has no other session.")
        rows = [f"{time.strftime('%b %d %H:%M', time.localtime(e.updated))}  {one_line(e.title)}" for e in entries]
        if (picked := await repl.screen.pick("Resume which session?", rows)) is None:
            return
        id = entries[picked].id
    await repl.harness.switch_session(id)
    repl.seconds = 0.0
    await recap(repl)


async def recap(repl: Repl) -> None:
    """Show where a resumed session left off."""
    session = repl.harness.session
    repl.tell(repl.style.dim(f"Resumed {session.id}, after {counted(len(session.turns), 'turn')}."))
    events = await asyncio.to_thread(session.events)
    start = max((n for n, event in enumerate(events) if isinstance(event, TurnStarted)), default=0)
    repl.tell(*retold(events[start : start + 1] + events[start + 1 :][-_RECAP_EVENTS:], repl.style))


async def clear(repl: Repl, _: str) -> None:
    await repl.harness.switch_session(None)
    repl.seconds = 0.0
    repl.say("This is a new session. /resume brings back an earlier one.")


async def compact(repl: Repl, focus: str) -> None:
    repl.narrator.activity = "Compacting"
    await repl.harness.compact(focus)


async def save_task(repl: Repl, name: str) -> None:
    from treadle.evals.save.save import save_task

    if not name:
        raise UsageError("Give the task a name: /save-task NAME")
    folder = one_line(str(await save_task(repl.harness, name)))
    repl.tell(
        f"Saved the task in {folder}", repl.style.dim(f"To replay it: treadle eval {shlex.quote(folder)} --replay")
    )
