"""What the Messages API rejects, as the scripted server enforces it."""

import base64
import hashlib
import io
import json
import re

_PLACES = {"eager_input_streaming": "tools.0.custom.", "display": "thinking.adaptive.", "cache_control": "system.0."}


class Invalid(Exception):
    def __init__(self, message, too_long=False):
        super().__init__(message)
        self.too_long = too_long


def unmarked(value):
    """Cache markers may move without changing the conversation."""
    if isinstance(value, list):
        return [unmarked(item) for item in value]
    if isinstance(value, dict):
        return {key: unmarked(item) for key, item in value.items() if key != "cache_control"}
    return value


def extends(later, earlier):
    """Whether one request is the other with more messages, which is what keeps the cache."""
    later, earlier = unmarked(later), unmarked(earlier)
    same_frame = all(later.get(key) == earlier.get(key) for key in ("system", "tools"))
    return same_frame and later["messages"][: len(earlier["messages"])] == earlier["messages"]


class Rules:
    def __init__(self, window=None):
        self.window = window  # in tokens of four characters
        self.refuses = ()  # fields that this deployment doesn't know
        self.paused = False  # whether a request may end in an assistant message, as after pause_turn

    @staticmethod
    def sign(prefix, block):
        return hashlib.sha256(f"{prefix}{block['thinking']}".encode()).hexdigest()

    def check(self, body):
        """Raise Invalid, or return the hash of the conversation, which new thinking is signed over."""
        encoded = json.dumps(body, default=vars)  # a scripted provider passes a whole Request
        if self.window and len(encoded) // 4 > self.window:
            raise Invalid(f"prompt is too long: {len(encoded) // 4} tokens > {self.window} maximum", too_long=True)
        _require(not {"temperature", "top_p", "top_k"} & body.keys(), "sampling parameters are not supported")
        _require(body.get("tool_choice", {"type": "auto"})["type"] in ("auto", "none"), "tool_choice: not supported")
        _require(body.get("thinking", {"type": "adaptive"})["type"] == "adaptive", "thinking.type: not supported")
        _require(encoded.count('"cache_control": {') <= 4, "at most 4 blocks may have cache_control")
        for field in self.refuses:
            _require(f'"{field}": ' not in encoded, f"{_PLACES.get(field, '')}{field}: Extra inputs are not permitted")
        _check_model(body)
        for index, tool in enumerate(body.get("tools", [])):
            _check_tool(tool, f"tools.{index}.custom")
        if '"type": "image"' in encoded:
            _check_images(body["messages"])
        messages = body["messages"]
        _require(messages and messages[0]["role"] == "user", "messages: the first must be the user's")
        _require(messages[-1]["role"] == "user" or self.paused, "this model does not support prefill")
        return self._check_messages(body)

    def _check_messages(self, body):
        digest = hashlib.sha256(_canonical([body.get("system"), body.get("tools")]))
        ids, owed = set(), []
        for m, message in enumerate(body["messages"]):
            content, prefix = message["content"], digest.hexdigest()
            _require(content, f"messages.{m}: content must be non-empty")
            answered = [block.get("tool_use_id") for block in content if block["type"] == "tool_result"]
            _require(sorted(answered) == sorted(owed), f"messages.{m}: tool_use ids and tool_result blocks don't pair")
            leading = content[: len(answered)]
            _require(all(block["type"] == "tool_result" for block in leading), f"messages.{m}: results must come first")
            owed = [block["id"] for block in content if block["type"] == "tool_use"]
            _require(len(set(owed) - ids) == len(owed), f"messages.{m}: tool_use ids must be unique")
            ids.update(owed)
            for b, block in enumerate(content):
                self._check_block(block, f"messages.{m}.content.{b}", prefix)
                digest.update(message["role"].encode() + _canonical(block))
        _require(not owed, "tool_use ids were found without tool_result blocks")
        return digest.hexdigest()

    def _check_block(self, block, where, prefix):
        if block["type"] == "text":
            _require(block["text"].strip(), f"{where}: text content blocks must contain non-whitespace text")
        elif block["type"] == "thinking":
            _require("cache_control" not in block, f"{where}: thinking can't carry cache_control")
            signed = block.get("signature") == self.sign(prefix, block)
            _require(signed, f"{where}: this thinking block is bound to a different conversation")
        elif block["type"] == "tool_use":
            _require(re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), f"{where}.id: bad pattern")
            _require(isinstance(block.get("input"), dict), f"{where}.input: must be an object")
        elif block["type"] == "tool_result":
            inner = block.get("content")
            parts = [{"type": "text", "text": inner}] if isinstance(inner, str) else inner or []
            only_text = parts and all(part["type"] == "text" for part in parts)
            _require(only_text or not block.get("is_error"), f"{where}: an error needs content, and only text")
            for part in parts:
                self._check_block(part, where, prefix)


