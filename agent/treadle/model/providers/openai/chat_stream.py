"""Builds a reply from the chunks of a Chat Completions stream, as any of its many servers sends them."""

import json
import math
from dataclasses import dataclass, field
from typing import Any

from treadle.events import Block
from treadle.model.provider import Reply, ReplyStream, Transient
from treadle.model.providers.openai import blocks
from treadle.model.providers.openai.chat_request import API
from treadle.model.providers.reader import CUT_SHORT, Reader, parse_arguments, string

_STOPS = {"length": "max_tokens", "model_length": "model_context_window_exceeded", "content_filter": "refusal"}
_BROKEN = ("error", "abort", "insufficient_system_resource")
_DETAIL_TEXTS = {"reasoning.text": "text", "reasoning.summary": "summary"}


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Any = None  # Gemini's signature

    def is_over(self, id: str, arguments: str) -> bool:
        """Whether a piece with this id and these arguments belongs to the next call."""
        if id and self.id and id != self.id:
            return True
        so_far = "".join(self.arguments) if arguments.startswith("{") else ""
        return so_far.endswith("}") and not parse_arguments(so_far)[1]


class ChatReader(Reader):
    """Joins the deltas of the text, the reasoning and each call."""

    def __init__(self, stream: ReplyStream, model: str) -> None:
        super().__init__(stream)
        self._model = model
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._thinking: list[str] = []
        self._thinking_field = ""
        self._details: list[dict[str, Any]] = []  # OpenRouter's form of the reasoning
        self._calls: list[_Call] = []
        self._by_index: dict[int, _Call] = {}
        self._extra: Any = None  # a signature that came beside the calls
        self._finish = ""
        self._metered = False
        self._cost: float | None = None

    def _add(self, event: Any) -> None:
        for choice in event.get("choices") or ():
            self._extend(choice.get("delta") or {})
            self._finish = string(choice.get("finish_reason") or self._finish)
        if usage := event.get("usage"):
            self._count(usage)
            self.whole = bool(self._finish)

    def _extend(self, delta: dict[str, Any]) -> None:
        # Some servers fill both fields with the same words.
        names = [self._thinking_field] if self._thinking_field else ["reasoning_content", "reasoning"]
        if name := next((name for name in names if delta.get(name)), None):
            self._thinking_field = name
            self._thinking.append(self._show("thinking", delta[name]))
        self._details += map(dict, delta.get("reasoning_details") or ())
        if delta.get("content"):
            self._text.append(self._show("text", delta["content"]))
        if delta.get("refusal"):
            self._refusal.append(string(delta["refusal"]))
        self._extra = delta.get("extra_content") or self._extra
        for piece in delta.get("tool_calls") or ():
            self._extend_call(piece)

    def _extend_call(self, piece: dict[str, Any]) -> None:
        function = piece.get("function") or {}
        id = string(piece.get("id") or "")
        name = string(function.get("name") or "")
        given = function.get("arguments")
        arguments = json.dumps(given) if isinstance(given, dict) else given or ""
        call = self._call_for(piece.get("index"), id, name, arguments)
        call.id = call.id or id
        call.name = call.name or name
        call.extra = piece.get("extra_content") or call.extra
        call.arguments.append(self._show("call", arguments, call.name))

    def _call_for(self, index: int | None, id: str, name: str, arguments: str) -> _Call:
        """Gemini gives no index, or the same one to every call, so a piece can open a call by itself."""
        if index is None:
            call = next((call for call in reversed(self._calls) if id in ("", call.id)), None)
        else:
            call = self._by_index.get(index)
        if call is None or (name and call.is_over(id, arguments)):
            self._calls.append(call := _Call())
        if index is not None:
            self._by_index[index] = call
        return call

    def _count(self, usage: dict[str, Any]) -> None:
        details = {"cached_tokens": usage.get("prompt_cache_hit_tokens")}  # as DeepSeek names it
        details |= {name: count for name, count in (usage.get("prompt_tokens_details") or {}).items() if count}
        prompt = usage.get("prompt_tokens") or 0
        # Gemini counts its thinking in the total alone.
        output = max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - prompt)
        self._stream.usage = blocks.usage_of(prompt, output, details)
        self._metered = True
        cost = usage.get("cost")
        if isinstance(cost, int | float) and 0 <= cost < math.inf and not usage.get("is_byok"):
            self._cost = cost  # OpenRouter's charge, unless the user's own key pays for the model

    def _reply(self) -> Reply:
        if not self._finish or self._finish in _BROKEN:
            raise Transient(CUT_SHORT)
        content: list[Block] = [{"type": "text", "text": "".join(self._text)}]
        # Ids that are missing or reused are made unique by the transcript.
        calls = [call for call in self._calls if call.name or call.id or any(call.arguments)]
        content += [self._call(call.id or "call", call.name or "unnamed", "".join(call.arguments)) for call in calls]
        extras = [call.extra for call in calls]
        if calls and not any(extras):
            extras[0] = self._extra or next((call.extra for call in self._calls if call.extra), None)
        if self._thinking or self._details or any(extras):
            native = {"field": self._thinking_field, "details": _joined(self._details), "extras": extras}
            thinking = "".join(self._thinking)
            content.insert(0, blocks.native_block(thinking, API, self._model, bound=bool(self._details), **native))
        # Gemini ends calls with "stop", so what counts is whether any arrived.
        stop = "refusal" if self._refusal else _STOPS.get(self._finish, "tool_use" if calls else "end_turn")
        return Reply(content, stop, details="".join(self._refusal), cost=self._cost, metered=self._metered)


def _joined(pieces: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """OpenRouter streams a thought in pieces, and its signature, which comes last, is over the whole."""
    details: list[dict[str, Any]] = []
    texts: list[list[str]] = []
    for piece in pieces:
        key = _DETAIL_TEXTS.get(piece.get("type", ""))
        last = details[-1] if details else {}
        if not key or last.get("signature") or any(last.get(name) != piece.get(name) for name in ("type", "index")):
            details.append({})
            texts.append([])
        details[-1] |= {name: value for name, value in piece.items() if value or name not in details[-1]}
        if key and piece.get(key):
            texts[-1].append(piece[key])
    return [
        detail | {_DETAIL_TEXTS[detail["type"]]: "".join(text)} if text else detail
        for detail, text in zip(details, texts, strict=True)
    ]
