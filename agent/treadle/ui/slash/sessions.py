"""Commands that act on the session as a whole, and on the notes that outlast it."""

import asyncio
import shlex

from treadle.core.frontend import Question
from treadle.errors import UsageError
from treadle.events import TurnStarted
from treadle.ui.slash.console import Console
from treadle.ui.text.escaping import one_line
from treadle.ui.text.numbers import date
from treadle.ui.trace.narrator import retold
from treadle_tools.text import counted

_MAX_LISTED = 100
_RECAP_EVENTS = 60


async def resume(console: Console, id: str) -> None:
    from treadle.session.index import recent

    if not id:
        entries = await asyncio.to_thread(recent, console.harness.dirs, _MAX_LISTED)
        entries = [entry for entry in entries if entry.id != console.harness.session.id]
        if not entries:
            raise UsageError("This workspace has no other session.")
        rows = [f"{date(entry.updated)}  {one_line(entry.title)}" for entry in entries]
        if (picked := await console.pick("Resume which session?", rows)) is None:
            return
        id = entries[picked].id
    await console.harness.switch_session(id)
    await recap(console)


async def recap(console: Console) -> None:
    """Show where a resumed session left off."""
    session = console.harness.session
    console.tell(console.style.dim(f"Resumed {session.id}, after {counted(len(session.turns), 'turn')}."))
    events = await asyncio.to_thread(session.events)
    start = max((n for n, event in enumerate(events) if isinstance(event, TurnStarted)), default=0)
    console.tell(*retold(events[start : start + 1] + events[start + 1 :][-_RECAP_EVENTS:], console.style))


async def clear(console: Console, _: str) -> None:
    await console.harness.switch_session(None)
    console.say("This is a new session. /resume brings back an earlier one.")


async def fork(console: Console, name: str) -> None:
    from treadle.session.index import set_name

    original = console.harness.session
    if not original.turns:
        raise UsageError("There is no conversation to fork yet.")
    await console.harness.use_session(await asyncio.to_thread(original.fork))
    console.say(f"This is a copy of the conversation. The files are shared. /resume {original.id} goes back.")
    if name:
        set_name(console.harness.session.path, name)


async def name(console: Console, words: str) -> None:
    from treadle.session import index

    session = console.harness.session
    if words:
        console.harness.dirs.create()
        index.set_name(session.path, words)
    elif not session.turns:
        raise UsageError("Give the session a name: /name NAME")
    console.say(f"Session {session.id}: {one_line(index.title(session.path))}")


async def compact(console: Console, focus: str) -> None:
    await console.harness.compact(focus)


async def save_task(console: Console, name: str) -> None:
    from treadle.evals.save.save import save_task

    if not name:
        raise UsageError("Give the task a name: /save-task NAME")
    folder = one_line(str(await save_task(console.harness, name)))
    console.tell(
        f"Saved the task in {folder}", console.style.dim(f"To replay it: treadle eval {shlex.quote(folder)} --replay")
    )


async def memory(console: Console, arguments: str) -> None:
    from treadle.features.memory import Notes

    store = Notes(console.harness.dirs.notes)
    style = console.style
    notes = {str(note.id): note for note in await asyncio.to_thread(store.all)}
    match arguments.split(maxsplit=2):
        case []:
            rows = [f"{style.dim(f'{id:>4}')}  {one_line(note.text)}" for id, note in notes.items()]
            console.tell(*rows or ["No notes yet. Ask the model to remember something."])
        case ["edit" | "delete", id, *_] if id not in notes:
            raise UsageError(f"There is no note {id}. /memory lists them.")
        case ["edit", id, *typed]:
            if text := "".join(typed) or await console.ask(Question(f"Change note {id}.", default=notes[id].text)):
                await asyncio.to_thread(store.edit, notes[id].id, text)
                console.tell(f"Changed note {id}.")
        case ["delete", id]:
            await asyncio.to_thread(store.delete, notes[id].id)
            console.tell(f"Deleted note {id}: {one_line(notes[id].text)}")
        case _:
            raise UsageError("Use /memory, /memory edit ID [TEXT] or /memory delete ID.")
