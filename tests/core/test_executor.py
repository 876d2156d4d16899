"""The loop, and what it does with each kind of reply."""

import asyncio

import pytest

from support.server import call, text
from treadle import tool
from treadle.core.executor import CUT_TEXT, NUDGE
from treadle.events import CallFinished, Told
from treadle.model.provider import ModelError, Reply


def test_a_turn_is_steps_until_a_reply_makes_no_call(scripted):
    result = scripted.run(call("write_file", path="a", content="x\n"), call("read_file", path="a"), "It holds x.")
    assert (result.status, result.answer, result.steps, result.changed) == ("done", "It holds x.", 3, ["a"])
    step = ["step_started", "replied", "call_started", "call_finished", "step_finished"]
    last = ["step_started", "replied", "step_finished", "result"]
    types = [event.type for event in scripted.person.events if event.type != "notice"]
    assert types == ["framed", "turn_started", "told", *step, *step, *last]


def test_an_answer_that_was_cut_off_is_joined(scripted):
    assert scripted.run(Reply([text("One, ")], "max_tokens"), "two.").answer == "One, two."
    assert scripted.events(Told)[1:] == [Told(CUT_TEXT)]


@pytest.mark.parametrize(
    ("replies", "status"),
    [
        ([Reply([text("a")], "max_tokens")] * 4, "limit"),
        ([Reply([], "refusal")], "refused"),
        ([Reply([text("a")], "novelty")], "error"),
        ([Reply([], "schema_enforcement_failed")] * 4, "error"),
        ([ModelError("down")], "error"),
    ],
)
def test_other_ends(scripted, replies, status):
    result = scripted.run(*replies)
    assert (result.status, result.answer, result.steps) == (status, None, len(replies))


def test_each_call_says_how_it_went(scripted):
    (scripted.root / "unread").write_text("x")
    calls = [
        call("list_files"),
        call("read_file", path="missing"),
        call("read_file", path="/etc/passwd"),
        call("write_file", path="unread", content="y"),
        call("no_such_tool"),
    ]
    scripted.run(calls, Reply([call("list_files")], "max_tokens"))
    by_id = sorted(scripted.events(CallFinished), key=lambda result: result.id)
    assert [(result.kind, result.outcome) for result in by_id] == [
        ("search", "ok"),
        ("read", "failed"),
        ("read", "denied"),
        ("edit", "skipped"),
        ("other", "failed"),
        ("other", "skipped"),
    ]


def test_reads_overlap_and_a_write_waits_for_them(scripted):
    both, order = asyncio.Barrier(2), []

    @tool(access="read")
    async def look() -> None:
        await asyncio.wait_for(both.wait(), 5)
        order.append("look")

    @tool
    def change() -> None:
        order.append("change")

    scripted.run([call("look"), call("look"), call("change")], own=[look, change])
    assert order == ["look", "look", "change"]


def test_an_interrupt_leaves_a_transcript_that_the_api_accepts(scripted):
    @tool
    async def hang() -> None:
        harness.interrupt()
        await asyncio.sleep(60)

    async def session():
        async with harness:
            return [(await harness.run_turn(prompt)).status for prompt in ("One.", "Two.")]

    harness = scripted.harness(own=[hang])
    scripted.script([call("hang"), call("list_files")])
    assert asyncio.run(session()) == ["interrupted", "done"]
    assert [result.outcome for result in scripted.events(CallFinished)] == ["interrupted", "skipped"]


def test_a_loop_gets_a_nudge_and_then_ends_the_turn(scripted):
    result = scripted.run(*(call("list_files") for _ in range(9)))
    assert (result.status, result.reason, result.steps) == ("limit", "stuck", 5)
    assert scripted.events(Told)[1:] == [Told(NUDGE)]
