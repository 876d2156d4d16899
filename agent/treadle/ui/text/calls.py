"""A tool call's arguments, in one line."""

import json

from treadle.ui.text.escaping import one_line
from treadle_tools.output import Arguments, ToolKind

IN_THE_DIFF = ("content", "old_string", "new_string")
_BARE = ("command", "pattern", "path", "query", "question", "task", "text", "url")  # clear without their names
_SHOWN_APART = ("plan", "options")
_MAX_ARGUMENT = 500


def title(name: str, kind: ToolKind, arguments: Arguments) -> str:
    return f"{one_line(name)} {describe(kind, arguments)}".strip()


def describe(kind: ToolKind, arguments: Arguments) -> str:
    hidden = IN_THE_DIFF if kind == "edit" else _SHOWN_APART
    bare = [str(arguments[key]) for key in _BARE if arguments.get(key) is not None]
    named = [
        f"{key}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for key, value in arguments.items()
        if key not in _BARE + hidden and value is not None
    ]
    return "  ".join(one_line(part[:_MAX_ARGUMENT]) for part in bare + named)
