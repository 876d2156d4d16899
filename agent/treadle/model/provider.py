"""A request to the model, and what can come of it."""

from dataclasses import dataclass, field
from typing import Any

from treadle.events import Block
from treadle.result import Usage

THINKING = ("thinking", "redacted_thinking")
# Stop reasons of Treadle's own, under which a cost is logged that has no reply to show for it.
SUMMARY, BROKEN = "compaction", "broken"

Message = dict[str, Any]


@dataclass(frozen=True)
class Request:
    system: str
    tools: list[dict[str, Any]]
    messages: list[Message]
    for_summary: bool = False


@dataclass(frozen=True)
class Reply:
    content: list[Block]
    stop_reason: str
    usage: Usage = Usage()
    details: str = ""  # why the model refused
    malformed: list[int] = field(default_factory=list)  # which of `calls` had arguments that were not valid JSON

    @property
    def calls(self) -> list[Block]:
        return [block for block in self.content if block["type"] == "tool_use"]

    @property
    def text(self) -> str:
        return "".join(block["text"] for block in self.content if block["type"] == "text")


class ModelError(Exception):
    """The API failed for good."""


class Transient(ModelError):
    """The request failed in a way that may pass. `wait` is how long the server asks us to hold off."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class Rejected(ModelError):
    """The API will never take this request as it stands."""


class TooLong(Rejected):
    """The request doesn't fit the model's window."""


def sendable(text: str) -> str:
    """Replace lone surrogates, which odd file names leave in text and which no request can carry."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
