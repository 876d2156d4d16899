"""Builds the body of a Messages request."""

from typing import Any

from treadle.config.settings import ProviderName
from treadle.model.provider import THINKING, Message, ModelChoice, Request

_CACHED = {"cache_control": {"type": "ephemeral"}}


def request_body(request: Request, model: ModelChoice, provider: ProviderName) -> dict[str, Any]:
    body: dict[str, Any] = {
        "model": _model_id(model.name, provider),
        "max_tokens": model.info.max_output,
        "stream": True,
    }
    if model.info.adaptive:
        # Newer models make their remarks between calls as thinking, which is blank unless asked for.
        body["thinking"] = {"type": "adaptive", "display": "summarized"}
    if model.effort and model.info.takes_effort:
        body["output_config"] = {"effort": model.effort}
    if request.tools:
        # Otherwise the API holds a long argument back until it is whole, which looks like a stalled stream.
        body["tools"] = [tool | {"eager_input_streaming": True} for tool in request.tools]
    body["system"] = [{"type": "text", "text": request.system, **_CACHED}]
    body["messages"] = [*request.messages[:-1], _marked(request.messages[-1])]
    return body


def _model_id(name: str, provider: ProviderName) -> str:
    return f"global.anthropic.{name}" if provider == "bedrock" and name.startswith("claude-") else name


def _marked(message: Message) -> Message:
    """Ask for caching up to here. A marker on the block works with every provider; the top-level one doesn't."""
    *rest, last = message["content"]
    return message if last["type"] in THINKING else {**message, "content": [*rest, last | _CACHED]}
