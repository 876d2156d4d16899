"""Sorts what a server says has gone wrong into what is worth another try, what can be mended, and the rest."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from treadle.model.provider import Adjusted, ModelError, Rejected, Request, TooLong, Transient
from treadle.model.providers.optional import OptionalParts

# The APIs have no codes for most of what can be wrong with a request, so their words are matched.
_TOO_LONG = re.compile(
    r"(prompt|input)( is)? too long|context[ _](length|size|window|limit)|input token count.*exceeds", re.I
)
_STATED_WINDOW = re.compile(
    r"> (\d+) maximum|context size \((\d+) tokens|context length is (\d+)|tokens allowed \((\d+)\)", re.I
)
_STATED_OUTPUT = re.compile(r"max_tokens: (\d+) > (\d+)")
_BLOCK = re.compile(r"messages[.\[](\d+)\]?\.content[.\[](\d+)")
_ABOUT_THINKING = re.compile(
    r"bound to a different conversation|signature|thinking.{0,3} block|encrypted.content|'reasoning'", re.I
)
_TOO_MANY_IMAGES = re.compile(r"too (many|much) (images|media)|(maximum of|at most) \d+ image", re.I)
_OUT_OF_MONEY = re.compile(r"enforced_spend_limit_reached|insufficient_quota|billing")
# The status that an error in the middle of a stream would have had, by its type or code.
_STATUSES = {
    400: "invalid|validation|context_|image|policy",
    401: "authentication",
    403: "permission",
    429: "rate_limit|throttling",
}
_ADVICE = {401: " (check your credentials)", 402: " (check your credit)", 404: " (check --model and --base-url)"}


class Failure(Exception):
    """An error as a server sent it, in any API's shape. Status 200 is an error in the middle of a stream."""

    def __init__(self, status: int, body: object, headers: Mapping[str, str] | None = None) -> None:
        error = _innermost(body)
        code = error.get("code")
        nested = error.get("details"), error.get("metadata")
        details = {key: value for part in nested if isinstance(part, dict) for key, value in part.items()}
        self.kind = " ".join(str(word) for word in (error.get("type"), code, details.get("error_code")) if word)
        self.headers = headers or {}
        self.label = str(status) if status != 200 else self.kind or "in the stream"
        self.status = status if status != 200 else code if isinstance(code, int) else _status_of(self.kind)
        words = str(error.get("message") or error.get("detail") or body or "no reason given")
        extras = [f"({extra})" for extra in (error.get("param"), details.get("raw")) if extra]  # raw is OpenRouter's
        self.said = " ".join([words, *extras])[:1000]
        super().__init__(f"API error {self.label}: {self.said}")


def sort(failure: Failure, request: Request, optional: OptionalParts, *, renews_token: bool) -> ModelError:
    status = failure.status
    words = f"{failure.kind} {failure.said}"
    if status in (400, 404, 422, 500) and (adjusted := _adjust(failure, optional)):
        return adjusted
    if status in (400, 413, 422):
        optional.refusals.guessed.clear()  # leaving them out did not help
    if status == 413 and request.has_images:
        return Rejected(str(failure), images=True, too_many=True)
    if status == 413 or (status in (400, 422, 500) and _TOO_LONG.search(words)):
        stated = _STATED_WINDOW.search(words)
        return TooLong(str(failure), int(stated[stated.lastindex or 0]) if stated else None)
    message = f"{failure}{_ADVICE.get(status, '')}"
    if _OUT_OF_MONEY.search(failure.kind):
        return ModelError(message)
    if status in (400, 422):
        return _rejection(message + (" (use --provider openai)" if "/v1/responses" in words else ""), words)
    passing = status in (408, 409, 429) or status >= 500 or (status == 401 and renews_token)
    if not {"true": True, "false": False}.get(failure.headers.get("x-should-retry", ""), passing):
        return ModelError(message)
    return Transient(message, _wait(failure.headers), rate_limit=status == 429)


def _adjust(failure: Failure, optional: OptionalParts) -> Adjusted | None:
    if (stated := _STATED_OUTPUT.search(failure.said)) and int(stated[2]) != optional.refusals.max_output:
        optional.refusals.max_output = int(stated[2])
        return Adjusted(f"{failure}; going on with that limit")
    part = optional.give_up(failure.said)
    return Adjusted(f"{failure}; going on without {part}") if part else None


def _rejection(message: str, words: str) -> Rejected:
    block = _BLOCK.search(words)
    return Rejected(
        message,
        thinking=bool(_ABOUT_THINKING.search(words)),
        block=(int(block[1]), int(block[2])) if block and "cache_control" not in words else None,
        images="image" in words.lower(),
        too_many=bool(_TOO_MANY_IMAGES.search(words)),
    )


def _innermost(body: object) -> dict[str, Any]:
    """Gemini puts its error in a list, and Ollama's is a bare string."""
    if isinstance(body, list) and body:
        return _innermost(body[0])
    if not isinstance(body, dict):
        return {"message": body}
    return _innermost(body["error"]) if body.get("error") else body


def _status_of(kind: str) -> int:
    return next((status for status, words in _STATUSES.items() if re.search(words, kind, re.I)), 503)


def _wait(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "")):
            return float(value) * unit
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    return None
