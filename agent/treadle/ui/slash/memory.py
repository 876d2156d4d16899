"""Lists, edits and deletes the notes that the model keeps about the workspace."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from treadle.errors import UsageError
from treadle.ui.text.escaping import one_line

if TYPE_CHECKING:
    from treadle.ui.terminal.repl import Repl


async def memory(repl: Repl, arguments: str) -> None:
    store, style = repl.harness.notes, repl.style
    notes = {str(note.id): note for note in await asyncio.to_thread(store.all)}
    match arguments.split(maxsplit=2):
        case []:
            rows = [f"{style.dim(f'{id:>4}')}  {one_line(note.text)}" for id, note in notes.items()]
            repl.tell(*rows or ["No notes yet. Ask the model to remember something."])
        case ["edit" | "delete", id, *_] if id not in notes:
            raise UsageError(f"There is no note {id}. /memory lists them.")
        case ["edit", id, *typed]:
            if text := "".join(typed) or await repl.screen.enter(f"Change note {id}.", notes[id].text):
                await asyncio.to_thread(store.edit, notes[id].id, text)
                repl.tell(f"Changed note {id}.")
        case ["delete", id]:
            await asyncio.to_thread(store.delete, notes[id].id)
            repl.tell(f"Deleted note {id}: {one_line(notes[id].text)}")
        case _:
            raise UsageError("Use /memory, /memory edit ID [TEXT] or /memory delete ID.")
