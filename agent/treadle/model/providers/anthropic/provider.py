"""Sends one request through the SDK, and sorts its failures into those worth another try and the rest."""

import asyncio
import json
import re
from itertools import count
from typing import Any

import anthropic
import httpx2

from treadle.config.settings import Settings
from treadle.model.provider import ModelChoice, ModelError, Rejected, Reply, ReplyStream, Request, TooLong, Transient
from treadle.model.providers.anthropic.connect import sdk_client
from treadle.model.providers.anthropic.request import request_body
from treadle.model.providers.anthropic.stream import Accumulator

_TOO_LONG = re.compile(r"(prompt|input) is too long|exceed_context_size|context (length|size|window)", re.I)
_STATED_WINDOW = re.compile(r"> (\d+) maximum|context size \((\d+) tokens")
_BLOCK = re.compile(r"messages[.\[](\d+)\]?\.content[.\[](\d+)")
_ABOUT_THINKING = re.compile(r"bound to a different conversation|signature|thinking.{0,3} block", re.I)
_FINAL_IN_STREAM = ("invalid_request_error", "authentication_error", "permission_error", "billing_error")
_ADVICE = {401: " (check your credentials)", 404: " (check --model and --base-url)"}


class AnthropicProvider:
    """A `Provider` for the Messages API."""

    def __init__(self, settings: Settings) -> None:
        self._client = sdk_client(settings)
        self._name = settings.provider
        self._idle_timeout = settings.idle_timeout
        # With lazy imports, this is what loads the streaming code: here, rather than on the loop.
        self._stream_class = anthropic.AsyncStream[object]

    @property
    def address(self) -> str:
        return f"{self._client.base_url.scheme}://{self._client.base_url.netloc.decode()}"

    async def close(self) -> None:
        await self._client.close()

    async def send(self, request: Request, model: ModelChoice, stream: ReplyStream) -> Reply:
        accumulator = Accumulator(stream.emit)
        try:
            return await self._post(request_body(request, model, self._name), accumulator)
        finally:
            stream.usage = accumulator.usage

    async def _post(self, body: dict[str, Any], accumulator: Accumulator) -> Reply:
        counted = count(1)
        try:
            # Plain dicts in and out: the SDK's typed stream parses a call's whole input again at every delta.
            stream = await self._client.post(
                "/v1/messages", body=body, cast_to=object, stream=True, stream_cls=self._stream_class
            )
            async with stream:
                async for event in stream:
                    accumulator.add(event)
                    if next(counted) % 32 == 0:
                        await asyncio.sleep(0)  # a burst that is all in the buffer must not keep keys waiting
        except anthropic.APIStatusError as error:
            raise self._sort(error) from None
        except (anthropic.APITimeoutError, httpx2.TimeoutException):
            raise Transient(f"no answer in time (the limit of silence is {self._idle_timeout:g} s)") from None
        except (anthropic.APIConnectionError, httpx2.TransportError) as error:
            cause = str(error.__cause__ or error) or "connection lost"
            raise Transient(f"connection to {self._client.base_url.netloc.decode()} failed: {cause}") from None
        except (json.JSONDecodeError, UnicodeDecodeError):
            raise Transient("the server sent an event that is not JSON") from None
        except anthropic.AnthropicError as error:
            raise ModelError(str(error)) from None
        return accumulator.reply()

    def _sort(self, error: anthropic.APIStatusError) -> ModelError:
        status = error.status_code
        headers = error.response.headers
        said = (error.api_message or error.message)[:1000]
        label = error.type if status == 200 else status  # 200 is an error event in the middle of a stream
        message = f"API error {label}: {said}{_ADVICE.get(status, '')}"
        invalid = status == 400 or error.type == "invalid_request_error"
        if status == 413 or (invalid and _TOO_LONG.search(f"{error.type} {said}")):
            stated = _STATED_WINDOW.search(said)
            return TooLong(message, int(stated[1] or stated[2]) if stated else None)
        if invalid:
            return _rejection(message)
        passing = status in (408, 409, 429) or status >= 500 or (status == 200 and error.type not in _FINAL_IN_STREAM)
        # The SDK has dropped an expired token by now, and the next request fetches a new one.
        passing |= status == 401 and getattr(self._client, "credentials", None) is not None
        passing = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), passing)
        if not passing or error.error_code == "enforced_spend_limit_reached":
            return ModelError(message)
        wait = headers.get("retry-after", "")
        return Transient(message, float(wait) if re.fullmatch(r"\d+(\.\d+)?", wait) else None)


def _rejection(message: str) -> Rejected:
    """The API has no codes for what is wrong with a request, so its words are matched."""
    if "cache_control" in message:
        return Rejected(message)
    block = _BLOCK.search(message)
    return Rejected(
        message,
        thinking=bool(_ABOUT_THINKING.search(message)),
        block=(int(block[1]), int(block[2])) if block else None,
        images="image" in message.lower(),
    )
