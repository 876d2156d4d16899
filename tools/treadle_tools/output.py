"""What a tool hands back: a part for the model, and a part for the screen."""

from dataclasses import field
from typing import Any, Literal, TypedDict

from treadle_tools.frozen import frozen

MAX_RESULT = 50_000  # bytes of one built-in tool's result

Arguments = dict[str, Any]
ToolKind = Literal["read", "search", "edit", "execute", "fetch", "other"]


class ToolError(Exception):
    """A failure that the model can act on. The message says what to try next."""


class Skipped(ToolError):
    """The call did nothing, for a reason that lies in the conversation and not in its arguments."""


@frozen
class Image:
    media_type: str
    data: str  # base64


@frozen
class Edit:
    """One hunk of a change to a text file. Both texts include the lines around it; a new file's `old` is empty."""

    path: str
    line: int  # where `new` starts
    old: str
    new: str


class Facts(TypedDict, total=False):
    """What a tool found, before it was worded for the model. Shell hooks are given these."""

    content: str  # the lines read, listed, matched or printed, with no remark of Treadle's
    total: int  # files that a listing found, or bytes of a page
    status: int  # of an HTTP response
    job: str  # the id of the one that was started
    reply: Any  # an MCP server's


@frozen
class Output:
    """A call's result. The model gets `text` and `images`, and the other fields are for front ends."""

    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    summary: str = ""  # a few words for the trace: "12 lines", "exit 1, changed 2 files"
    diff: str = ""
    edits: tuple[Edit, ...] = ()
    footer: str = ""  # the end of `text`, where that only repeats the summary
    exit_code: int | None = None  # of a command that failed
    ran_with: Arguments | None = None  # the arguments that the user changed, with their new values
    facts: Facts | None = field(default=None, compare=False)
