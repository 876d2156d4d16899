"""Builds the body of a Chat Completions request, with the habits of the server that it goes to."""

from typing import Any

from treadle.config.settings import ProviderName
from treadle.events import Block
from treadle.model.cache import mark
from treadle.model.provider import Message, ModelChoice, Request
from treadle.model.providers.openai import blocks
from treadle.model.providers.optional import OptionalParts

API = "chat"
NO_IMAGE = "[An image, which this model can't see.]"
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # Google's word for another's call
_NOT_TAKEN = r"(?=.*(unsupported|not (supported|permitted|allowed)|unknown|unrecognized|extra input))"
_MISSING = r"(?=.*(missing|must be passed|required))"
_NO_VISION = (
    r"variant .image_url|image_url is only supported|support (image|vision|multimodal)|image input|not a multimodal"
)


def request_body(
    request: Request, model: ModelChoice, dialect: ProviderName, optional: OptionalParts
) -> dict[str, Any]:
    body: dict[str, Any] = {"model": model.name, "stream": True}
    if optional.use("stream_options", "stream_options|include_usage"):
        body["stream_options"] = {"include_usage": True}
    # vLLM and OpenRouter refuse a limit that doesn't fit beside the prompt, and with none they use what room is left.
    if optional.use("an output limit", r"max_(completion_)?tokens|in the (completion|output)"):
        old_name = dialect != "openai" and optional.use("max_tokens", "use .?max_completion_tokens")
        body["max_tokens" if old_name else "max_completion_tokens"] = model.info.max_output
    if effort := optional.effort(model.effort):
        body |= {"reasoning": {"effort": effort}} if dialect == "openrouter" else {"reasoning_effort": effort}
    if dialect == "openai" and request.session:
        body["prompt_cache_key"] = request.session
    if tools := list(optional.tools(request.tools)):
        body["tools"] = [{"type": "function", "function": blocks.function_of(tool)} for tool in tools]
    messages: list[Message] = [{"role": "system", "content": request.system}]
    for message in request.messages:
        messages += (
            _user(message, optional) if message["role"] == "user" else _assistant(message, model, dialect, optional)
        )
    if model.info.claude and optional.use("cache_control"):
        mark(messages, 0)
    return body | {"messages": messages}


def _user(message: Message, optional: OptionalParts) -> list[Message]:
    messages: list[Message] = [
        {"role": "tool", "tool_call_id": blocks.call_id(result["tool_use_id"]), "content": blocks.result_text(result)}
        for result in blocks.of_type(message["content"], "tool_result")
    ]
    rest = blocks.after_results(message)
    if blocks.of_type(rest, "image") and optional.use("images", _NO_VISION):
        messages.append({"role": "user", "content": [_part(block) for block in rest]})
    elif rest:  # a string, which every server takes
        messages.append({"role": "user", "content": "\n\n".join(block.get("text", NO_IMAGE) for block in rest)})
    return messages


def _part(block: Block) -> Block:
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": blocks.data_url(block)}}
    return {"type": "text", "text": block["text"]}


def _assistant(message: Message, model: ModelChoice, dialect: ProviderName, optional: OptionalParts) -> list[Message]:
    native = blocks.native_of(message, API, model.name)
    sent: Message = {"role": "assistant", "content": blocks.text_of(message["content"])}
    if (name := native.get("field")) and optional.use("earlier reasoning", rf"^{_NOT_TAKEN}.*messages.*\b{name}\b"):
        sent[name] = message["content"][0]["thinking"]
    if details := native.get("details"):
        sent["reasoning_details"] = details
    calls = [_call(call) for call in blocks.of_type(message["content"], "tool_use")]
    if not calls:
        return [sent] if sent["content"] else []
    for call, extra in zip(calls, native.get("extras", ()), strict=False):
        if extra:
            call["extra_content"] = extra
    # DeepSeek and Gemini want their reasoning with every call, even one that another model made.
    if "reasoning_content" not in sent and (
        dialect == "deepseek" or not optional.use("calls that have no reasoning", rf"^{_MISSING}.*reasoning_content")
    ):
        sent["reasoning_content"] = ""
    if "extra_content" not in calls[0] and (
        dialect == "gemini" or not optional.use("unsigned calls", rf"^{_MISSING}.*thought.?signature")
    ):
        calls[0]["extra_content"] = _UNSIGNED
    return [sent | {"tool_calls": calls}]


def _call(call: Block) -> dict[str, Any]:
    function = {"name": call["name"], "arguments": blocks.arguments_of(call)}
    return {"id": blocks.call_id(call["id"]), "type": "function", "function": function}
