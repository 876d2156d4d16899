"""Retells a session as the one turn that a trial is: what was asked, and the calls as they really ran."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from treadle.events import Block, Delegated, Event, Replied, TurnStarted
from treadle.features import submit
from treadle.result import Usage
from treadle.session.timeline import CallView, Remark, StepView, TurnView, timeline
from treadle_tools.output import Edit


def turns_of(session: Sequence[Event], standing: Collection[int]) -> list[TurnView]:
    """The session's turns, less those that were undone. `standing` numbers the turns whose changes remain."""
    return [turn for turn in timeline(session) if turn.number in standing or not (turn.result and turn.result.changed)]


def instruction_of(turns: Sequence[TurnView]) -> str:
    return "\n\n".join(text.strip() for turn in turns for text in _requests(turn))


def retell(turns: Sequence[TurnView], model: str) -> list[Event]:
    """The turns as the events of one. A reply with no calls would end it, so only the last such reply is kept."""
    story: list[Event] = [TurnStarted(1, instruction_of(turns), 0)]
    for turn in turns:
        story += _reads(turn.paths, model)
        for entry in turn.entries:
            if isinstance(entry, StepView) and not entry.discarded:
                story += _step(turn, entry)
            elif isinstance(entry, Remark) and entry.told:
                story += _reads(entry.told.paths, model)
    wordy = (step for step in turns[-1].steps if not step.calls and not step.discarded)
    answers = [step.reply for step in wordy if step.reply and step.reply.stop == "finished"]
    return [*story, answers[-1] if answers else _reply([], model)]


def _requests(turn: TurnView) -> Iterator[str]:
    yield turn.text
    for entry in turn.entries:
        if isinstance(entry, Remark) and entry.told and entry.told.by == "user":
            yield entry.text


def _reads(attached: Sequence[str], model: str) -> Iterator[Replied]:
    """Calls that read the attached files, since a replay attaches nothing."""
    if attached:
        yield _reply([_call("attached", "read_file", path=path) for path in attached], model)


def _step(turn: TurnView, step: StepView) -> Iterator[Event]:
    replacements = {id: _replacement(turn, call) for id, call in step.calls.items()}
    if not step.reply or all(calls == [] for calls in replacements.values()):
        return
    content: list[Block] = []
    for block in step.reply.content:
        calls = replacements.get(block.get("id", ""))
        content += [block] if calls is None else calls
    yield replace(step.reply, content=content, stop_reason="tool_use")
    for call in step.calls.values():
        if call.result and replacements[call.id] is None:
            yield from (Delegated(call.id, event) for event in call.delegated)
            yield call.result


def _replacement(turn: TurnView, call: CallView) -> list[Block] | None:
    """The calls that do what this one really did. None if it ran as it was made."""
    result = call.result
    if not result or result.outcome in ("denied", "skipped") or call.name == submit.NAME:
        return []
    if result.outcome == "interrupted":
        seconds = _interrupted_after(turn, call)
        return [_call(call.id, call.name, **call.arguments | {"timeout": seconds})] if seconds else []
    if result.ran_with:
        return [_call(call.id, call.name, **call.arguments | result.ran_with)]
    if result.edited and result.edits:
        return [_edit_call(call, edit) for edit in result.edits]
    return None


def _interrupted_after(turn: TurnView, call: CallView) -> float | None:
    """How long a command ran before it was interrupted, if it may have changed anything by then."""
    if call.name != "run_shell" or not (turn.result and turn.result.changed) or _still_asking(turn, call):
        return None
    seconds = turn.result.seconds - sum(step.seconds for step in turn.steps)
    return min(max(round(seconds, 1), 1), float(call.arguments.get("timeout") or 120))


def _still_asking(turn: TurnView, call: CallView) -> bool:
    """A person approved this turn's calls one by one, and had yet to approve this one."""
    verdicts = [other.verdict for other in turn.calls if other.verdict]
    return bool(verdicts) and verdicts[-1] != "always" and call.verdict not in ("yes", "always")


def _edit_call(call: CallView, edit: Edit) -> Block:
    path = call.arguments["path"]
    if edit.old:
        return _call(call.id, "edit_file", path=path, old_string=edit.old, new_string=edit.new)
    return _call(call.id, "write_file", path=path, content=edit.new)


def _call(id: str, name: str, /, **arguments: Any) -> Block:
    """No recorded result goes with this id. The transcript makes it unique."""
    return {"type": "tool_use", "id": f"retold_{id}", "name": name, "input": arguments}


def _reply(calls: list[Block], model: str) -> Replied:
    return Replied(calls, "tool_use" if calls else "end_turn", model, Usage(), 0, 0)
