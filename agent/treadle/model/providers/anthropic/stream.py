"""Builds a reply from the events of a Messages stream."""

import json
from collections import defaultdict
from dataclasses import fields, replace
from typing import Any

from treadle.events import Block
from treadle.model.provider import Reply, ReplyStream, Transient
from treadle.model.providers.reader import CUT_SHORT, Reader, parse_arguments, string
from treadle.result import Usage

_RESULTS = "web_search_tool_result"
# The field of a delta that holds its piece.
_PIECES = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class MessagesReader(Reader):
    """Keeps each block as it came, since the API wants it back unchanged."""

    def __init__(self, stream: ReplyStream) -> None:
        super().__init__(stream)
        self._blocks: dict[int, Block] = {}  # by index, since some servers interleave blocks
        self._pieces: dict[int, dict[str, list[str]]] = {}
        self._stop: dict[str, Any] = {}
        self._model = ""
        self._searches = 0

    def _add(self, event: Any) -> None:
        if self.whole:
            return
        match event["type"]:
            case "content_block_delta":
                self._extend(event["index"], event["delta"])
            case "content_block_start":
                self._start(int(event["index"]), dict(event["content_block"]))
            case "message_start":
                self._model = str(event["message"].get("model"))
                self._count(event["message"].get("usage") or {})
            case "message_delta":
                self._stop |= {key: value for key, value in event["delta"].items() if value is not None}
                self._count(event.get("usage") or {})
            case "message_stop":
                self.whole = True

    def _reply(self) -> Reply:
        reason = self._stop.get("stop_reason")
        if not self.whole or not isinstance(reason, str):
            raise Transient(CUT_SHORT)
        content = [self._finish(index) for index in sorted(self._blocks)]
        if content and content[-1]["type"] == "thinking" and not content[-1].get("signature"):
            content.pop()  # cut off before it was signed
        reply = Reply(content, reason, details=self._details(), served_by=self._model)
        return replace(reply, searches=self._searches, sources=_sources(content))

    def _start(self, index: int, block: Block) -> None:
        kind = string(block["type"])
        self._blocks[index] = block
        self._pieces[index] = defaultdict(list)
        if kind == "tool_use":
            self._show("call", "", string(block["name"]))
        elif kind in ("text", "thinking"):
            opening = block.get(kind)
            block[kind] = ""
            if opening:
                self._extend(index, {"type": f"{kind}_delta", kind: opening})

    def _extend(self, index: int, delta: dict[str, Any]) -> None:
        block = self._blocks[index]
        if delta["type"] == "citations_delta":
            block["citations"] = [*(block.get("citations") or []), delta["citation"]]
        if name := _PIECES.get(delta["type"]):
            self._pieces[index][name].append(piece := string(delta[name]))
            if name == "partial_json":
                self._show("call", piece, str(block.get("name", "")))
            elif name != "signature":
                self._show("text" if name == "text" else "thinking", piece)

    def _finish(self, index: int) -> Block:
        joined = {name: "".join(pieces) for name, pieces in self._pieces[index].items()}
        arguments = joined.pop("partial_json", "")
        block = self._blocks[index] | joined
        if block["type"] == "tool_use":
            return block | self._call(block["id"], block["name"], arguments or json.dumps(block.get("input", {})))
        return block | {"input": parse_arguments(arguments)[0]} if arguments else block

    def _count(self, usage: dict[str, Any]) -> None:
        # These are running totals, so each replaces the last.
        names = [field.name for field in fields(Usage)]
        self._stream.usage = replace(
            self._stream.usage, **{name: int(usage[name]) for name in names if usage.get(name) is not None}
        )
        self._searches = int((usage.get("server_tool_use") or {}).get("web_search_requests") or self._searches)

    def _details(self) -> str:
        details = self._stop.get("stop_details")
        if not isinstance(details, dict):
            # A search that fails does so under status 200, with an object where its results would be.
            results = (block.get("content") for block in self._blocks.values() if block["type"] == _RESULTS)
            return ", ".join(str(result.get("error_code")) for result in results if isinstance(result, dict))
        return ": ".join(str(details[key]) for key in ("category", "explanation") if details.get(key))


def _sources(content: list[Block]) -> dict[str, str]:
    results = (block["content"] for block in content if block["type"] == _RESULTS)
    return {
        string(page["url"]): str(page.get("title") or "")
        for pages in results
        if isinstance(pages, list)
        for page in pages
    }
