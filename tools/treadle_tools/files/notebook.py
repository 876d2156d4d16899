"""A Jupyter notebook as a person sees it: cells and their results, in place of JSON and base64."""

import json
import re
import string
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from treadle_tools.text import as_drawn, counted, replace_surrogates

SUFFIX = ".ipynb"
MAX_NOTEBOOK = 256 << 20  # bytes; a larger one is read as the text that it is

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_TEXT_TYPES = ("text/markdown", "text/plain", "text/latex", "text/html")  # the first that a result has is shown
_KEPT_LINES = 25  # at either end of a result
_MAX_LINE = 1000
_WORD = string.ascii_letters + string.digits + string.punctuation


@dataclass(frozen=True)
class Plot:
    data: str  # base64
    label: str


class Notebook:
    """A notebook in format 4, which Jupyter has written since 2015."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._json = json.loads(text)
        self._cells: list[dict[str, Any]] = self._json["cells"]
        self.sources = [_joined(cell["source"]) for cell in self._cells]
        self.parts = list(self._parts())  # for reading, in order; each text ends its last line

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """None if it is no notebook, as after a merge conflict. It is then best seen, and mended, as plain text."""
        try:
            return cls(text)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return None

    def with_sources(self, sources: list[str]) -> str:
        """The file's text with these sources, in the layout that it had, so that only their lines change."""
        for cell, old, new in zip(self._cells, self.sources, sources, strict=True):
            if new != old:
                cell["source"] = new if isinstance(cell["source"], str) else new.splitlines(keepends=True)
        indent = re.match(r"\s*\{\n([ \t]*)", self._text)
        escaped = self._text.isascii() and re.search(r"(?<!\\)\\u(?!00[01])", self._text) is not None
        separators = (",", ": " if '"cells": ' in self._text else ":")
        text = json.dumps(self._json, indent=indent and indent[1], separators=separators, ensure_ascii=escaped)
        return replace_surrogates(text) + self._text[len(self._text.rstrip()) :]

    def _parts(self) -> Iterator[str | Plot]:
        metadata = self._json.get("metadata", {})
        language = metadata.get("language_info", {}).get("name") or metadata.get("kernelspec", {}).get("language")
        about = ", ".join(filter(None, [counted(len(self._cells), "cell"), language]))
        yield f"[A notebook: {about}. edit_file matches the text of its cells.]\n"
        for number, (cell, source) in enumerate(zip(self._cells, self.sources, strict=True), 1):
            run = f", run {count}" if (count := cell.get("execution_count")) else ""
            yield f"\n[Cell {number}: {cell['cell_type']}{run}]\n{source}".removesuffix("\n") + "\n"
            for output in cell.get("outputs") or ():
                yield _result(output, number)


def _result(output: dict[str, Any], cell: int) -> str | Plot:
    if output["output_type"] == "stream":
        return _labelled(output.get("name", "stdout"), _joined(output["text"]))
    if output["output_type"] == "error":
        return _labelled("error", "\n".join(output.get("traceback") or [f"{output['ename']}: {output['evalue']}"]))
    data = output.get("data", {})
    if kind := next((kind for kind in _IMAGE_TYPES if kind in data), None):
        return Plot(_joined(data[kind]), f"Cell {cell}'s image")
    kind = next((kind for kind in _TEXT_TYPES if kind in data), None)
    return _labelled("result", _joined(data[kind])) if kind else f"[A result of the type {', '.join(data)}]\n"


def _labelled(label: str, text: str) -> str:
    lines = as_drawn(text).rstrip("\n").split("\n")
    if (extra := len(lines) - 2 * _KEPT_LINES) > 1:
        lines[_KEPT_LINES:-_KEPT_LINES] = [f"[… {extra:,} lines left out …]"]
    # A cut falls between words, because half of a secret would not be redacted.
    lines = [line if len(line) <= _MAX_LINE else f"{line[:_MAX_LINE].rstrip(_WORD).rstrip()} […]" for line in lines]
    return "\n".join([f"[{label}]", *lines, ""])


def _joined(text: str | list[str]) -> str:
    return replace_surrogates("".join(text))
