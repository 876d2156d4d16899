"""Stands a placeholder in for the workspace's path, which is different in every trial."""

import re
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

PLACEHOLDER = "/{treadle-workspace}"

T = TypeVar("T")


def portable(value: T, workspace: Path) -> T:
    spellings = "|".join(map(re.escape, (str(workspace), str(workspace).replace(" ", "\\ "))))
    path = re.compile(rf"(?<![\w.-])(?:{spellings})(?![\w-]|\.\w)")
    return rewritten(value, lambda text: path.sub(PLACEHOLDER, text))


def expand_placeholder(value: T, workspace: Path) -> T:
    return rewritten(value, lambda text: text.replace(PLACEHOLDER, str(workspace)))


def rewritten(value: T, change: Callable[[str], str]) -> T:
    """A copy of events, or of any data, with each string in it changed."""

    def copy(node: Any) -> Any:
        if isinstance(node, str):
            return change(node)
        if isinstance(node, list | tuple):
            return type(node)(map(copy, node))
        if isinstance(node, dict):
            return {key: copy(item) for key, item in node.items()}
        if is_dataclass(node) and not isinstance(node, type):
            return replace(node, **{field.name: copy(getattr(node, field.name)) for field in fields(node)})
        return node

    changed: T = copy(value)
    return changed
