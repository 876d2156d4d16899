"""Everything that the executor tells the world. Front ends draw these, and the session log stores the durable ones."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import field
from typing import Any, Literal

from treadle.result import Attempt, Check, Result, Usage
from treadle_tools.frozen import frozen
from treadle_tools.output import Arguments, Edit, Image, ToolKind

# Content blocks and stop reasons are stored as the Messages API spells them. Other providers translate at the edge.
Block = dict[str, Any]
Stop = Literal["finished", "cut_off", "window_full", "paused", "refused", "discarded", "unknown"]
STOPS: dict[str, Stop] = {
    "end_turn": "finished",
    "stop_sequence": "finished",
    "tool_use": "finished",
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "window_full",
    "pause_turn": "paused",
    "refusal": "refused",
    "schema_enforcement_failed": "discarded",
}
# Stop reasons of Treadle's own, under which a cost is logged that has no reply to show for it.
BROKEN = "broken"
ASIDES = {"summary": "compaction", "search": "web_search", "keep_warm": "keep_warm"}  # by the request's purpose

CallOutcome = Literal["ok", "failed", "denied", "skipped", "interrupted"]


@frozen
class TurnStarted:
    turn: int
    text: str
    time: float
    attachments: list[Block] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)  # of the attachments
    type: Literal["turn_started"] = "turn_started"


@frozen
class Told:
    """Words for the model between steps: the user's own, or a note from Treadle."""

    text: str
    by: Literal["user", "treadle"] = "treadle"
    attachments: list[Block] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)  # of the attachments
    type: Literal["told"] = "told"


@frozen
class StepStarted:
    step: int
    type: Literal["step_started"] = "step_started"


@frozen
class Delta:
    """A piece of the reply as it streams. For a call, a piece of its arguments' JSON."""

    kind: Literal["text", "thinking", "call"]
    text: str
    tool: str = ""
    type: Literal["delta"] = "delta"


@frozen
class Retrying:
    """The request failed and will be sent again. Whatever had streamed is void."""

    reason: str
    attempt: int
    delay: float
    type: Literal["retrying"] = "retrying"


@frozen
class Replied:
    """A whole reply. `content` is what the transcript keeps: nothing, for a reply that was discarded."""

    content: list[Block]
    stop_reason: str
    model: str
    usage: Usage
    cost_usd: float | None
    seconds: float
    type: Literal["replied"] = "replied"

    @property
    def stop(self) -> Stop:
        return STOPS.get(self.stop_reason, "unknown")

    @property
    def cost_only(self) -> bool:
        """Whether it only records what a broken stream cost, or a request that was no step."""
        return self.stop_reason == BROKEN or self.stop_reason in ASIDES.values()


@frozen
class CallStarted:
    id: str
    name: str
    arguments: Arguments
    kind: ToolKind = "other"
    type: Literal["call_started"] = "call_started"

    @property
    def path(self) -> str | None:
        """The file or folder that the call names."""
        path = self.arguments.get("path")
        return path if isinstance(path, str) else None


@frozen
class CallOutput:
    """Output of a command that is still running."""

    id: str
    text: str
    type: Literal["call_output"] = "call_output"


@frozen
class Decided:
    """The gate's answer to a proposal that the mode and the grants didn't already allow."""

    tool: str
    action: str
    verdict: Literal["yes", "always", "edited", "no", "refused"]
    call_id: str = ""  # empty for a background command's connection
    type: Literal["decided"] = "decided"


@frozen
class CallFinished:
    """A call's result. The fields that it shares with `Output` are described there."""

    id: str
    name: str
    text: str  # exactly what the model reads
    is_error: bool = False
    seconds: float = 0.0
    summary: str = ""
    diff: str = ""
    images: tuple[Image, ...] = ()
    outcome: CallOutcome = "ok"
    kind: ToolKind = "other"
    edits: tuple[Edit, ...] = ()
    edited: bool = False  # the user changed the proposal before it ran
    ran_with: Arguments | None = None
    footer: str = ""
    notes: tuple[str, ...] = ()  # from the checkpoints, such as a revert; `text` ends with them
    type: Literal["call_finished"] = "call_finished"

    @property
    def output(self) -> str:
        """The text, less what a front end shows in other ways."""
        return self.text.removesuffix(appended(self.notes)).removesuffix(self.footer)


