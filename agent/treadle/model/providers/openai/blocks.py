"""Translates between the transcript's blocks and what both of OpenAI's APIs have in common."""

import hashlib
import json
from typing import Any

from treadle.events import Block
from treadle.model.provider import NATIVE, Message
from treadle.result import Usage

MAX_ID = 40  # characters


def native_block(thinking: str, api: str, model: str, *, bound: bool, **fields: Any) -> Block:
    return {"type": "thinking", "thinking": thinking, NATIVE: {"api": api, "model": model, "bound": bound, **fields}}


def native_of(message: Message, api: str, model: str) -> dict[str, Any]:
    """What the API wants back with this message. Nothing, if another API or model wrote it."""
    native: dict[str, Any] = message["content"][0].get(NATIVE, {})
    return native if (native.get("api"), native.get("model")) == (api, model) else {}


def of_type(blocks: list[Block], kind: str) -> list[Block]:
    return [block for block in blocks if block["type"] == kind]


def text_of(blocks: list[Block]) -> str:
    return "\n\n".join(block["text"] for block in of_type(blocks, "text"))


def call_id(id: str) -> str:
    return id if len(id) <= MAX_ID else f"call_{hashlib.sha256(id.encode()).hexdigest()[:32]}"


def arguments_of(call: Block) -> str:
    return json.dumps(call["input"], ensure_ascii=False, separators=(",", ":"))


def function_of(tool: dict[str, Any]) -> dict[str, Any]:
    schema = {"properties": {}} | tool["input_schema"]  # OpenAI refuses an object schema that has none
    return {"name": tool["name"], "description": tool["description"], "parameters": schema}


def result_text(result: Block) -> str:
    """Neither API has a flag for a call that failed, so the text says so."""
    content = result["content"]
    text = content if isinstance(content, str) else text_of(content)
    return f"Error: {text}" if result.get("is_error") else text


def after_results(message: Message) -> list[Block]:
    """What a user message holds beside its results' text. Few servers take images in a result, so they come here."""
    blocks: list[Block] = []
    for block in message["content"]:
        if block["type"] != "tool_result":
            blocks.append(block)
        elif not isinstance(block["content"], str) and (images := of_type(block["content"], "image")):
            blocks += [{"type": "text", "text": f"From the result of {call_id(block['tool_use_id'])}:"}, *images]
    return [block for block in blocks if block["type"] in ("text", "image")]


def data_url(image: Block) -> str:
    return f"data:{image['source']['media_type']};base64,{image['source']['data']}"


def usage_of(prompt: Any, output: Any, details: dict[str, Any] | None) -> Usage:
    """Unlike Anthropic's, the count of the prompt includes what was read from the cache and written to it."""
    read, written = (int((details or {}).get(name) or 0) for name in ("cached_tokens", "cache_write_tokens"))
    return Usage(max(0, int(prompt or 0) - read - written), int(output or 0), read, written)
