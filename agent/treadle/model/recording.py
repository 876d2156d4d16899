"""A recording: a model's replies and the results that they got, in a file that replays with no key."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from treadle.errors import UsageError
from treadle.event_file import read_events
from treadle.events import Block, CallFinished, Delegated, Event, Replied, Told, TurnStarted, to_json
from treadle.model.provider import NATIVE

FORMAT = 1


@dataclass
class Recording:
    model: str
    scripted: bool = False  # the replies were written out, not made by a model
    events: list[Event] = field(default_factory=list)

    @classmethod
    def load(cls, path: Path) -> Recording:
        header, events = read_events(path, "recording", FORMAT)
        if not isinstance(header.get("model"), str):
            raise UsageError(f"{path} doesn't say which model it recorded")
        return cls(header["model"], bool(header.get("scripted")), events)

    @classmethod
    def of(cls, model: str, events: Iterable[Event]) -> Recording:
        return cls(model, events=[_timeless(event) for event in events if _belongs(event)])

    def dumps(self) -> str:
        header = {"type": "recording", "version": FORMAT, "model": self.model, "scripted": self.scripted}
        return "\n".join([json.dumps(header), *map(to_json, self.events), ""])

    @property
    def prompts(self) -> list[str]:
        return [event.text for event in self.events if isinstance(event, TurnStarted)]


def _belongs(event: Event) -> bool:
    if isinstance(event, Delegated):
        return _belongs(event.event)
    if isinstance(event, Replied):
        return not event.cost_only
    return isinstance(event, TurnStarted | CallFinished) or (isinstance(event, Told) and event.by == "user")


def _timeless(event: Event) -> Event:
    """Leave out times and what is only for the screen, so that the same run records the same file."""
    match event:
        case Delegated():
            return replace(event, event=_timeless(event.event))
        case TurnStarted():
            return replace(event, time=0)
        case Replied():
            return replace(event, seconds=0, content=[_portable(block) for block in event.content])
        case CallFinished():
            return replace(event, seconds=0, summary="", diff="", images=(), edits=(), footer="", notes=())
    return event


def _portable(block: Block) -> Block:
    return {key: value for key, value in block.items() if key != NATIVE}