def appended(notes: tuple[str, ...]) -> str:
    """Notes as they follow a result's text."""
    return "".join(f"\n[{note}]" for note in notes)


@frozen
class StepFinished:
    step: int
    usage: Usage
    cost_usd: float | None
    seconds: float
    type: Literal["step_finished"] = "step_finished"


@frozen
class Checked:
    check: Check
    type: Literal["checked"] = "checked"


@frozen
class Compacted:
    """The transcript starts afresh from `opening`, followed by its last `kept` messages without their thinking."""

    summary: str  # model-written; empty if the model gave none
    opening: str
    kept: int
    tokens_before: int
    tokens_after: int
    type: Literal["compacted"] = "compacted"


@frozen
class Pruned:
    """The results of these calls were taken out of the transcript, and all thinking with them. `recall` has both."""

    ids: list[str]
    tokens: int
    type: Literal["pruned"] = "pruned"


@frozen
class Framed:
    """The system prompt and tools from here on. They change only when the transcript is rewritten anyway."""

    system: str
    tools: list[dict[str, Any]]
    type: Literal["framed"] = "framed"


@frozen
class Repaired:
    """All thinking was dropped from the transcript, and with it the blocks at these (message, block) places."""

    reason: str
    removed: list[tuple[int, int]] = field(default_factory=list)
    type: Literal["repaired"] = "repaired"


@frozen
class Rewound:
    """The conversation went back to just before this turn."""

    turn: int
    type: Literal["rewound"] = "rewound"


@frozen
class Notice:
    """Something for the person alone."""

    text: str
    type: Literal["notice"] = "notice"


@frozen
class Presented:
    """Markdown for the person that is no reply of the turn's own model: a plan, or a reviewer's findings."""

    text: str
    type: Literal["presented"] = "presented"


@frozen
class Progress:
    """Background work, such as the first snapshot. Each replaces the last, and empty text ends it."""

    text: str
    type: Literal["progress"] = "progress"


@frozen
class Delegated:
    """An event of the sub-agent that the call `id` started."""

    id: str
    event: Event
    type: Literal["delegated"] = "delegated"


@frozen
class AttemptChanged:
    """An attempt has begun or ended. Its own events are `Delegated`, under this `id`."""

    id: str
    number: int
    attempt: Attempt
    type: Literal["attempt_changed"] = "attempt_changed"


Event = (
    TurnStarted
    | Told
    | StepStarted
    | Delta
    | Retrying
    | Replied
    | CallStarted
    | CallOutput
    | Decided
    | CallFinished
    | StepFinished
    | Checked
    | Compacted
    | Pruned
    | Framed
    | Repaired
    | Rewound
    | Notice
    | Presented
    | Progress
    | Delegated
    | AttemptChanged
    | Result
)
Emit = Callable[[Event], None]


def is_durable(event: Event) -> bool:
    """Whether the log keeps it. The others are repeated in full by a later event, or matter only for a moment."""
    if isinstance(event, Delegated):
        return is_durable(event.event)
    return not isinstance(event, Delta | CallOutput | Progress)


def to_json(event: Event) -> str:
    """One line of ASCII, so that no character in it can act on a terminal or break a line."""
    from pydantic_core import to_jsonable_python

    fields = {"type": event.type, **vars(event)}
    if isinstance(event, Result):
        fields["answer"] = to_jsonable_python(event.answer, inf_nan_mode="null", fallback=str)
    return json.dumps(fields, default=vars, separators=(",", ":"))
