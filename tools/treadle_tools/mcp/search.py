"""Finds MCP tools by a few words, for when their definitions are too many to send with every request."""

import json
import math
import re
from collections.abc import Iterable, Sequence

from treadle_tools.output import Output
from treadle_tools.tool import Tool

MAX_FOUND = 5
MAX_NAMED = 300


def find_tools(tools: Sequence[Tool], query: str) -> Output:
    """The best few in full, and the names of the other matches. With no match, every name."""
    wanted = _words(query)
    indexed = [(tool, _words(tool.name), _words(tool.description)) for tool in tools]
    # A word counts for more the rarer it is, and the most in a tool's name.
    counts = {word: sum(word in name or word in about for _, name, about in indexed) for word in wanted}
    weights = {word: math.log(1 + len(tools) / count) for word, count in counts.items() if count}
    scores = {
        tool.name: sum(weight * (3 * (word in name) + (word in about)) for word, weight in weights.items())
        for tool, name, about in indexed
    }
    named = [tool for tool in tools if tool.name in re.findall(r"[\w-]+", query)]
    found = named or sorted((tool for tool in tools if scores[tool.name]), key=lambda tool: -scores[tool.name])
    if not found:
        return Output(f"No match. The tools are: {_names(tools)}", summary="no match")
    lines = [json.dumps(tool.declaration, ensure_ascii=False) for tool in found[:MAX_FOUND]]
    more = [f"Also matching: {_names(found[MAX_FOUND:])}"] if found[MAX_FOUND:] else []
    return Output("\n".join([*lines, *more]), summary=f"{len(found)} found")


def _words(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[^\W_A-Z]+|[A-Z]+(?![a-z])", text)}


def _names(tools: Iterable[Tool]) -> str:
    names = [tool.name for tool in tools]
    return ", ".join(names[:MAX_NAMED]) + (", …" if names[MAX_NAMED:] else "")
