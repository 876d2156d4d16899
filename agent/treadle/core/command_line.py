"""Tells a slash command from a message."""

import re

_COMMAND = re.compile(r"/([\w:-]+(?:\.[\w:-]+)*)(?:\s|$)")  # "/usr/bin/env is missing" is a message


def split_command(text: str) -> tuple[str, str]:
    """The command's name and its arguments. Both are empty for a message."""
    match = _COMMAND.match(text)
    return (match[1], text[match.end() :].strip()) if match else ("", "")
