"""Reading the cache in a pause, with minutes made into fractions of a second."""

import asyncio

import pytest

from support.server import Failure, Reply, call, text
from treadle.core.frontend import Decision
from treadle.features import keep_warm
from treadle_tools.tool import tool

CACHED = {"input_tokens": 0, "output_tokens": 0, "cache_read_input_tokens": 100_000}
PERSON = {"decisions": [Decision(True)]}


@pytest.fixture(autouse=True)
def short_minutes(monkeypatch, server):
    monkeypatch.setattr(keep_warm, "MARGIN", keep_warm.LIFETIME - 0.02)
    server.otherwise = Reply([text("Done.")], usage=CACHED)


def reads(server):
    return [body for body in server.requests if body["max_tokens"] == 1]


async def pause(server, expected):
    """Until the reads that are expected have come, and then long enough for one too many."""
    async with asyncio.timeout(30):
        while len(reads(server)) < expected:
            await asyncio.sleep(0.01)
    await asyncio.sleep(0.2)


def test_a_long_call_is_bridged_by_the_same_request_which_the_turn_pays_for(session, server):
    @tool(access="read")
    async def slow() -> str:
        await pause(server, keep_warm.MAX_READS)
        return "At last."

    server.script(Reply([call("slow")], usage=CACHED))
    result = session.run(own=[slow], effort="high")
    assert reads(server)[:7] == [server.requests[0] | {"max_tokens": 1}] * 7
    assert server.requests[8]["max_tokens"] > 1 and len(server.requests[8]["messages"]) == 3
    assert (result.steps, result.cost_usd) == (2, pytest.approx(9 * 0.02))


@pytest.mark.parametrize(
    ("options", "script", "expected"),
    [
        (PERSON, [], 7),
        (PERSON | {"let_cache_expire": True}, [], 0),
        (PERSON, [Reply([text("Done.")], usage=CACHED | {"cache_read_input_tokens": 5000})], 0),
        (PERSON, [Reply([text("Done.")], usage=CACHED), "A miss."], 1),
        (PERSON, [Reply([text("Done.")], usage=CACHED), Failure(500)], 1),
        (PERSON | {"max_cost": 0.05}, [], 2),
    ],
)
def test_between_turns_it_goes_on_only_while_it_pays(session, server, options, script, expected):
    server.script(*script)
    session.run("Go.", lambda _: pause(server, expected), **options)
    assert len(reads(server)) == expected


@pytest.mark.parametrize(
    ("options", "change"),
    [
        (PERSON, lambda harness: harness.switch_session(None)),
        (PERSON, lambda harness: harness.model.switch("haiku")),
        ({}, lambda _: asyncio.sleep(0)),
    ],
    ids=["another session", "another model", "nobody there"],
)
def test_what_ends_it(session, server, options, change, monkeypatch):
    monkeypatch.setattr(keep_warm, "MAX_READS", 1000)
    counts = []

    async def count(_):
        await pause(server, 0)
        counts.append(len(reads(server)))

    session.run("Go.", lambda _: pause(server, len(options)), change, count, count, **options)
    assert counts[0] == counts[1]
