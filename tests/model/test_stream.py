import copy
import json
import random

import pytest

from support.server import Reply, call, events, text, thinking
from treadle.model.provider import ReplyStream, Transient
from treadle.model.providers.anthropic.stream import MessagesReader
from treadle.result import Usage


def accumulate(stream):
    accumulator = MessagesReader(ReplyStream(lambda _: None))
    for event in stream:
        accumulator.add(event)
    return accumulator.reply()


def test_interleaved_blocks_with_no_input_as_local_servers_send_them():
    def delta(index, **fields):
        return {"type": "content_block_delta", "index": index, "delta": fields}

    reply = accumulate(
        [
            {"type": "message_start", "message": {"usage": {"input_tokens": 5, "output_tokens": 1}}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "A"}},
            {"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "id": "x", "name": "n"}},
            delta(0, type="text_delta", text="b \ud83d"),
            delta(0, type="text_delta", text="\ude00 \udc80"),
            {"type": "novelty"},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 7}},
            {"type": "message_stop"},
        ]
    )
    assert reply.content == [text("Ab 😀 \ufffd"), {"type": "tool_use", "id": "x", "name": "n", "input": {}}]
    assert (reply.usage, reply.malformed) == (Usage(5, 7), {})


@pytest.mark.parametrize("arguments", ['{"a": 1', "[]", '{"a": NaN}', '{"a": 1e999}', '{"a": "\\ud800"}', "[" * 10**5])
def test_arguments_that_could_not_be_sent_back_are_malformed(arguments):
    reply = accumulate(events(Reply([call("a"), call("b") | {"input": arguments}], piece=5000), ""))
    assert (list(reply.malformed), reply.calls[1]["input"]) == ([1], {})


def test_a_mangled_stream_gives_a_reply_that_can_be_sent_back_or_asks_for_a_retry():
    rng = random.Random(1)
    clean = list(events(Reply([thinking("Hm."), text("Hello there."), call("t", a=[1, "é"])], piece=5), ""))
    junk = [None, 0, -1, 1.5, float("inf"), "", "\ud800", "text", "tool_use", [], {}, {"type": "text"}]
    outcomes = set()
    for _ in range(3000):
        stream = copy.deepcopy(clean)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(stream))
            holder, key = stream, at
            while isinstance(holder[key], dict) and holder[key] and rng.random() < 0.85:
                holder, key = holder[key], rng.choice(list(holder[key]))
            if rng.random() < 0.3:
                del holder[key]
            else:
                holder[key] = copy.deepcopy(rng.choice(junk))
        try:
            reply = accumulate(stream)
        except Transient:
            outcomes.add("retry")
            continue
        outcomes.add("reply")
        json.dumps(reply.content, allow_nan=False, ensure_ascii=False).encode()
        assert all(isinstance(call["input"], dict) and isinstance(call["name"], str) for call in reply.calls)
        assert isinstance(reply.text, str)
    assert outcomes == {"retry", "reply"}
