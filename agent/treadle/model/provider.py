"""What a provider must do: take a request, stream a reply, and sort its failures into a few kinds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from treadle.config.settings import Effort
from treadle.events import STOPS, Block, Delta, Stop
from treadle.model.catalog import ModelInfo
from treadle.result import Usage

THINKING = ("thinking", "redacted_thinking")

Message = dict[str, Any]


@dataclass(frozen=True)
class Request:
    system: str
    tools: list[dict[str, Any]]
    messages: list[Message]
    for_summary: bool = False
    call_id: str = ""  # of the call that started the sub-agent that is asking


@dataclass(frozen=True)
class ModelChoice:
    name: str
    info: ModelInfo
    effort: Effort | None


@dataclass
class ReplyStream:
    """Where a provider reports a reply as it arrives. `usage` is billed even if the reply then breaks off."""

    emit: Callable[[Delta], None]
    usage: Usage = Usage()


@dataclass(frozen=True)
class Reply:
    content: list[Block]
    stop_reason: str
    usage: Usage = Usage()
    details: str = ""  # why the model refused
    malformed: list[int] = field(default_factory=list)  # which of `calls` had arguments that were not valid JSON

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

    @property
    def address(self) -> str:
        """Where requests go, for `treadle doctor`."""

    async def send(self, request: Request, model: ModelChoice, stream: ReplyStream) -> Reply:
        """Try once. Raises Transient, TooLong, Rejected, or for any other failure ModelError."""

    async def close(self) -> None: ...


class ModelError(Exception):
    """The API failed for good."""


class Transient(ModelError):
    """The request failed in a way that may pass. `wait` is how long the server asks us to hold off."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class Rejected(ModelError):
    """The API will never take this request as it stands. The other arguments say what it may be objecting to."""

    def __init__(
        self, message: str, *, thinking: bool = False, block: tuple[int, int] | None = None, images: bool = False
    ) -> None:
        super().__init__(message)
        self.thinking = thinking
        self.block = block  # the index of a message, and of a block in it
        self.images = images


class TooLong(ModelError):
    """The request doesn't fit the model's window, which the server may have stated."""

    def __init__(self, message: str, window: int | None = None) -> None:
        super().__init__(message)
        self.window = window
