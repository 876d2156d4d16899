"""Builds the body of a Responses request. The server keeps nothing, so each one holds the whole conversation."""

from typing import Any

from treadle.events import Block
from treadle.model.provider import Message, ModelChoice, Request
from treadle.model.providers.openai import blocks
from treadle.model.providers.optional import OptionalParts

API = "responses"
MIN_OUTPUT = 16  # tokens; the API takes no lower limit

Item = dict[str, Any]


def request_body(request: Request, model: ModelChoice, optional: OptionalParts) -> dict[str, Any]:
    body: dict[str, Any] = {"model": model.name, "instructions": request.system, "stream": True, "store": False}
    if optional.use("max_output_tokens"):
        body["max_output_tokens"] = max(MIN_OUTPUT, model.info.max_output)
    if request.session and optional.use("prompt_cache_key"):
        body["prompt_cache_key"] = request.session
    if optional.use("encrypted reasoning", r"encrypted content is not supported|['\"`(]include\b"):
        body["include"] = ["reasoning.encrypted_content"]
    if optional.use("reasoning", r"(parameter|field|argument)\W+reasoning\b(?!\.)|\(reasoning\)"):
        summary = "auto" if optional.use("reasoning summaries", r"reasoning.summar") else None
        fields = {"summary": summary, "effort": optional.effort(model.effort)}
        if reasoning := {name: value for name, value in fields.items() if value}:
            body["reasoning"] = reasoning
    if request.purpose == "search":
        body["tools"] = [{"type": "web_search"}]
    elif tools := list(optional.tools(request.tools)):
        body["tools"] = [{"type": "function", **blocks.function_of(tool), "strict": False} for tool in tools]
    body["input"] = [
        item
        for message in request.messages
        for item in (_user(message) if message["role"] == "user" else _assistant(message, model.name, optional))
    ]
    return body


def _user(message: Message) -> list[Item]:
    items: list[Item] = [
        {
            "type": "function_call_output",
            "call_id": blocks.call_id(result["tool_use_id"]),
            "output": blocks.result_text(result),
        }
        for result in blocks.of_type(message["content"], "tool_result")
    ]
    parts = [_part(block) for block in blocks.after_results(message)]
    return [*items, {"role": "user", "content": parts}] if parts else items


def _part(block: Block) -> Item:
    if block["type"] == "image":
        return {"type": "input_image", "image_url": blocks.data_url(block), "detail": "auto"}
    return {"type": "input_text", "text": block["text"]}


def _assistant(message: Message, model: str, optional: OptionalParts) -> list[Item]:
    """The items as they came, if this model made them. If not, reasoning and the items' ids are left out together."""
    calls = blocks.of_type(message["content"], "tool_use")
    native = blocks.native_of(message, API, model).get("items")
    if native and optional.use("earlier reasoning", r"not persisted|item with id.*not found"):
        ids = (blocks.call_id(call["id"]) for call in calls)  # the transcript makes them unique
        return [item | {"call_id": next(ids)} if item["type"] == "function_call" else item for item in native]
    items: list[Item] = [
        {
            "type": "function_call",
            "call_id": blocks.call_id(call["id"]),
            "name": call["name"],
            "arguments": blocks.arguments_of(call),
        }
        for call in calls
    ]
    said: Item = {"role": "assistant", "content": blocks.text_of(message["content"])}
    # Without it, OpenAI's models can take a remark between calls for a final answer.
    if model.startswith("gpt-") and optional.use("phase", r"\bphase\b"):
        said["phase"] = "commentary" if calls else "final_answer"
    return [said, *items] if said["content"] else items
