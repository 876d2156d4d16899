"""The messages that the model sees, folded from events. A live turn and a resumed log go through the same code."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from treadle import events
from treadle.events import Block, CallFinished, Event
from treadle.model.catalog import CHARS_PER_TOKEN
from treadle.model.provider import NATIVE, THINKING, Message, Request
from treadle.result import Result, Usage
from treadle_tools.output import Image

INTERRUPTED = "Interrupted: this call may have partly run. Check its effects before you repeat it."
NOT_RUN = "Not run: the turn was interrupted first."
REMOVED = "[Removed, because the API rejected it.]"
PRUNED = '[Pruned to save tokens. To see this result again, call recall with the query "{}".]'
EARLIER_THINKING = "earlier thinking"
THINKING_PRUNED = f'Your earlier thinking was pruned to save tokens. recall has it, under "{EARLIER_THINKING}".'

IMAGE_CHARS = 8000  # a screenshot takes about as many tokens as this much text
BLOCK_CHARS = 30  # for what wraps each block
_PARTS = {"tool_use": "tool calls", "tool_result": "tool results", "thinking": "thinking", "image": "attached images"}


class Transcript:
    """The system prompt, tools and messages of the next request. It changes only by `apply`."""

    def __init__(self) -> None:
        self.system = ""
        self.tools: list[dict[str, Any]] = []
        self.messages: list[Message] = []
        self.words: list[str] = []  # all that the user has said, which compaction carries over
        self.summary = ""  # the model's latest
        self.pruned: dict[str, str] = {}  # what was taken out, by the query that recalls it
        self.ended_at = 0.0  # the time at which the last turn ended, or else began
        self._sent = 0  # this many messages have been in a request, and never change again
        self._calls: dict[str, Block] = {}  # of the last reply, until all are answered
        self._started: set[str] = set()
        self._results: dict[str, Block] = {}
        self._ids: set[str] = set()
        self.old_calls: set[str] = set()  # the ids of those before the last turn
        self.chars_per_token = CHARS_PER_TOKEN  # of the model that it is sent to
        self._size = 0  # in characters
        self._counted = (0, 0)  # the API's last count, and the size that it was of

    @property
    def tokens(self) -> int:
        """The next request's size. The API's count is used only if larger, since a server may cut the prompt."""
        tokens, size = self._counted
        return max(int(self._size / self.chars_per_token), tokens + int((self._size - size) / self.chars_per_token))

    @property
    def frame_tokens(self) -> int:
        return self.estimate(self.system + json.dumps(self.tools))

    def estimate(self, content: list[Block] | str) -> int:
        return estimate(content, self.chars_per_token)

    def parts(self) -> dict[str, int]:
        """What fills the window, in tokens, scaled to agree with the API's own count."""
        parts = Counter({"system prompt": estimate(self.system), "tool definitions": estimate(json.dumps(self.tools))})
        for message in self.messages:
            for block in message["content"]:
                words = "your messages and notes" if message["role"] == "user" else "the model's words"
                parts[_PARTS.get(block["type"], words)] += estimate([block])
        return {name: size * self.tokens // parts.total() for name, size in parts.items() if size}

    def request(self, call_id: str = "", session: str = "") -> Request:
        cached = min(self._counted[0], self.tokens)
        expected = Usage(self.tokens - cached, cache_read_input_tokens=cached)
        messages = list(self.messages)
        return Request(self.system, self.tools, messages, call_id=call_id, session=session, expected=expected)

    def apply(self, event: Event) -> None:
        if isinstance(event, events.TurnStarted):
            self.old_calls = set(self._ids)
            self.ended_at = event.time
        match event:
            case events.TurnStarted() | events.Told(by="user"):
                self.words.append(event.text)
                self._add("user", [text_block(event.text), *event.attachments])
            case events.Told():
                self._add("user", [text_block(_as_note(event.text)), *event.attachments])
            case events.StepStarted():
                self._sent = len(self.messages)
            case events.Replied() if event.content:
                self._add("assistant", event.content)
                self._calls = {block["id"]: block for block in event.content if block["type"] == "tool_use"}
                self._ids.update(self._calls)
                self._counted = (event.usage.total_tokens, self._size)
            case events.CallStarted():
                self._started.add(event.id)
            case CallFinished() if event.id in self._calls:
                self._answer(event)
            case events.Framed():
                self.system = event.system
                self.tools = event.tools
                self._rewrite(self.messages)
            case events.Compacted():
                kept = self.messages[len(self.messages) - event.kept :]
                self.summary = event.summary or self.summary
                self._counted = (0, 0)
                self._rewrite([{"role": "user", "content": [text_block(event.opening)]}, *kept])
                still_named = {block.get("tool_use_id") for block in self._blocks()}
                self.pruned = {id: text for id, text in self.pruned.items() if id in still_named}
            case events.Pruned():
                self._prune(set(event.ids))
            case Result():
                self.ended_at += event.seconds
            case events.Repaired():
                self._rewrite(_without(self.messages, event.removed), unbound_too=True)

    def last_said(self, *notes: str) -> str | None:
        """Which of these notes the model was given last, if any."""
        sent = {_as_note(note): note for note in notes}
        texts = (block.get("text") for message in reversed(self.messages) for block in reversed(message["content"]))
        return next((sent[text] for text in texts if text in sent), None)

    def unanswered(self) -> list[CallFinished]:
        """The results that a stopped step still owes. With them the transcript is valid again."""
        return [
            CallFinished(id, call["name"], INTERRUPTED, True, summary="interrupted", outcome="interrupted")
            if id in self._started
            else CallFinished(id, call["name"], NOT_RUN, True, summary="not run", outcome="skipped")
            for id, call in self._calls.items()
            if id not in self._results
        ]

    def with_valid_ids(self, content: list[Block]) -> list[Block]:
        """The content as it came, unless a call's id is one that the API would reject. Local servers reuse them."""
        taken: set[str] = set()
        blocks = []
        for block in content:
            if block["type"] == "tool_use":
                id = re.sub(r"[^a-zA-Z0-9_-]", "_", block["id"])
                while not id or id in self._ids or id in taken:
                    id += f"_{len(self._ids) + len(taken)}"
                taken.add(id)
                block = block | {"id": id}
            blocks.append(block)
        return blocks

    def _blocks(self) -> Iterator[Block]:
        return (block for message in self.messages for block in message["content"])

    def _prune(self, ids: set[str]) -> None:
        def shortened(block: Block) -> Block:
            if (id := block.get("tool_use_id", "")) not in ids:
                return block
            self.pruned[id] = block["content"]
            return block | {"content": PRUNED.format(id)}

        thoughts = [block["thinking"] for block in self._blocks() if block.get("thinking")]
        self._rewrite([message | {"content": [*map(shortened, message["content"])]} for message in self.messages])
        if thoughts:
            self.pruned[EARLIER_THINKING] = "\n\n".join([self.pruned.get(EARLIER_THINKING, ""), *thoughts]).strip()
            self._add("user", [text_block(_as_note(THINKING_PRUNED))])

    def _answer(self, event: CallFinished) -> None:
        content = [text_block(event.text), *map(image_block, event.images)] if event.images else event.text
        result: Block = {"type": "tool_result", "tool_use_id": event.id, "content": content}
        self._results[event.id] = result | {"is_error": True} if event.is_error else result
        if len(self._results) == len(self._calls):
            self._add("user", [self._results[id] for id in self._calls])
            self._calls = {}
            self._started = set()
            self._results = {}

    def _add(self, role: str, content: list[Block]) -> None:
        self._size += _size(content)
        if len(self.messages) > self._sent and self.messages[-1]["role"] == role == "user":
            content = [*self.messages.pop()["content"], *content]
        self.messages.append({"role": role, "content": content})

    def _rewrite(self, messages: list[Message], *, unbound_too: bool = False) -> None:
        """Thinking that is signed over all that came before it can't survive a change to the past."""

        def survives(block: Block) -> bool:
            return block["type"] not in THINKING or not (unbound_too or block.get(NATIVE, {}).get("bound", True))

        kept = [(message["role"], list(filter(survives, message["content"]))) for message in messages]
        self.messages = []
        self._sent = 0
        self._size = _size(self.system + json.dumps(self.tools))
        for role, content in kept:
            if content:
                self._add(role, content)


def _as_note(text: str) -> str:
    # A note may quote a command's output, which must not be able to end the note and speak as the user.
    return f"<treadle>\n{text.replace('</treadle>', '</ treadle>')}\n</treadle>"


def text_block(text: str) -> Block:
    return {"type": "text", "text": text}


def image_block(image: Image) -> Block:
    return {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.data}}


