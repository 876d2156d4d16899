"""Gathers a stream of events into turns, steps and calls, as a page shows them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from treadle import events
from treadle.result import Check, Result, Usage, add_cost


@dataclass
class CallView:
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
    words: list[tuple[str, str]] = field(default_factory=list)  # "text" or "thinking", and what was said
    calls: dict[str, CallView] = field(default_factory=dict)
    usage: Usage = Usage()  # a delegate's included, as with the cost
    cost: float | None = 0.0
    model_seconds: float = 0.0
    seconds: float = 0.0

    def charge(self, usage: Usage, cost: float | None) -> None:
        self.usage += usage
        self.cost = add_cost(self.cost, cost)


@dataclass(frozen=True)
class Remark:
    label: str
    text: str


@dataclass
class TurnView:
    number: int
    text: str
    time: float
    entries: list[StepView | Remark | Check] = field(default_factory=list)
    result: Result | None = None
    rewound: bool = False

    @property
    def steps(self) -> list[StepView]:
        return [entry for entry in self.entries if isinstance(entry, StepView)]


def timeline(stream: Iterable[events.Event]) -> list[TurnView]:
    """What is spent between two steps, as on a compaction, counts towards the later one."""
    turns: list[TurnView] = []
    turn, step = TurnView(0, "", 0), StepView()
    for event in stream:
        match event:
            case events.TurnStarted():
                turns.append(turn := TurnView(event.turn, event.text, event.time))
            case events.StepStarted():
                if not turns:  # a delegate's
                    turns.append(turn)
                step = StepView() if step.number else step
                step.number = event.step
                turn.entries.append(step)
            case events.StepFinished():
                step.seconds, step.model_seconds = event.seconds, min(step.model_seconds, event.seconds)
                step = StepView()
            case events.Checked():
                turn.entries.append(event.check)
            case events.Rewound():
                for earlier in turns:
                    earlier.rewound |= earlier.number >= event.turn
            case Result():
                turn.result = event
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
            return Remark("You said" if event.by == "user" else "Told the model", event.text)
        case events.Notice():
            return Remark("Notice", event.text)
        case events.Retrying():
            return Remark(f"Retry {event.attempt}", event.reason)
        case events.Repaired():
            return Remark("Repaired the history", event.reason)
        case events.Compacted():
            return Remark(f"Compacted from {event.tokens_before:,} to {event.tokens_after:,} tokens", event.summary)
    return None


def _add(event: events.Event, step: StepView) -> None:
    match event:
        case events.Replied():
            step.charge(event.usage, event.cost_usd)
            step.model_seconds += event.seconds
            step.seconds = max(step.seconds, step.model_seconds)
            for block in event.content:
                if (kind := block.get("type")) == "tool_use":
                    step.calls[block["id"]] = CallView(block["name"], block["input"])
                elif kind in ("text", "thinking") and block.get(kind):
                    step.words.append((kind, block[kind]))
        case events.Decided():
            for call in [call for call in step.calls.values() if call.name == event.tool and not call.result][:1]:
                call.verdict = event.verdict
        case events.CallFinished() if event.id in step.calls:
            step.calls[event.id].result = event
        case events.Delegated() if event.id in step.calls:
            step.calls[event.id].delegated.append(event.event)
            if isinstance(event.event, events.Replied):
                step.charge(event.event.usage, event.event.cost_usd)
