"""Reads the file form that sessions and recordings share: a versioned header, then one event to a line."""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any, get_args

from pydantic import TypeAdapter

from treadle.errors import UsageError, wrong_version
from treadle.events import Event
from treadle_tools.disk.diff import edits

_TYPES = {kind.type: kind for kind in get_args(Event)}

# Release 0.1.0 stored these facts only as words, which the migration reads back.
_OLD_OUTCOMES = {"denied": "denied", "not run": "skipped", "interrupted": "interrupted"}
_OLD_KINDS = {"read_file": "read", "list_files": "search", "search": "search"}
_OLD_KINDS |= {"write_file": "edit", "edit_file": "edit", "run_shell": "execute", "job": "execute"}
_OLD_EDITED_COMMAND = re.compile(r"\n\[The user changed the command\. What ran: (.*?)\](\n\[[^\n]*\])?\Z", re.S)
_OLD_EDITED_FILE = " The user edited your version before it was written."
_OLD_ATTACHED = re.compile(r"Attached, (.*):\n")


def read_events(path: Path, kind: str, version: int, *, torn_end: bool = False) -> tuple[dict[str, Any], list[Event]]:
    """With `torn_end`, a last line that lacks its line end is a write that never finished, and is left out."""
    header: dict[str, Any] = {}
    events: list[Event] = []
    number = 0
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if torn_end and not line.endswith(b"\n"):
                    break
                if number == 1:
                    header = _header(path, line, kind, version)
                elif not line.isspace() and (event := parse_event(json.loads(line))):
                    events.append(event)
    except OSError as error:
        raise UsageError(f"can't read {path}: {error.strerror}") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{path} is damaged at line {number}") from None
    return header, events


def parse_event(data: Any) -> Event | None:
    """None for an event of a type that a later Treadle added. Raises ValueError if it is damaged."""
    try:
        inner = data
        while inner["type"] == "delegated":
            inner = inner["event"]
        if isinstance(inner["type"], str) and inner["type"] not in _TYPES:
            return None
        _migrate(inner)
        kind = _TYPES[data["type"]]
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(error) from None
    return _adapter(kind).validate_python(data)


def _migrate(event: dict[str, Any]) -> None:
    """Fill in the fields that an event from release 0.1.0 lacks."""
    match event["type"]:
        case "framed":
            for tool in event["tools"]:
                tool.pop("eager_input_streaming", None)
        case "turn_started" | "told" if "paths" not in event:
            texts = (block.get("text", "") for block in event.get("attachments", ()))
            event["paths"] = [found[1] for found in map(_OLD_ATTACHED.match, texts) if found]
        case "call_started":
            event.setdefault("kind", _OLD_KINDS.get(event["name"], "other"))
        case "call_finished" if "outcome" not in event:
            event |= _result_facts(event)


def _result_facts(event: dict[str, Any]) -> dict[str, Any]:
    text = event["text"]
    summary = event.get("summary", "")
    kind = _OLD_KINDS.get(event["name"], "other")
    facts = {"kind": kind, "outcome": _OLD_OUTCOMES.get(summary, "failed" if event.get("is_error") else "ok")}
    if kind == "edit" and text.startswith("Not written:"):
        return facts | {"outcome": "skipped"}
    if kind == "edit" and _OLD_EDITED_FILE in text:
        return facts | {"edited": True, "edits": edits("", event.get("diff", ""))}
    if kind == "execute" and (edited := _OLD_EDITED_COMMAND.search(text)):
        return facts | {"edited": True, "ran_with": {"command": edited[1]}}
    if kind == "execute":
        return facts | {"footer": text if text == "[no output]" else f"[{summary.partition(',')[0]}]"}
    return facts


def _header(path: Path, line: bytes, kind: str, version: int) -> dict[str, Any]:
    header = json.loads(line)
    if not isinstance(header, dict) or header.get("type") != kind:
        raise UsageError(f"{path} is not a Treadle {kind}")
    if header.get("version") != version:
        raise wrong_version(path, header.get("version"), version)
    return header


@cache
def _adapter(kind: type[Event]) -> TypeAdapter[Event]:
    """One for each type, since they are slow to build and a file holds few of the types."""
    return TypeAdapter(kind)
