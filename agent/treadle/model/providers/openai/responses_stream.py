"""Builds a reply from the events of a Responses stream."""

import json
from dataclasses import replace
from typing import Any

from treadle.events import Block
from treadle.model.provider import Reply, ReplyStream, Transient
from treadle.model.providers.failures import Failure
from treadle.model.providers.openai import blocks
from treadle.model.providers.openai.responses_request import API, Item
from treadle.model.providers.reader import CUT_SHORT, Reader, string

_INCOMPLETE = {"max_output_tokens": "max_tokens", "content_filter": "refusal"}


class ResponsesReader(Reader):
    """Shows the deltas, and builds the reply from the finished items alone."""

    def __init__(self, stream: ReplyStream, model: str) -> None:
        super().__init__(stream)
        self._model = model
        self._begun: dict[int, Item] = {}  # by output index
        self._done: dict[int, Item] = {}
        self._response: dict[str, Any] = {}
        self._complete = False

    def _add(self, event: Any) -> None:
        if self.whole:
            return
        match event["type"].removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                self._show("text", event["delta"])
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                self._show("thinking", event["delta"])
            case "reasoning_summary_part.added" if event.get("summary_index"):
                self._show("thinking", "\n\n")
            case "function_call_arguments.delta":
                self._show("call", event["delta"], str(self._begun.get(event["output_index"], {}).get("name", "")))
            case "output_item.added":
                self._begun[int(event["output_index"])] = item = dict(event["item"])
                if item["type"] == "function_call":
                    self._show("call", "", str(item.get("name", "")))
            case "output_item.done":
                self._done[int(event["output_index"])] = dict(event["item"])
            case ("completed" | "incomplete" | "failed") as ending:
                self._end(ending, event["response"])
            case "error":
                raise Failure(200, event | {"type": None})

    def _end(self, ending: str, response: dict[str, Any]) -> None:
        if usage := response.get("usage"):
            self._stream.usage = blocks.usage_of(
                usage["input_tokens"], usage["output_tokens"], usage.get("input_tokens_details")
            )
        if ending == "failed":
            raise Failure(200, response.get("error"))
        self._response = response
        self._complete = ending == "completed"
        self.whole = True

    def _reply(self) -> Reply:
        if not self.whole:
            raise Transient(CUT_SHORT)
        items = self._items()
        content: list[Block] = []
        for item in items:
            if item["type"] == "function_call":
                content.append(self._function_call(item))
            elif item["type"] == "message":
                text = "".join(part["text"] for part in blocks.of_type(item["content"], "output_text"))
                content.append({"type": "text", "text": text})
        while items and items[-1]["type"] == "reasoning":
            items.pop()  # the API refuses reasoning that leads to nothing
        thoughts = (item.get("summary") or item.get("content") or [] for item in blocks.of_type(items, "reasoning"))
        thinking = "\n\n".join(part["text"] for parts in thoughts for part in parts)
        content.insert(
            0, blocks.native_block(thinking, API, self._model, bound=True, items=items if self._complete else [])
        )
        parts = [part for item in blocks.of_type(items, "message") for part in item["content"]]
        refusal = " ".join(part["refusal"] for part in blocks.of_type(parts, "refusal"))
        reply = Reply(content, "refusal" if refusal else self._stop_reason(content), details=refusal)
        cited = blocks.of_type([note for part in parts for note in part.get("annotations") or []], "url_citation")
        return replace(
            reply,
            metered=bool(self._response.get("usage")),
            searches=len(blocks.of_type(items, "web_search_call")),
            sources={string(note["url"]): str(note.get("title") or "") for note in cited},
        )

    def _items(self) -> list[Item]:
        """The finished items in order. A call that was cut off is among them, so that the model is told of it."""
        unfinished = {
            at: item for at, item in self._begun.items() if at not in self._done and item["type"] == "function_call"
        }
        if unfinished and self._complete:
            raise Transient(CUT_SHORT)
        final = self._response.get("output") or []
        items = [item for _, item in sorted((self._done | unfinished).items())] or final
        # Azure sends the encrypted reasoning only with the whole response.
        encrypted = {item.get("id"): item["encrypted_content"] for item in final if item.get("encrypted_content")}
        for item in blocks.of_type(items, "reasoning"):
            if not item.get("encrypted_content") and item.get("id") in encrypted:
                item["encrypted_content"] = encrypted[item.get("id")]
        return list(items)

    def _function_call(self, item: Item) -> Block:
        arguments = string(item.get("arguments") or "")
        call = self._call(item.get("call_id") or "", item["name"], arguments)
        try:
            sound = json.loads(arguments) == call["input"]
        except (ValueError, RecursionError):
            sound = False
        if not sound:  # some servers parse the history's arguments, and would refuse every later request
            item["arguments"] = blocks.arguments_of(call)
        return call

    def _stop_reason(self, content: list[Block]) -> str:
        if self._complete:
            return "tool_use" if blocks.of_type(content, "tool_use") else "end_turn"
        reason = str((self._response.get("incomplete_details") or {}).get("reason") or "max_output_tokens")
        return _INCOMPLETE.get(reason, reason)
