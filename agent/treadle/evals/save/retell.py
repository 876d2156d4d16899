"""Retells a session as the one turn that a trial is: what was asked, and the calls as they really ran."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from treadle import events
from treadle.events import Block, CallFinished, Delegated, Event, Replied, TurnStarted
from treadle.result import Result, Usage

_EDITED_COMMAND = re.compile(r"\n\[The user changed the command\. What ran: (.*?)\](\n\[[^\n]*\])?\Z", re.S)
_EDITED_FILE = " The user edited your version before it was written."
_ATTACHED = re.compile(r"Attached, (.*):\n")


def turns_of(session: Sequence[Event], standing: Collection[int]) -> list[list[Event]]:
    """Less the turns that changed files and were then undone."""
    turns: list[list[Event]] = []
    number = 0
    for event in session:
        if isinstance(event, TurnStarted):
            turns.append([])
            number = event.turn
        if turns:
            turns[-1].append(event)
        if isinstance(event, Result) and event.changed and number not in standing and turns:
            turns[-1].clear()
    return [turn for turn in turns if turn and isinstance(turn[0], TurnStarted)]


def instruction_of(turns: Sequence[Sequence[Event]]) -> str:
    return "\n\n".join(text.strip() for turn in turns for text in _requests(turn))


def retell(turns: Sequence[Sequence[Event]], model: str) -> list[Event]:
    """Only the last reply may be without calls, since such a reply ends the turn."""
    story: list[Event] = [TurnStarted(1, instruction_of(turns), 0)]
    for turn in turns:
        story += _TurnRewriter(turn, model).retold()
    answers = [event for event in turns[-1] if isinstance(event, Replied) and event.stop_reason == "end_turn"]
    return [*story, *([reply for reply in answers if not _calls(reply)][-1:] or [_reply([], model)])]


class _TurnRewriter:
    def __init__(self, turn: Sequence[Event], model: str) -> None:
        self._events, self._model = turn, model
        self._results = {event.id: event for event in turn if isinstance(event, CallFinished)}
        self._delegated: dict[str, list[Event]] = {}
        for event in turn:
            if isinstance(event, Delegated):
                self._delegated.setdefault(event.id, []).append(event)

    def retold(self) -> Iterator[Event]:
        for event in self._events:
            if isinstance(event, TurnStarted | events.Told):
                yield from self._reads(event)
            elif isinstance(event, Replied):
                yield from self._step(event)

    def _reads(self, request: TurnStarted | events.Told) -> Iterator[Replied]:
        """An attached file counted as read, and without that it could not be edited."""
        paths = [found[1] for block in request.attachments if (found := _ATTACHED.match(block.get("text", "")))]
        if paths:
            yield _reply([_call("attached", "read_file", path=path) for path in paths], self._model)

    def _step(self, reply: Replied) -> Iterator[Event]:
        ran = {call["id"]: self._as_run(call) for call in _calls(reply)}
        if not any(ran.values()):
            return
        content = [new for block in reply.content for new in ran.get(block.get("id"), [block])]
        yield replace(reply, content=content, stop_reason="tool_use")
        for call in _calls(reply):
            if ran[call["id"]] == [call]:
                yield from self._delegated.get(call["id"], [])
                yield self._results[call["id"]]

    def _as_run(self, call: Block) -> list[Block]:
        result, id, arguments = self._results.get(call["id"]), call["id"], call["input"]
        if not result or result.summary in ("denied", "not run") or call["name"] == "submit":
            return []
        if result.summary == "interrupted":
            seconds = self._interrupted_after(call)
            return [_call(id, "run_shell", **arguments | {"timeout": seconds})] if seconds else []
        if call["name"] == "run_shell" and (edited := _EDITED_COMMAND.search(result.text)):
            return [_call(id, "run_shell", **arguments | {"command": edited[1]})]
        if call["name"] in ("write_file", "edit_file"):
            if result.text.startswith("Not written:"):
                return []  # refused for a reason that a replay may not meet
            if _EDITED_FILE in result.text:
                return list(_edits(id, arguments["path"], result.diff))
        return [call]

    def _interrupted_after(self, call: Block) -> float | None:
        """How long a command ran before it was interrupted, if it may have changed anything by then."""
        end = next((event for event in self._events if isinstance(event, Result)), None)
        if call["name"] != "run_shell" or not (end and end.changed) or self._still_asking(call):
            return None
        steps = sum(event.seconds for event in self._events if isinstance(event, events.StepFinished))
        return min(max(round(end.seconds - steps, 1), 1), float(call["input"].get("timeout") or 120))

    def _still_asking(self, call: Block) -> bool:
        """A person approved this turn's calls one by one, and had yet to approve this one."""
        asks = approved = False
        for event in self._events:
            if isinstance(event, events.CallStarted) and event.id == call["id"]:
                approved = False
            elif isinstance(event, events.Decided):
                asks, approved = event.verdict != "always", event.verdict in ("yes", "always")
        return asks and not approved


def _edits(id: str, path: str, diff: str) -> Iterator[Block]:
    """The calls that make the change that this diff shows."""
    for hunk in re.split(r"(?m)^@@ .*\n", diff)[1:]:
        lines = [
            (mark, text + ("" if unended else "\n"))
            for mark, text, unended in re.findall(r"(?m)^([-+ ])(.*)\n(\\.*\n)?", hunk)
        ]
        old, new = ("".join(text for mark, text in lines if mark != other) for other in "+-")
        if old:
            yield _call(id, "edit_file", path=path, old_string=old, new_string=new)
        else:
            yield _call(id, "write_file", path=path, content=new)


def _requests(turn: Sequence[Event]) -> Iterator[str]:
    for event in turn:
        match event:
            case TurnStarted() | events.Told(by="user"):
                yield event.text


def _calls(reply: Replied) -> list[Block]:
    return [block for block in reply.content if block["type"] == "tool_use"]


def _call(id: str, name: str, /, **arguments: Any) -> Block:
    """No recorded result goes with this id. The history makes it unique."""
    return {"type": "tool_use", "id": f"retold_{id}", "name": name, "input": arguments}


def _reply(calls: list[Block], model: str) -> Replied:
    return Replied(calls, "tool_use" if calls else "end_turn", model, Usage(), 0, 0)
