"""Claude's prompt cache, in any API that reaches it: where a request is marked, and how agents share what it writes."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from treadle.model.provider import Message, ModelChoice, ReplyStream, Request

CACHED = {"cache_control": {"type": "ephemeral"}}
WORTH_WAITING = 0.02  # dollars that writing would cost beyond reading
MAX_WAIT = 30  # seconds


def mark(messages: list[Message], *also: int) -> None:
    """Ask for caching up to the last message, the one that ended the request before, and those at `also`.

    The server looks for a cached prefix only 20 blocks back from a mark, and a step of many calls adds more than that.
    The marks go on blocks, which every provider takes, and not at the top level of the request.
    """
    replies = (place for place in range(len(messages) - 1, 0, -1) if messages[place]["role"] == "assistant")
    for place in {*also, next(replies, 0) - 1, -1}:
        content = messages[place]["content"]
        *rest, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if messages[place]["role"] != "assistant":
            messages[place] = messages[place] | {"content": [*rest, last | CACHED]}


class CacheSharing:
    """Lets agents that start together, such as a race's attempts, pay once for the prompt that they have in common.

    The cache can be read only once the reply to the request that wrote it has begun.
    """

    def __init__(self) -> None:
        self._sent: dict[asyncio.Event, tuple[Request, ModelChoice]] = {}  # by the event of the reply's beginning

    @asynccontextmanager
    async def turn_to_send(self, request: Request, model: ModelChoice, stream: ReplyStream) -> AsyncIterator[None]:
        """Waits while another request is writing what this one could read."""
        if self._sent:
            with suppress(TimeoutError):
                async with asyncio.timeout(MAX_WAIT):
                    while begun := self._writer_for(request, model):
                        await begun.wait()
        self._sent[stream.begun] = (request, model)
        try:
            yield
        finally:
            del self._sent[stream.begun]
            stream.begun.set()

    def _writer_for(self, request: Request, model: ModelChoice) -> asyncio.Event | None:
        if not (model.info.claude and (price := model.info.price)):
            return None
        for begun, (other, others_model) in self._sent.items():
            if not begun.is_set() and (others_model.name, others_model.effort) == (model.name, model.effort):
                tokens = _shared_tokens(request, other, model.info.chars_per_token)
                if price.of_a_miss(tokens) >= WORTH_WAITING:
                    return begun
        return None


def _shared_tokens(request: Request, other: Request, chars_per_token: float) -> int:
    """Of what both might have to write. Past their first step, each has its own prefix in the cache already."""
    if (request.system, request.tools) != (other.system, other.tools):
        return 0
    if request.messages == other.messages:
        return request.expected.prompt_tokens
    is_first_step = len(request.messages) == len(other.messages) == 1
    return int(len(request.system + json.dumps(request.tools)) / chars_per_token) if is_first_step else 0
