"""The scripted server, speaking OpenAI's Responses and Chat Completions as strictly as each `dialect` does.

It takes the same script as `Server`. Bodies are also held to the request types of OpenAI's SDK.
"""

import json
import re
from itertools import count, zip_longest
from unittest.mock import ANY

from support.rules import Invalid
from support.server import Server, text

_numbers = count(1)
TOO_LONG = {
    "openai": "Your input exceeds the context window of this model.",
    "openrouter": "This endpoint's maximum context length is {} tokens.",
    "vllm": "This model's maximum context length is {} tokens.",
    "deepseek": "This model's maximum context length is {} tokens.",
    "llama.cpp": "request (99999 tokens) exceeds the available context size ({} tokens), try increasing it",
    "gemini": "The input token count (99999) exceeds the maximum number of tokens allowed ({}).",
    "ollama": "prompt too long; exceeded max context length by 10 tokens",
}
_THINKING_FIELDS = {
    "deepseek": ["reasoning_content"],
    "llama.cpp": ["reasoning_content"],
    "vllm": ["reasoning_content", "reasoning"],
    "ollama": ["reasoning"],
    "openrouter": ["reasoning"],
}
_SKIP_SIGNATURE = "skip_thought_signature_validator"


class OpenAIServer(Server):
    """`dialect` is one of `TOO_LONG`'s keys, or "azure". `refuses` maps a field to the complaint about it."""

    def __init__(self, dialect="openai"):
        super().__init__()
        self.dialect = dialect
        self.refuses = {}
        self._issued = {}  # by id: each Responses item with the model that made it and the item before it
        self._signatures = {}  # Gemini's, by call id

    def check(self, path, body):
        encoded = json.dumps(body)
        for field, complaint in self.refuses.items():
            _require(field not in encoded, complaint)
        if self.rules.window and len(encoded) // 4 > self.rules.window:
            raise Invalid(TOO_LONG[self.dialect].format(self.rules.window), too_long=True)
        _require(body["stream"] is True and body.get("tools") != [], "stream, or an empty list of tools")
        return self._check_responses(body) if path.endswith("/responses") else self._check_chat(body)

    def error_body(self, failure):
        error = {"type": failure.type, "message": failure.message, **(failure.details or {})}
        return [{"error": error}] if self.dialect == "gemini" else {"error": error}

    def error_frame(self, path):
        if path.endswith("/responses"):
            return _sse({"type": "response.failed", "response": {"error": {"code": "server_error", "message": "Oops"}}})
        return _sse({"error": {"code": 502, "message": "Oops"}, "choices": [{"delta": {}, "finish_reason": "error"}]})

    def frames(self, path, body, reply, prefix):
        content = [text(block) if isinstance(block, str) else block for block in reply.content]
        if path.endswith("/responses"):
            return [(_sse(event), "delta" in event) for event in self._responses(body["model"], content, reply)]
        chunks = [(_sse(chunk), True) for chunk in self._chat(content, reply)]
        return [(b": OPENROUTER PROCESSING\n\n", False), *chunks, (b"data: [DONE]\n\n", False)]

    def _check_responses(self, body):
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

        _known_fields(body, ResponseCreateParamsStreaming)
        _require(body["store"] is False and body.get("max_output_tokens", 16) >= 16, "store, or max_output_tokens")
        for tool in body.get("tools", []):
            _require(tool == {"type": "web_search"} or tool["strict"] is False, "strict is on unless it is turned off")
            _require("properties" in tool.get("parameters", {"properties": 0}), "object schema missing properties")
        items = body["input"]
        for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
            if "id" in item:
                issued, model, previous = self._issued[item["id"]]
                _require(model == body["model"], "The encrypted content could not be verified.")
                _require(_comparable(item) == _comparable(issued), f"{item['id']} was changed")
                _require(previous in (None, before.get("id")), f"{item['id']} lacks its required 'reasoning' item")
            if item.get("type") == "reasoning":
                _require("id" in after, "Item of type 'reasoning' was provided without its required following item.")
            if item.get("role") == "user":
                _require({part["type"] for part in item["content"]} <= {"input_text", "input_image"}, "bad part")
        calls, outputs = (
            [item["call_id"] for item in items if item.get("type") == kind]
            for kind in ("function_call", "function_call_output")
        )
        _require(calls == outputs and len(set(calls)) == len(calls), "No tool output found for function call")

    def _check_chat(self, body):
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

        _known_fields(body, CompletionCreateParamsStreaming, *["reasoning"] * (self.dialect == "openrouter"))
        if self.dialect == "openai":
            _require(
                "max_tokens" not in body, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
            )
        else:
            _require(not {"store", "max_completion_tokens", "prompt_cache_key"} & body.keys(), "not a field here")
        _require(
            all(tool["function"].keys() == {"name", "description", "parameters"} for tool in body.get("tools", [])),
            "tools",
        )
        _require(body["messages"][0]["role"] == "system", "the first message is the system's")
        owed = []
        for message in body["messages"]:
            if message["role"] == "tool":
                _require(owed and owed.pop(0) == message["tool_call_id"], "a tool message answers no call")
                _require("image_url" not in str(message["content"]), "tool messages hold only text")
                continue
            _require(not owed, "tool_calls must be followed by tool messages")
            if message["role"] == "assistant":
                owed = [call["id"] for call in message.get("tool_calls", [])]
                self._check_assistant(message, owed)
        _require(not owed, "tool_calls must be followed by tool messages")

    def _check_assistant(self, message, ids):
        _require(isinstance(message["content"], str) and (message["content"] or ids), "an empty assistant message")
        _require(all(0 < len(id) <= 40 for id in ids) and len(set(ids)) == len(ids), "bad call ids")
        for call in message.get("tool_calls", []):
            _require(isinstance(json.loads(call["function"]["arguments"]), dict), "arguments")
        own = {*_THINKING_FIELDS.get(self.dialect, ()), *["reasoning_details"] * (self.dialect == "openrouter")}
        _require(message.keys() <= {"role", "content", "tool_calls", *own}, "a field of another server's")
        if ids and self.dialect == "deepseek":
            complaint = "The `reasoning_content` in the thinking mode must be passed back to the API."
            _require("reasoning_content" in message, complaint)
        if ids and self.dialect == "gemini":
            signature = message["tool_calls"][0].get("extra_content", {}).get("google", {}).get("thought_signature")
            _require(signature, "Function call is missing a thought_signature in functionCall parts.")
            _require(signature in (self._signatures.get(ids[0]), _SKIP_SIGNATURE), "Corrupted thought signature.")

    def _responses(self, model, content, reply):
        yield {"type": "response.created", "response": {"error": None}}
        items, previous = [], None
        for index, block in enumerate(content):
            item, delta_type, whole = _item(block)
            at = {"output_index": index}
            yield {"type": "response.output_item.added", **at, "item": {"type": item["type"], "name": item.get("name")}}
            for piece in _pieces(whole, reply.piece):
                yield {"type": f"response.{delta_type}.delta", **at, "delta": piece}
            if reply.stop == "max_tokens" and block is content[-1] and block["type"] == "tool_use":
                break
            late = {"encrypted_content": None} if self.dialect == "azure" and item["type"] == "reasoning" else {}
            yield {"type": "response.output_item.done", **at, "item": item | late}
            self._issued[item["id"]] = (item, model, previous)
            previous = item["id"] if item["type"] == "reasoning" else None
            items.append(item)
        usage = _usage(reply, "input_tokens", "output_tokens")
        reason = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}.get(reply.stop)
        response = {"output": items, "usage": usage, "incomplete_details": reason and {"reason": reason}}
        yield {"type": "response.incomplete" if reason else "response.completed", "response": response}

    def _chat(self, content, reply):
        calls = [block for block in content if block["type"] == "tool_use"]
        deltas = [delta for block in content for delta in self._word_deltas(block, reply.piece)]
        each = [self._call_deltas(index, block, reply.piece) for index, block in enumerate(calls)]
        ordered = each if self.dialect == "gemini" else zip_longest(*each)  # interleaved
        deltas += [{"tool_calls": [piece]} for pieces in ordered for piece in pieces if piece]
        for delta in deltas:
            yield {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        usual = "tool_calls" if calls and self.dialect != "gemini" else "stop"
        finish = {"max_tokens": "length", "refusal": "content_filter"}.get(reply.stop, usual)
        yield {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
        usage = _usage(reply, "prompt_tokens", "completion_tokens")
        if usage and self.dialect == "deepseek":
            usage["prompt_cache_hit_tokens"] = usage.pop("prompt_tokens_details")["cached_tokens"]
        if usage:
            yield {"choices": [], "usage": usage}

    def _word_deltas(self, block, size):
        if block["type"] == "text":
            return [{"content": piece} for piece in _pieces(block["text"], size)]
        pieces = _pieces(block.get("thinking", ""), size)
        deltas = [dict.fromkeys(_THINKING_FIELDS.get(self.dialect, ()), piece) for piece in pieces]
        if self.dialect != "openrouter" or not pieces:
            return deltas
        detail = {"type": "reasoning.text", "index": 0}
        deltas = [delta | {"reasoning_details": [detail | {"text": delta["reasoning"]}]} for delta in deltas]
        return [*deltas, {"reasoning_details": [detail | {"signature": "signed"}]}]

    def _call_deltas(self, index, block, size):
        at = {} if self.dialect == "gemini" else {"index": index}
        opening = {**at, "id": block["id"], "type": "function", "function": {"name": block["name"]}}
        pieces = [{**at, "function": {"arguments": piece}} for piece in _pieces(_arguments(block), size)]
        if self.dialect == "gemini" and index == 0:
            self._signatures[block["id"]] = signature = f"signature-{next(_numbers)}"
            pieces.append({"extra_content": {"google": {"thought_signature": signature}}})
        return [opening, *pieces]


def _item(block):
    """The Responses item for a block, the type of its deltas, and the text that they carry."""
    number = next(_numbers)
    if block["type"] == "thinking":
        summary = [{"type": "summary_text", "text": block["thinking"]}]
        item = {"id": f"rs_{number}", "type": "reasoning", "summary": summary, "encrypted_content": f"sealed-{number}"}
        return item, "reasoning_summary_text", block["thinking"]
    if block["type"] == "text":
        parts = [{"type": "output_text", "text": block["text"], "annotations": block.get("annotations", [])}]
        item = {"id": f"msg_{number}", "type": "message", "role": "assistant", "phase": "commentary", "content": parts}
        return item, "output_text", block["text"]
    if block["type"] != "tool_use":
        return block | {"id": f"ws_{number}"}, "", ""
    item = {"id": f"fc_{number}", "type": "function_call", "status": "completed", "call_id": block["id"]}
    return item | {"name": block["name"], "arguments": _arguments(block)}, "function_call_arguments", _arguments(block)


def _comparable(item):
    """An item may come back with a call's id made unique, and with arguments that were not JSON put right."""
    try:
        json.loads(item.get("arguments", "{}"))
    except ValueError:
        return ANY
    return item | {"call_id": None}


def _usage(reply, prompt, output):
    if not reply.usage:
        return None
    read, written = (reply.usage.get(f"cache_{kind}_input_tokens", 0) for kind in ("read", "creation"))
    details = {f"{prompt}_details": {"cached_tokens": read, "cache_write_tokens": written}}
    cost = {"cost": reply.usage["cost"]} if "cost" in reply.usage else {}
    return {
        prompt: reply.usage["input_tokens"] + read + written,
        output: reply.usage["output_tokens"],
        **details,
        **cost,
    }


def _known_fields(body, params, *more):
    unknown = body.keys() - params.__required_keys__ - params.__optional_keys__ - set(more)
    _require(not unknown, f"Unknown parameter: {unknown}")
    for tool in body.get("tools", []):
        _require(re.fullmatch(r"[\w-]{1,64}", tool.get("function", tool).get("name", "search")), "bad tool name")


def _arguments(block):
    return block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])


def _pieces(whole, size):
    return [whole[at : at + size] for at in range(0, len(whole), size)]


def _sse(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _require(condition, message):
    if not condition:
        raise Invalid(message)
