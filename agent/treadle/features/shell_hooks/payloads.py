"""A call and its result in the words of Claude Code's tools, which is what hooks are written to read."""

import os
import re
from pathlib import Path
from typing import Any

from treadle.events import CallStarted
from treadle_tools.output import Arguments, Output

# Claude Code's name for each argument that it names differently.
_RENAMED = {
    "run_shell": {"background": "run_in_background"},
    "read_file": {"path": "file_path"},
    "write_file": {"path": "file_path"},
    "edit_file": {"path": "file_path"},
    "list_files": {"glob": "pattern"},
    "search": {},
    "delegate": {"task": "prompt", "agent": "subagent_type"},
}
_TREADLES_OWN = ("access", "write")  # a hook neither sees nor sets these
_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@.*\n((?:[-+ \\].*\n?)*)", re.M)


def tool_input(call: CallStarted, cwd: Path) -> Arguments:
    if (renamed := _RENAMED.get(call.name)) is None:
        return call.arguments
    given = {name: value for name, value in call.arguments.items() if value is not None and name not in _TREADLES_OWN}
    if call.path is not None:
        given["path"] = os.path.normpath(cwd / os.path.expanduser(call.path.replace("\0", "")))
    if isinstance(seconds := given.get("timeout"), int | float) and abs(seconds) < 10**9:
        given["timeout"] = round(seconds * 1000)
    return {renamed.get(name, name): value for name, value in (given | _filled_in(call)).items()}


def arguments_from(new_input: Arguments, call: CallStarted) -> Arguments:
    """The other way, for a hook that rewrites the input."""
    if (renamed := _RENAMED.get(call.name)) is None:
        return new_input
    original = {theirs: ours for ours, theirs in renamed.items()}
    given = {original.get(name, name): value for name, value in new_input.items()}
    if isinstance(milliseconds := given.get("timeout"), int | float) and abs(milliseconds) < 10**12:
        given["timeout"] = milliseconds / 1000
    unchanged = [name for name, value in _filled_in(call).items() if given.get(name) == value]
    arguments = {
        name: value for name, value in given.items() if name not in (*_TREADLES_OWN, "description", *unchanged)
    }
    return arguments | {name: call.arguments[name] for name in _TREADLES_OWN if name in call.arguments}


def tool_response(call: CallStarted, given: Arguments, output: Output, original: str | None) -> Any:
    """`original` is what the file held before an edit, if it was there."""
    path = given.get("file_path")
    changed = {
        "filePath": path,
        "structuredPatch": _hunks(output.diff),
        "originalFile": original,
        "userModified": False,
    }
    match call.name:
        case "run_shell":
            flags = dict.fromkeys(("interrupted", "isImage", "noOutputExpected"), False)
            return {"stdout": _printed(output), "stderr": "", **flags}  # a command's two streams are one here
        case "read_file":
            lines = output.text.count("\n") + 1
            file = {"filePath": path, "content": output.text, "numLines": lines, "startLine": given.get("offset", 1)}
            return {"type": "text", "file": file | ({} if {"offset", "limit"} & set(given) else {"totalLines": lines})}
        case "write_file":
            kind = {"type": "create", "structuredPatch": []} if original is None else {"type": "update"}
            return changed | kind | {"content": given.get("content")}
        case "edit_file":
            strings = {"oldString": given.get("old_string"), "newString": given.get("new_string")}
            return changed | strings | {"replaceAll": given.get("replace_all")}
        case "delegate":
            task = {"prompt": given.get("prompt"), "agentType": given.get("subagent_type")}
            return {"status": "completed", **task, "content": [{"type": "text", "text": output.text}]}
    return output.text


def error_text(output: Output) -> str:
    return f"Exit code {output.exit_code}\n{_printed(output)}".strip() if output.exit_code else output.text


def _filled_in(call: CallStarted) -> Arguments:
    """What Claude Code always gives, and this call left out."""
    usual: dict[str, Arguments] = {
        "edit_file": {"replace_all": False},
        "list_files": {"glob": "**/*"},
        "delegate": {"description": str(call.arguments.get("task"))[:40], "agent": "general-purpose"},
    }
    return {name: value for name, value in usual.get(call.name, {}).items() if call.arguments.get(name) is None}


def _printed(output: Output) -> str:
    return output.text.removesuffix(output.footer).rstrip()


def _hunks(diff: str) -> list[dict[str, Any]]:
    keys = ("oldStart", "oldLines", "newStart", "newLines")
    return [
        {key: int(number or 1) for key, number in zip(keys, found[:4], strict=True)} | {"lines": found[4].splitlines()}
        for found in _HUNK.findall(diff)
    ]