def _check_model(body):
    model = body.get("model", "")
    effort = body.get("output_config", {}).get("effort")
    if re.search(r"4[-.]5", model) and "claude" in model:
        _require("thinking" not in body, "adaptive thinking is not supported on this model")
        _require(effort in ((None, "low", "medium", "high") if "opus" in model else (None,)), "effort: not supported")
        _require(body["max_tokens"] <= 64_000, f"max_tokens: {body['max_tokens']} > 64000, which is the maximum")
    _require(effort != "xhigh" or not re.search(r"4[-.]6", model), "This model does not support effort level 'xhigh'")


def check_bedrock(model, body):
    """Older models have ids of their own, and take only the older version of the API."""
    _require(not re.search(r"(haiku-4-5|opus-4-5|opus-4-6)$", model), "The provided model identifier is invalid.")
    if re.search(r"-4-[56]|application-inference-profile", model):
        _require(body["anthropic_version"] == "bedrock-2023-05-31", "Invalid API version")


def _check_tool(tool, where):
    _require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool["name"]), f"{where}.name: bad pattern")
    if tool.get("type", "").startswith("web_search_"):
        return
    schema = tool["input_schema"]
    properties = schema.get("properties", {})
    plain = schema.get("type") == "object" and not {"oneOf", "anyOf", "allOf"} & schema.keys()
    _require(plain, f"{where}.input_schema: must be a plain object")
    named = all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in properties)
    _require(named, f"{where}.input_schema.properties: Property keys should match pattern")
    tuples = any(isinstance(value, dict) and isinstance(value.get("items"), list) for value in properties.values())
    _require(not tuples, f"{where}.input_schema: JSON schema is invalid. It must match JSON Schema draft 2020-12")


def images_in(messages):
    blocks = [block for message in messages for block in message["content"]]
    inner = [part for block in blocks if isinstance(block.get("content"), list) for part in block["content"]]
    return [block["source"] for block in blocks + inner if block["type"] == "image"]


def _check_images(messages):
    from PIL import Image

    sources = images_in(messages)
    for source in sources if len(sources) > 20 else ():
        size = Image.open(io.BytesIO(base64.b64decode(source["data"]))).size
        # The place is not one of the request's own, as has been seen.
        _require(
            max(size) <= 2000,
            "messages.1.content.318.image.source.base64.data: At least one of the image dimensions exceed max allowed "
            "size for many-image requests: 2000 pixels",
        )


def cache_hit(later, earlier):
    """Whether `later` finds all that `earlier` cached, by looking 20 blocks back from each of its marks."""

    def marks(body):
        blocks = [block for message in body["messages"] for block in message["content"]]
        return [index for index, block in enumerate(blocks) if "cache_control" in block]

    return extends(later, earlier) and any(0 <= mark - marks(earlier)[-1] < 20 for mark in marks(later))


def _require(condition, message):
    if not condition:
        raise Invalid(message)


def _canonical(value):
    try:
        return json.dumps(unmarked(value), sort_keys=True, ensure_ascii=False, allow_nan=False).encode()
    except ValueError as error:
        raise Invalid(f"the request body is not valid JSON: {error}") from None
