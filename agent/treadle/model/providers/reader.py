"""What reading a stream is like in every API: events go in, and a reply that can be sent back comes out."""

import json
import time
from abc import ABC, abstractmethod
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any, Literal

from pydantic_core import from_json

from treadle.events import Block, Delta
from treadle.model.provider import THINKING, Reply, ReplyStream, Transient
from treadle_tools.text import replace_surrogates

_Kind = Literal["text", "thinking", "call"]
_HOLD_SECONDS = 0.02  # nobody reads a call's arguments as they stream, so a burst of pieces is passed on as one
_MALFORMED = (LookupError, TypeError, AttributeError, ValueError, OverflowError)
CUT_SHORT = "the stream ended before the reply did"


class Reader(ABC):
    """One reply in the making, in time linear in its length. Give it each event with `add`, then take the `reply`."""

    def __init__(self, stream: ReplyStream) -> None:
        self.whole = False  # the reply has ended, and nothing that follows can undo it
        self._stream = stream
        self._shown: list[tuple[_Kind, str, str]] = []  # pieces to pass on: each one's kind, tool and text
        self._hold_until = 0.0
        self._faults: list[str] = []  # for each call, what is wrong with its arguments

    def add(self, event: Any) -> None:
        self._stream.begun.set()
        held = len(self._shown)
        try:
            self._add(event)
        except _MALFORMED as error:
            raise Transient(f"the server sent a malformed event ({error!r})") from None
        new = self._shown[held:]
        is_more_arguments = new and all(kind == "call" and text for kind, _, text in new)
        if self.whole or not is_more_arguments or time.monotonic() > self._hold_until:
            self._pass_on()  # out here, so that a fault in a front end is not taken for the server's

    def reply(self) -> Reply:
        try:
            reply = self._reply()
            # The API sends blank text, yet won't take it back.
            content = [block for block in reply.content if block["type"] != "text" or block["text"].strip()]
            content = json.loads(replace_surrogates(json.dumps(content, ensure_ascii=False, allow_nan=False)))
        except _MALFORMED as error:
            raise Transient(f"the server sent a malformed reply ({error!r})") from None
        if all(block["type"] in THINKING for block in content):
            content = []
        malformed = {index: fault for index, fault in enumerate(self._faults) if fault}
        return replace(reply, content=content, usage=self._stream.usage, malformed=malformed)

    @abstractmethod
    def _add(self, event: Any) -> None: ...

    @abstractmethod
    def _reply(self) -> Reply:
        """Raises Transient if the stream broke off."""

    def _pass_on(self) -> None:
        shown, self._shown = self._shown, []
        for (kind, tool), pieces in groupby(shown, itemgetter(0, 1)):
            text = "".join(piece[2] for piece in pieces)
            self._stream.emit(Delta(kind, replace_surrogates(text), replace_surrogates(tool)))
        self._hold_until = time.monotonic() + _HOLD_SECONDS

    def _show(self, kind: _Kind, text: object, tool: str = "") -> str:
        piece = string(text)
        self._stream.chars += len(piece)
        self._shown.append((kind, tool, piece))
        return piece

    def _call(self, id: object, name: object, arguments: str) -> Block:
        """Call this once for each of the reply's calls, in order."""
        value, fault = parse_arguments(arguments)
        self._faults.append(fault)
        return {"type": "tool_use", "id": string(id), "name": string(name), "input": value}


def parse_arguments(text: str) -> tuple[dict[str, Any], str]:
    """A call's arguments, or none and what is wrong with them.

    A raw tab or line end in a string can mean only one thing, so it is taken. A bad escape is not mended: in
    `C:\\new\\dir` the other backslash would quietly become a line end.
    """
    try:
        value = json.loads(text, strict=False) if text.strip() else {}
        from_json(json.dumps(value, allow_nan=False))  # what can't be sent back or stored must not get into the history
    except json.JSONDecodeError as error:
        near = replace_surrogates(text[max(0, error.pos - 40) : error.pos + 20])
        return {}, f"{error.msg.removesuffix(' at')} at character {error.pos}, near: {near}"
    except (ValueError, RecursionError):
        return {}, "they hold NaN, an infinite number, half a surrogate pair, or too deep a nesting"
    return (value, "") if isinstance(value, dict) else ({}, "they don't start with {")


def string(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected text, got {type(value).__name__}")
    return value
