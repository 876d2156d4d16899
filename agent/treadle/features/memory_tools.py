"""`remember` and `recall`: the model's way into the workspace's notes and past turns."""

import asyncio
import time

from treadle.features.memory import Note, Notes
from treadle_tools.context import Context
from treadle_tools.grants import Grant, Proposal
from treadle_tools.output import Output
from treadle_tools.tool import Tool, tool


def memory_tools(notes: Notes) -> list[Tool]:
    @tool
    async def remember(text: str, context: Context) -> Output:
        """Save a lasting fact about this project for later sessions."""
        proposal = Proposal("remember", "write", "Save a note", Grant("tool", "remember"), text, editable=text)
        edited = await context.ask(proposal)
        await asyncio.to_thread(notes.add, text if edited is None else edited)
        return Output("Saved." if edited is None else f"The user changed it. Saved: {edited}", summary="saved")

    @tool(access="read")
    def recall(query: str) -> Output:
        """Search saved notes and past turns, in plain words."""
        saved, turns = notes.search(query)
        found = [_line("Note", note) for note in saved] + [_line("Past turn", turn) for turn in turns]
        return Output("\n\n".join(found) or "Nothing matches. Try other words.", summary=f"{len(found)} found")

    return [remember, recall]


def _line(kind: str, note: Note) -> str:
    return f"[{kind}, {time.strftime('%Y-%m-%d', time.localtime(note.time))}] {note.text}"
