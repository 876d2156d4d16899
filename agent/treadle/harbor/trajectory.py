"""Turns a turn's events into ATIF, Harbor's format for trajectories."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

from treadle.event_file import parse_event
from treadle.events import Event, Framed
from treadle.result import Check, Usage, add_cost
from treadle.session.timeline import CallView, Remark, StepView, TurnView, timeline

VERSION = "ATIF-v1.8"

Json = dict[str, Any]


def read_log(path: Path) -> list[Event]:
    """A run that was killed may have left no log, or half a line."""
    events = []
    with suppress(FileNotFoundError, json.JSONDecodeError), path.open() as file:
        for line in file:
            if event := parse_event(json.loads(line)):
                events.append(event)
    return events


def trajectory(events: Sequence[Event], version: str, name: str = "treadle") -> Json:
    """The totals are summed from the steps, as a run that was killed has no result. They include the delegates'."""
    turns = timeline(events)
    views = [step for turn in turns for step in turn.steps]
    frames = [event for event in events if isinstance(event, Framed)]
    steps = [{"source": "system", "message": frame.system} for frame in frames[:1]]
    steps += [step for turn in turns for step in _steps(turn)]
    usage = sum((view.usage for view in views), Usage())
    cost = reduce(add_cost, [0.0, *(view.cost for view in views)])
    delegates = [call for turn in turns for call in turn.calls if call.steps]
    return {
        "schema_version": VERSION,
        "session_id": next((turn.result.session for turn in turns if turn.result), None),
        "agent": {
            "name": name,
            "version": version,
            "model_name": next((view.reply.model for view in views if view.reply), None),
            "tool_definitions": [_definition(tool) for frame in frames[:1] for tool in frame.tools] or None,
        },
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "final_metrics": {f"total_{key}": value for key, value in _metrics(usage, cost).items()}
        | {"total_steps": len(steps)},
        "subagent_trajectories": [
            trajectory(call.delegated, version, call.name) | {"trajectory_id": call.id} for call in delegates
        ]
        or None,
    }


def _steps(turn: TurnView) -> Iterator[Json]:
    if turn.text:
        yield {"source": "user", "message": turn.text}
    for entry in turn.entries:
        match entry:
            case StepView(reply=reply) if reply:
                yield _agent_step(entry) | {"model_name": reply.model}
            case Remark(told=told) if told:
                yield {"source": "user" if told.by == "user" else "system", "message": told.text}
            case Remark():
                yield {"source": "system", "message": f"{entry.label}: {entry.text}"}
            case Check():
                yield {"source": "system", "message": f"`{entry.command}` {'passed' if entry.passed else 'failed'}"}


def _agent_step(step: StepView) -> Json:
    def said(kind: str) -> str:
        return "\n\n".join(words for own, words in step.words if own == kind)

    calls = step.calls.values()
    results = [_result(call) for call in calls if call.result or call.steps]
    return {
        "source": "agent",
        "message": said("text"),
        "reasoning_content": said("thinking") or None,
        "tool_calls": [{"tool_call_id": c.id, "function_name": c.name, "arguments": c.arguments} for c in calls]
        or None,
        "observation": {"results": results} if results else None,
        "metrics": _metrics(step.usage, step.cost),
    }


def _result(call: CallView) -> Json:
    return {
        "source_call_id": call.id,
        "content": call.result.text if call.result else None,
        "subagent_trajectory_ref": [{"trajectory_id": call.id}] if call.steps else None,
    }


def _metrics(usage: Usage, cost: float | None) -> Json:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.output_tokens,
        "cached_tokens": usage.cache_read_input_tokens,
        "cost_usd": cost,
    }


def _definition(tool: Json) -> Json:
    """ATIF describes a tool as OpenAI's function calling does."""
    function = {"name": tool["name"], "description": tool.get("description"), "parameters": tool.get("input_schema")}
    return {"type": "function", "function": function}