def estimate(content: list[Block] | str, chars_per_token: float = CHARS_PER_TOKEN) -> int:
    """Roughly how many tokens some content takes."""
    return int(_size(content) / chars_per_token)


def _size(content: list[Block] | str) -> int:
    """Other scripts than Latin take more tokens to a character, much as they take more bytes."""
    if isinstance(content, str):
        return len(content) if content.isascii() else len(content.encode(errors="replace"))
    return sum(BLOCK_CHARS + _block_size(block) for block in content)


def _block_size(block: Block) -> int:
    if block["type"] == "image":
        return IMAGE_CHARS
    if block["type"] == "tool_result":
        return _size(block["content"])
    return _size(str(block.get("text") or block.get("thinking") or block.get("input") or ""))


def _without(messages: list[Message], places: list[tuple[int, int]]) -> list[Message]:
    """Empty the blocks at these places, keeping each call paired with its result."""
    messages = [{**message, "content": list(message["content"])} for message in messages]
    for message, index in places:
        content = messages[message]["content"]
        if content[index]["type"] == "tool_result":
            content[index] = content[index] | {"content": REMOVED}
        elif content[index]["type"] == "tool_use":
            content[index] = {"type": "tool_use", "id": content[index]["id"], "name": "removed", "input": {}}
        elif content[index]["type"] not in THINKING:
            content[index] = text_block(REMOVED)
    return messages
