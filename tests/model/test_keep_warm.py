"""Reading the cache in a pause, with minutes made into fractions of a second."""

import asyncio

import pytest

from support.cache import Cache
from support.server import Failure, Reply, call, text
from treadle.core.frontend import Decision
from treadle.features import keep_warm
from treadle_tools.tool import tool

CACHED = {"input_tokens": 0, "output_tokens": 0, "cache_read_input_tokens": 100_000}
PERSON = {"decisions": [Decision(True)], "interactive": True}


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
    assert 7 <= round(session.harness.session.keep_warm_usd / 0.02, 3) <= len(reads(server))  # closing can take a pause


def test_a_delegates_cache_is_kept_until_it_ends(session, server, monkeypatch):
    monkeypatch.setattr(keep_warm, "_reads_that_pay", lambda info, usage: 1000 * (usage.input_tokens == 0))
    monkeypatch.setattr(keep_warm, "MARGIN", keep_warm.LIFETIME - 0.1)
    steps = iter([call("delegate", task="Wait."), Reply([call("run_shell", command="sleep 1")], usage=CACHED)])
    done = server.otherwise
    server.otherwise = lambda body: done if body["max_tokens"] == 1 else next(steps, done)
    counts = []

    async def count(_):
        await asyncio.sleep(0.3)
        counts.append(len(reads(server)))

    session.run("Go.", count, count)
    assert counts[0] == counts[1] > 0 and "Go." not in str(reads(server)[0]["messages"])


def test_a_refused_read_changes_no_later_request(session, server):
    refusal = Failure(400, "max_tokens must be greater than the thinking budget", "invalid_request_error")
    server.script(Reply([text("Done.")], usage=CACHED), refusal)
    session.run("Go.", lambda _: pause(server, 1), "Again.", **PERSON)
    assert server.requests[2]["max_tokens"] > 1 and all("thinking" in body for body in server.requests)


@pytest.mark.parametrize(
    ("options", "script", "expected"),
    [
        (PERSON, [], 7),
        (PERSON | {"let_cache_expire": True}, [], 0),
        (PERSON, [Reply([text("Done.")], usage=CACHED | {"cache_read_input_tokens": 5000})], 0),
        (PERSON, [Reply([text("Done.")], usage=CACHED), "A miss."], 1),
        (PERSON, [Reply([text("Done.")], usage=CACHED), Failure(500)], 1),
        (PERSON | {"max_cost": 0.05}, [], 2),
        (PERSON | {"max_steps": 1}, [], 7),
        (PERSON | {"model": "claude-opus-5"}, [], 5),  # a read is dearer beside a miss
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
        ({"decisions": [Decision(True)]}, lambda _: asyncio.sleep(0)),
    ],
    ids=["another session", "another model", "nobody stays"],
)
def test_what_ends_it(session, server, options, change, monkeypatch):
    monkeypatch.setattr(keep_warm, "_reads_that_pay", lambda *_: 1000)
    counts = []

    async def count(_):
        await pause(server, 0)
        counts.append(len(reads(server)))

    session.run("Go.", lambda _: pause(server, "interactive" in options), change, count, count, **options)
    assert counts[0] == counts[1]


def test_by_the_caches_rules_a_read_bridges_a_pause_and_the_next_turn_finds_it_all(session, server):
    session.run("One. " * 1000, "Two.", let_cache_expire=True)
    first, second = server.requests
    kept, lapsed = Cache(), Cache()
    written = kept.usage(first, 0)["cache_creation_input_tokens"]
    lapsed.usage(first, 0)
    assert kept.usage(first | {"max_tokens": 1}, 240)["cache_read_input_tokens"] == written > 2000
    assert [cache.usage(second, 500)["cache_read_input_tokens"] for cache in (kept, lapsed)] == [written, 0]
