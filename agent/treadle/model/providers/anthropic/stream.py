"""Builds a reply from stream events, in time linear in its length."""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from pydantic_core import from_json

from treadle.events import Block, Delta
from treadle.model.provider import THINKING, Reply, Transient
from treadle.result import Usage
from treadle_tools.text import replace_surrogates

# The field of a delta that holds its piece.
_PIECES = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class Accumulator:
    """One reply in the making. Give it each event with `add`, then take the `reply`."""

    def __init__(self, emit: Callable[[Delta], None]) -> None:
        self._emit = emit
        self._blocks: dict[int, Block] = {}  # by index, since some servers interleave blocks
        self._pieces: dict[int, dict[str, list[str]]] = {}
        self._usage: dict[str, int] = {}
        self._stop: dict[str, Any] = {}
        self._ended = False

    @property
    def usage(self) -> Usage:
        return Usage(**self._usage)

    def add(self, event: Any) -> None:
        try:
            shown = self._add(event)
        except (KeyError, TypeError, AttributeError, ValueError, OverflowError) as error:
            raise Transient(f"the server sent a malformed event ({error!r})") from None
        if shown:
            self._emit(shown)

    def reply(self) -> Reply:
        reason = self._stop.get("stop_reason")
        if not self._ended or not isinstance(reason, str):
            raise Transient("the stream ended before the reply did")
        content: list[Block] = []
        malformed: list[int] = []
        for index in sorted(self._blocks):
            block, well_formed = self._finish(index)
            if block["type"] == "tool_use" and not well_formed:
                malformed.append(sum(earlier["type"] == "tool_use" for earlier in content))
            if block["type"] != "text" or block["text"].strip():  # the API sends blank text, yet won't take it back
                content.append(block)
        if content and content[-1]["type"] == "thinking" and not content[-1].get("signature"):
            content.pop()  # cut off before it was signed
        if all(block["type"] in THINKING for block in content):
            content = []
        return Reply(content, reason, self.usage, self._details(), malformed)

    def _add(self, event: Any) -> Delta | None:
        match event["type"]:
            case "content_block_delta":
                return self._extend(event["index"], event["delta"])
            case "content_block_start":
                return self._start(int(event["index"]), dict(event["content_block"]))
            case "message_start":
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._stop |= {key: value for key, value in event["delta"].items() if value is not None}
                self._count(event.get("usage"))
            case "message_stop":
                self._ended = True
        return None

    def _start(self, index: int, block: Block) -> Delta | None:
        kind = _string(block["type"])
        self._blocks[index] = block
        self._pieces[index] = defaultdict(list)
        if kind == "tool_use":
            block["id"] = _string(block["id"])
            return Delta("call", "", _string(block["name"]))
        if kind in ("text", "thinking"):
            opening = block.get(kind)
            block[kind] = ""
            return self._extend(index, {"type": f"{kind}_delta", kind: opening}) if opening else None
        return None

    def _extend(self, index: int, delta: dict[str, Any]) -> Delta | None:
        block = self._blocks[index]
        name = _PIECES.get(delta["type"])
        if delta["type"] == "citations_delta":
            block["citations"] = [*(block.get("citations") or []), delta["citation"]]
        if name is None:
            return None
        self._pieces[index][name].append(piece := _string(delta[name]))
        if name == "partial_json":
            return Delta("call", replace_surrogates(piece), str(block.get("name", "")))
        return (
            None if name == "signature" else Delta("text" if name == "text" else "thinking", replace_surrogates(piece))
        )

    def _finish(self, index: int) -> tuple[Block, bool]:
        joined = {name: replace_surrogates("".join(pieces)) for name, pieces in self._pieces[index].items()}
        arguments = joined.pop("partial_json", "")
        block = self._blocks[index] | joined
        if not arguments and block["type"] != "tool_use":
            return block, True
        try:
            value = from_json(arguments) if arguments else block.get("input", {})
            json.dumps(value, allow_nan=False)  # what can't be sent back must not get into the history
        except ValueError:
            value = None
        return block | {"input": value if isinstance(value, dict) else {}}, isinstance(value, dict)

    def _count(self, usage: dict[str, Any] | None) -> None:
        # These are running totals, so each replaces the last.
        names = [field.name for field in fields(Usage)]
        self._usage |= {name: int(usage[name]) for name in names if usage and usage.get(name) is not None}

    def _details(self) -> str:
        details = self._stop.get("stop_details")
        if not isinstance(details, dict):
            return ""
        return ": ".join(str(details[key]) for key in ("category", "explanation") if details.get(key))


def _string(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected text, got {type(value).__name__}")
    return value
