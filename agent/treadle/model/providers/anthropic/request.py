"""Builds the body of a Messages request."""

from typing import Any

from treadle.config.settings import ProviderName
from treadle.model.cache import CACHED, mark
from treadle.model.catalog import claude_id
from treadle.model.provider import NATIVE, Message, ModelChoice, Request
from treadle.model.providers.optional import OptionalParts

_SEARCH = {"type": "web_search_20250305", "name": "web_search", "max_uses": 5}
_ABOUT_THINKING = r"^(?!.*(signature|\bblock|messages[.\[])).*(thinking|adaptive)"  # the field, and not a block

_BEDROCK_IDS = {
    "claude-haiku-4-5": "claude-haiku-4-5-20251001-v1:0",
    "claude-opus-4-5": "claude-opus-4-5-20251101-v1:0",
    "claude-opus-4-6": "claude-opus-4-6-v1",
}
# Bedrock holds all of max_tokens against the minute's quota as soon as a request starts.
_BEDROCK_OUTPUT = 32_000


def request_body(
    request: Request, model: ModelChoice, provider: ProviderName, optional: OptionalParts
) -> dict[str, Any]:
    max_tokens = min(model.info.max_output, optional.refusals.max_output or model.info.max_output)
    body: dict[str, Any] = {"model": model.name, "max_tokens": max_tokens, "stream": True}
    if provider == "bedrock":
        body |= _for_bedrock(model, max_tokens)
    if model.info.adaptive and optional.use("thinking", _ABOUT_THINKING):
        # Newer models make their remarks between calls as thinking, which is blank unless asked for.
        body["thinking"] = {"type": "adaptive"} | ({"display": "summarized"} if optional.use("display") else {})
    if effort := optional.effort(model.effort):
        body["output_config"] = {"effort": effort}
    if tools := list(optional.tools(request.tools)):
        # Otherwise the API holds a long argument back until it is whole, which looks like a stalled stream.
        eager = {"eager_input_streaming": True} if optional.use("eager_input_streaming") else {}
        body["tools"] = [tool | eager for tool in tools]
    if request.purpose == "search":
        body["tools"] = [_SEARCH]
    body["system"] = [{"type": "text", "text": request.system}]
    body["messages"] = messages = [_own(message) for message in request.messages]
    if request.purpose != "search" and optional.use("cache_control"):
        body["system"][0] |= CACHED
        mark(messages)
    return body


def is_foreign(message: Message) -> bool:
    """Whether it opens with a block that is for another API."""
    return NATIVE in message["content"][0]


def _own(message: Message) -> Message:
    return message | {"content": message["content"][1:]} if is_foreign(message) else message


def _for_bedrock(model: ModelChoice, max_tokens: int) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "max_tokens": min(max_tokens, _BEDROCK_OUTPUT * (2 if model.effort in ("xhigh", "max") else 1))
    }
    if model.name.startswith("claude-"):
        fields["model"] = f"global.anthropic.{_BEDROCK_IDS.get(claude_id(model.name) or '', model.name)}"
    if not model.info.version or model.info.version < (4, 7):
        fields["anthropic_version"] = "bedrock-2023-05-31"  # every model takes it, where the SDK's own needs 4.7
    return fields
