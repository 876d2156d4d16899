"""What a provider must do: take a request, stream a reply, and sort its failures into a few kinds."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from treadle.config.settings import Effort
from treadle.events import STOPS, Block, Delta, Stop
from treadle.model.catalog import ModelInfo
from treadle.result import Usage
from treadle_tools.frozen import frozen

THINKING = ("thinking", "redacted_thinking")
# A reply from another API than Messages opens with a thinking block that has this key. It holds what that API wants
# back: its name under "api", the "model", whether it is "bound" to the conversation so far, and the API's own fields.
NATIVE = "native"

Message = dict[str, Any]
# For a "search", the server searches the web before it replies. "keep_warm" only reads the cache, to keep it alive.
Purpose = Literal["step", "summary", "search", "keep_warm"]


@frozen
class Request:
    system: str
    tools: list[dict[str, Any]]
    messages: list[Message]
    purpose: Purpose = "step"
    call_id: str = ""  # of the call that is asking: one that started a sub-agent, or a search
    session: str = ""  # lets the server route a session's requests to one cache
    max_output: int | None = None  # tokens, where the budget allows fewer than the model does
    expected: Usage = Usage()  # an estimate of its prompt's tokens, if the request before is still in the cache

    @property
    def has_images(self) -> bool:
        return any(has_image(block) for message in self.messages for block in message["content"])


def has_image(block: Block) -> bool:
    inner = block.get("content")
    return block["type"] == "image" or (
        block["type"] == "tool_result" and isinstance(inner, list) and any(map(has_image, inner))
    )


@frozen
class ModelChoice:
    name: str
    info: ModelInfo
    effort: Effort | None


@dataclass
class ReplyStream:
    """Where a provider reports a reply as it arrives. It may be billed even if it then breaks off."""

    emit: Callable[[Delta], None]
    usage: Usage = Usage()
    chars: int = 0  # of the reply so far
    begun: asyncio.Event = field(default_factory=asyncio.Event)  # set at the server's first event


@frozen
class Reply:
    content: list[Block]
    stop_reason: str
    usage: Usage = Usage()
    details: str = ""  # why the model refused
    malformed: dict[int, str] = field(default_factory=dict)  # what is wrong with the arguments of each of these `calls`
    cost: float | None = None  # dollars. A provider sets it if the server states the charge, and `Model` if not
    metered: bool = True  # the server gave the usage
    served_by: str = ""  # the model, as the server names it
    searches: int = 0
    sources: dict[str, str] = field(default_factory=dict)  # the title of each address that the searches found

    @property
    def stop(self) -> Stop:
        return STOPS.get(self.stop_reason, "unknown")

    @property
    def calls(self) -> list[Block]:
        return [block for block in self.content if block["type"] == "tool_use"]

    @property
    def text(self) -> str:
        return "".join(block["text"] for block in self.content if block["type"] == "text")


class Provider(Protocol):
    """One wire protocol. `Model` does the retrying."""

    async def send(self, request: Request, model: ModelChoice, stream: ReplyStream) -> Reply:
        """Try once. Raises Transient, Adjusted, TooLong, Rejected, or for any other failure ModelError."""

    async def close(self) -> None: ...


class ModelError(Exception):
    """The API failed for good."""


class Transient(ModelError):
    """The request failed in a way that may pass. `wait` is how long the server asks us to hold off."""

    def __init__(self, message: str, wait: float | None = None, *, rate_limit: bool = False) -> None:
        super().__init__(message)
        self.wait = wait
        self.rate_limit = rate_limit


class Adjusted(ModelError):
    """The server refused an optional part of the request, which the provider leaves out from now on."""


class Rejected(ModelError):
    """The API will never take this request as it stands. The other arguments say what it may be objecting to."""

    def __init__(
        self,
        message: str,
        *,
        thinking: bool = False,
        block: tuple[int, int] | None = None,
        images: bool = False,
        too_many: bool = False,
    ) -> None:
        super().__init__(message)
        self.thinking = thinking
        self.block = block  # the index of a message, and of a block in it
        self.images = images
        self.too_many = too_many  # the images are too many or too large together, rather than one being bad


class TooLong(ModelError):
    """The request doesn't fit the model's window, which the server may have stated."""

    def __init__(self, message: str, window: int | None = None) -> None:
        super().__init__(message)
        self.window = window
