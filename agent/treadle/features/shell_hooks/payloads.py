"""A hook's input in the words of Claude Code and its tools, which is what hooks are written to read."""

import json
import os
import re
import time
from collections import Counter
from dataclasses import asdict, dataclass, field
from http.client import responses
from pathlib import Path
from typing import Any

from treadle.core.hooks import AgentState
from treadle.events import CallFinished, CallStarted, Event, Replied
from treadle.setup.tool_names import names_of
from treadle_tools.output import Arguments, Output

# Claude Code's name for each argument that it names differently.
_RENAMED = {
    "run_shell": {"background": "run_in_background"},
    "read_file": {"path": "file_path"},
    "write_file": {"path": "file_path"},
    "edit_file": {"path": "file_path"},
    "list_files": {"glob": "pattern"},
    "search": {},
    "web_fetch": {},
    "delegate": {"task": "prompt", "agent": "subagent_type"},
}
# What Claude Code's tool would have to be given, to do what Treadle's does by default.
_DEFAULTS: dict[str, Arguments] = {
    "edit_file": {"replace_all": False},
    "list_files": {"pattern": "**/*"},
    "search": {"output_mode": "content", "-n": True},
    "web_fetch": {"prompt": ""},
    "delegate": {"subagent_type": "general-purpose", "run_in_background": False},
}
_TREADLES_OWN = ("access", "write")  # a hook neither sees nor sets these
_CLAUDES_OWN = ("description", "output_mode", "-n", "prompt", "run_in_background")  # unless they are renamed
_MEDIUM_BY_DEFAULT = re.compile(r"opus-5-[56]|sonnet-5-6|haiku-5-5")  # Claude's other models default to high effort
_COUNTED_AS = {"read": "readCount", "search": "searchCount", "execute": "bashCount", "edit": "editFileCount"}
_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@.*\n((?:[-+ \\].*\n?)*)", re.M)


@dataclass
class Running:
    """What is noted while a call runs, for the hooks that follow it."""

    given: Arguments
    original: str | None  # what its file held, if there was one
    started: float = field(default_factory=time.monotonic)
    delegated: list[Event] = field(default_factory=list)  # by the sub-agent that it started


def about_agent(agent: AgentState, event: str) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if "ToolUse" in event or event == "Stop":
        model = agent.model
        fields |= {"model": model.name, "context_window": {"context_window_size": model.info.window}}
        usual = model.info.effort_for("medium" if _MEDIUM_BY_DEFAULT.search(model.name) else "high")
        if level := model.info.effort_for(model.effort) or (model.info.claude and usual):
            fields["effort"] = {"level": level}
    if event == "Stop":
        jobs = (job for job in agent.workspace.shell.jobs.values() if job.running)
        fields["session_crons"] = []
        fields["background_tasks"] = [
            {"id": job.id, "type": "shell", "status": "running", "description": job.command, "command": job.command}
            for job in jobs
        ]
    return fields


def tool_input(call: CallStarted, cwd: Path) -> Arguments:
    if (renamed := _RENAMED.get(call.name)) is None:
        return call.arguments
    given = {name: value for name, value in call.arguments.items() if value is not None and name not in _TREADLES_OWN}
    if call.path is not None:
        given["path"] = os.path.normpath(cwd / os.path.expanduser(call.path.replace("\0", "")))
    if isinstance(seconds := given.get("timeout"), int | float) and abs(seconds) < 10**9:
        given["timeout"] = round(seconds * 1000)
    if call.name == "delegate":
        given["description"] = str(given.get("task"))[:40]
    return _DEFAULTS.get(call.name, {}) | {renamed.get(name, name): value for name, value in given.items()}


def arguments_from(new_input: Arguments, call: CallStarted) -> Arguments:
    """The other way, for a hook that rewrites the input."""
    if (renamed := _RENAMED.get(call.name)) is None:
        return new_input
    original = {theirs: ours for ours, theirs in renamed.items()}
    defaults = _DEFAULTS.get(call.name, {}).items()
    given = {original.get(name, name): value for name, value in new_input.items() if (name, value) not in defaults}
    if isinstance(milliseconds := given.get("timeout"), int | float) and abs(milliseconds) < 10**12:
        given["timeout"] = milliseconds / 1000
    arguments = {name: value for name, value in given.items() if name not in (*_TREADLES_OWN, *_CLAUDES_OWN)}
    return arguments | {name: call.arguments[name] for name in _TREADLES_OWN if name in call.arguments}


