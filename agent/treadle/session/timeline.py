"""Gathers a stream of events into turns, steps and calls, for whatever reads a session back."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from treadle import events
from treadle.result import Check, Result, Usage, add_cost


@dataclass
class CallView:
    id: str
    name: str
    arguments: dict[str, Any]
    result: events.CallFinished | None = None
    verdict: str = ""  # of the gate, if it had to ask
    delegated: list[events.Event] = field(default_factory=list)

    @property
    def steps(self) -> list[StepView]:
        return [step for turn in timeline(self.delegated) for step in turn.steps]


@dataclass
class StepView:
    number: int = 0  # until it starts
    reply: events.Replied | None = None
    activity: list[events.Event] = field(default_factory=list)  # of its calls, and of the check that followed it
    words: list[tuple[str, str]] = field(default_factory=list)  # "text" or "thinking", and what was said
    calls: dict[str, CallView] = field(default_factory=dict)
    usage: Usage = Usage()  # a delegate's included, as with the cost
    cost: float | None = 0.0
    model_seconds: float = 0.0
    seconds: float = 0.0
    discarded: bool = False  # it was part of an attempt that was not chosen

    def charge(self, usage: Usage, cost: float | None) -> None:
        self.usage += usage
        self.cost = add_cost(self.cost, cost)


@dataclass(frozen=True)
class Remark:
    label: str
    text: str
    told: events.Told | None = None


@dataclass
class TurnView:
    number: int
    text: str
    time: float
    paths: list[str] = field(default_factory=list)  # attached to the request
    entries: list[StepView | Remark | Check] = field(default_factory=list)
    result: Result | None = None
    rewound: bool = False

    @property
    def steps(self) -> list[StepView]:
        return [entry for entry in self.entries if isinstance(entry, StepView)]

    @property
    def calls(self) -> list[CallView]:
        return [call for step in self.steps for call in step.calls.values()]


def timeline(stream: Iterable[events.Event]) -> list[TurnView]:
    """What is spent between two steps, as on a compaction, counts towards the later one."""
    turns: list[TurnView] = []
    turn = TurnView(0, "", 0)
    step = StepView()
    attempts: dict[str, list[events.Event]] = {}  # the events of those that are running
    steps_of: dict[int, list[StepView]] = {}  # those of the turn's that have ended, by number

    def begin_step(number: int) -> StepView:
        if not turns:  # a sub-agent's events have no turn of their own
            turns.append(turn)
        begun = StepView() if step.number else step
        begun.number = number
        turn.entries.append(begun)
        return begun

    for event in stream:
        match event:
            case events.TurnStarted():
                turns.append(turn := TurnView(event.turn, event.text, event.time, event.paths))
            case events.StepStarted():
                step = begin_step(event.step)
            case events.Replied() if not event.cost_only:
                if step.reply or not step.number:  # a recording keeps only the replies
                    step = begin_step(step.number + 1)
                step.reply = event
                _add(event, step)
            case events.StepFinished():
                step.seconds, step.model_seconds = event.seconds, min(step.model_seconds, event.seconds)
                step = StepView()
            case events.Checked():
                for last in turn.steps[-1:]:
                    last.activity.append(event)
                turn.entries.append(event.check)
            case events.Rewound():
                for earlier in turns:
                    earlier.rewound |= earlier.number >= event.turn
            case events.AttemptChanged() if event.attempt.status == "running":
                attempts[event.id] = []
            case events.Delegated() if event.id in attempts:
                attempts[event.id].append(event.event)
            case events.AttemptChanged(number=number, attempt=attempt):
                entries = [entry for view in timeline(attempts.pop(event.id, ())) for entry in view.entries]
                outcome = ": ".join(filter(None, (attempt.status, attempt.reason)))
                turn.entries += [Remark(f"Attempt {number}, {attempt.model} {attempt.effort or ''}".strip(), outcome)]
                turn.entries += entries
                steps_of[number] = [entry for entry in entries if isinstance(entry, StepView)]
            case Result():
                turn.result = event
                for number, attempt in enumerate(event.attempts, 1):
                    for made in steps_of.pop(number, ()):
                        made.discarded = not attempt.chosen
            case _ if remark := _remark(event):
                turn.entries.append(remark)
            case _:
                _add(event, step)
    if not step.number and turn.steps:  # there was no later one
        turn.steps[-1].charge(step.usage, step.cost)
    return turns


def _remark(event: events.Event) -> Remark | None:
    match event:
        case events.Told():
            return Remark("You said" if event.by == "user" else "Told the model", event.text, event)
        case events.Notice():
            return Remark("Notice", event.text)
        case events.Presented():
            return Remark("Presented", event.text)
        case events.Retrying():
            return Remark(f"Retry {event.attempt}", event.reason)
        case events.Repaired():
            return Remark("Repaired the history", event.reason)
        case events.Pruned():
            return Remark("Pruned", f"{len(event.ids)} old results, of {event.tokens:,} tokens")
        case events.Compacted():
            return Remark(f"Compacted from {event.tokens_before:,} to {event.tokens_after:,} tokens", event.summary)
    return None


def _add(event: events.Event, step: StepView) -> None:
    if isinstance(event, events.CallStarted | events.CallFinished | events.Delegated):
        step.activity.append(event)
    match event:
        case events.Replied():
            step.charge(event.usage, event.cost_usd)
            step.model_seconds += event.seconds
            step.seconds = max(step.seconds, step.model_seconds)
            for block in event.content:
                if (kind := block.get("type")) == "tool_use":
                    step.calls[block["id"]] = CallView(block["id"], block["name"], block["input"])
                elif kind in ("text", "thinking") and block.get(kind):
                    step.words.append((kind, block[kind]))
        case events.Decided() if event.call_id in step.calls:
            step.calls[event.call_id].verdict = event.verdict
        case events.Decided():  # with no id, it can be placed only if one call fits
            waiting = [call for call in step.calls.values() if call.name == event.tool and not call.result]
            if len(waiting) == 1:
                waiting[0].verdict = event.verdict
        case events.CallFinished() if event.id in step.calls:
            step.calls[event.id].result = event
        case events.Delegated() if event.id in step.calls:
            step.calls[event.id].delegated.append(event.event)
            if isinstance(event.event, events.Replied):
                step.charge(event.event.usage, event.event.cost_usd)
