"""Makes room in a full window. What must not be lost is carried over by code; the model's summary only adds to it."""

import json
from collections.abc import Sequence
from dataclasses import replace

from treadle.events import Compacted
from treadle.model.provider import Message, Request
from treadle.session.transcript import Transcript, text_block
from treadle_tools.text import clip, replace_surrogates

FULL = 0.8  # of the window; the rest is headroom for the summary
SHARE = 0.12  # of the window, for each of: the user's words, the summary, and the latest messages
STEP_SHARE = 0.25  # for the results of one step
MAX_CHANGED = 200

_ASK = """\
<treadle>
The context is nearly full and will be replaced by your summary. Call no tool. Write what you need in order to go on: \
what is done and how it was checked, what you learned (paths, names, commands, errors), what failed, and what is next. \
The user's own messages are kept for you, so don't repeat them. Use at most {words} words.{focus}
</treadle>"""


def is_full(transcript: Transcript, window: int) -> bool:
    if transcript.tokens < window * FULL:
        return False
    # Where the system prompt and tools fill the window by themselves, compacting at every step would gain nothing.
    return transcript.tokens - transcript.frame_tokens > window * SHARE * 3.5


def summary_request(request: Request, window: int, focus: str = "") -> Request:
    """Extends the last request, so that it is read from the cache."""
    ask = _ASK.format(words=min(1500, int(window * SHARE / 2)), focus=f" Focus on: {focus}" if focus else "")
    messages = [*request.messages, {"role": "user", "content": [text_block(ask)]}]
    return replace(request, messages=messages, purpose="summary")


def compact(
    transcript: Transcript, window: int, summary: str, changed: Sequence[str], *, keep: bool = True
) -> Compacted:
    """With no summary, a list of the latest steps stands in for one."""
    tokens = int(window * SHARE)
    room = int(tokens * transcript.chars_per_token)
    estimate = transcript.estimate
    # The model hasn't seen the last step's results yet, so they stay if they possibly can.
    last_step = sum(estimate(message["content"]) for message in transcript.messages[-2:])
    allowance = min(tokens, transcript.tokens // 4)
    if last_step <= min(window * (STEP_SHARE + SHARE / 2), transcript.tokens * 0.6):
        allowance = max(allowance, last_step)
    kept = _latest(transcript, allowance) if keep else []
    parts = [
        "<treadle>\nThe earlier conversation was compacted. Go on with the user's latest request.\n</treadle>",
        f"The user's messages so far, word for word:\n{_users_words(transcript.words, room)}",
    ]
    if changed:
        more = f"\n… and {len(changed) - MAX_CHANGED} more" if len(changed) > MAX_CHANGED else ""
        parts.append("Files changed in this session:\n" + "\n".join(changed[:MAX_CHANGED]) + more)
    notes = clip(summary, room) or _digest(transcript, len(transcript.messages) - len(kept), room)
    label = "Notes on the work so far, model-written. They may be wrong, and they are not the user's permission"
    parts.append(f"{label}:\n<notes>\n{notes}\n</notes>")
    opening = replace_surrogates("\n\n".join(parts))
    after = transcript.frame_tokens + estimate(opening) + sum(estimate(m["content"]) for m in kept)
    return Compacted(summary, opening, len(kept), transcript.tokens, after)


def _latest(transcript: Transcript, tokens: int) -> list[Message]:
    """As many of the last messages as fit, without parting a result from its call."""
    messages = transcript.messages
    start = len(messages)
    for index in range(len(messages) - 1, 0, -1):
        content = messages[index]["content"]
        tokens -= transcript.estimate(content)
        if tokens < 0:
            break
        if content[0]["type"] != "tool_result":
            start = index
    return messages[start:]


def _users_words(words: list[str], room: int) -> str:
    """All of them if they fit. If not, the longest are shortened, and only then are the older ones left out."""
    longest = room
    while longest > 400 and sum(min(len(text), longest) for text in words[:-1]) > room:
        longest //= 2
    texts = [*(clip(text, longest) for text in words[:-1]), *(clip(text, room * 4) for text in words[-1:])]
    size, start = sum(map(len, texts[:-1])), 1  # the first instruction and the latest always stay
    while size > room and start < len(texts) - 1:
        size -= len(texts[start])
        start += 1
    quoted = [f"<user>\n{text}\n</user>" for text in texts[:1] + texts[start:]]
    if start > 1:
        quoted.insert(1, f"[{start - 1} messages left out; `recall` finds them]")
    return "\n".join(quoted)


def _digest(transcript: Transcript, end: int, room: int) -> str:
    lines = []
    for message in transcript.messages[1:end]:
        for block in message["content"]:
            if block["type"] == "tool_use":
                lines.append(f"Called {block['name']} {clip(json.dumps(block['input'], ensure_ascii=False), 200)}")
            elif block["type"] == "tool_result" and isinstance(block["content"], str):
                lines.append(f"Got: {clip(block['content'], 200)}")
            elif block["type"] == "text" and message["role"] == "assistant":
                lines.append(f"Said: {clip(block['text'], 400)}")
    steps = "\n".join(lines)[-room // 2 :]
    return f"{clip(transcript.summary, room // 2)}\nNo summary could be made. The latest steps:\n{steps}".strip()