def outcome(call: CallStarted, running: Running, output: Output, cwd: Path) -> dict[str, Any]:
    """What PostToolUse and PostToolUseFailure add."""
    milliseconds = round((time.monotonic() - running.started) * 1000)
    content = (output.facts or {}).get("content", output.text)
    if not output.is_error:
        return {"tool_response": _response(call, running, output, content, milliseconds), "duration_ms": milliseconds}
    error = f"Exit code {output.exit_code}\n{content}".strip() if output.exit_code else output.text
    if call.kind == "read" and isinstance(path := running.given.get("file_path"), str) and not os.path.lexists(path):
        error = f"File does not exist. Note: your current working directory is {cwd}."
    return {"error": error, "is_interrupt": False, "duration_ms": milliseconds}


def _response(call: CallStarted, running: Running, output: Output, content: str, milliseconds: int) -> Any:
    given, original, facts = running.given, running.original, output.facts or {}
    path = given.get("file_path")
    rows = content.split("\n") if content else []
    patch = _hunks(output.diff)
    changed = {"filePath": path, "structuredPatch": patch, "originalFile": original, "userModified": False}
    match call.name:
        case "run_shell":  # Claude Code, too, has both of a command's streams in `stdout`
            flags = dict.fromkeys(("interrupted", "isImage", "noOutputExpected"), False)
            job = {"backgroundTaskId": facts["job"]} if "job" in facts else {}
            return {"stdout": content, "stderr": "", **flags, **job}
        case "read_file":
            first, total = given.get("offset", 1), (content if original is None else original).count("\n") + 1
            if isinstance(first, int) and first + len(rows) <= total:  # it stops short of the file's end
                content = content.removesuffix("\n")
            lines = {"numLines": content.count("\n") + 1, "startLine": first, "totalLines": total}
            return {"type": "text", "file": {"filePath": path, "content": content, **lines}}
        case "write_file":
            kind = {"type": "create", "structuredPatch": []} if original is None else {"type": "update"}
            return changed | kind | {"content": given.get("content")}
        case "edit_file":
            strings = {"oldString": given.get("old_string"), "newString": given.get("new_string")}
            return changed | strings | {"replaceAll": given.get("replace_all")}
        case "list_files":
            total = facts.get("total", len(rows))
            counts = {"numFiles": len(rows), "totalMatches": total, "countIsComplete": True}
            return {"filenames": rows, "durationMs": milliseconds, "truncated": total > len(rows), **counts}
        case "search":
            counts = {"numFiles": 0, "numLines": len(rows), "totalLines": len(rows)}  # this mode counts no files
            return {"mode": "content", "filenames": [], "content": content, **counts}
        case "web_fetch":
            status = facts.get("status", 200)
            page = {"bytes": facts.get("total", len(content)), "code": status, "codeText": responses.get(status, "")}
            return page | {"result": content, "durationMs": milliseconds, "url": given.get("url")}
        case "delegate":
            task = {"prompt": given.get("prompt"), "agentId": call.id, "agentType": given.get("subagent_type")}
            answer = {"status": "completed", "content": [{"type": "text", "text": content}]}
            return task | answer | {"totalDurationMs": milliseconds} | _work_done(running.delegated)
    reply = facts.get("reply", content)
    return reply if isinstance(reply, str | list) else json.dumps(reply, separators=(",", ":"), ensure_ascii=False)


def _work_done(events: list[Event]) -> dict[str, Any]:
    calls = [event for event in events if isinstance(event, CallFinished)]
    counts = Counter(_COUNTED_AS.get(call.kind, "otherToolCount") for call in calls)
    signs = Counter(line[:1] for call in calls for hunk in _hunks(call.diff) for line in hunk["lines"])
    stats = {name: counts[name] for name in (*_COUNTED_AS.values(), "otherToolCount")}
    work = {
        "toolsUsed": [*dict.fromkeys(names_of(call.name)[0] for call in calls)],
        "totalToolUseCount": len(calls),
        "toolStats": stats | {"linesAdded": signs["+"], "linesRemoved": signs["-"]},
        "canContinueAgent": False,
        "adviceNotes": [],
        "harnessNoteCount": 0,
        "harnessTailCount": 0,  # Treadle adds none to an answer
    }
    for last in [event for event in events if isinstance(event, Replied)][-1:]:  # as Claude Code counts them
        work |= {"resolvedModel": last.model, "totalTokens": last.usage.total_tokens, "usage": asdict(last.usage)}
    return work


def _hunks(diff: str) -> list[dict[str, Any]]:
    keys = ("oldStart", "oldLines", "newStart", "newLines")
    return [
        {key: int(number or 1) for key, number in zip(keys, found[:4], strict=True)} | {"lines": found[4].splitlines()}
        for found in _HUNK.findall(diff)
    ]
