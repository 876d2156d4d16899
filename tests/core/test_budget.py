import asyncio

import pytest

from support.server import call, text
from treadle import Decision
from treadle.model.provider import Reply
from treadle.result import Usage


def reads(count):
    return [call("read_file", path=str(number)) for number in range(count)]


@pytest.mark.parametrize(
    ("limit", "reason"), [({"max_steps": 3}, "steps"), ({"max_tokens": 250}, "tokens"), ({"max_cost": 0.0015}, "cost")]
)
def test_each_budget_ends_the_turn(scripted, limit, reason):
    result = scripted.run(*reads(9), **limit)
    assert (result.status, result.reason, result.steps) == ("limit", reason, 3)


def test_time_cuts_a_request_short(scripted):
    result = scripted.run(lambda request: asyncio.sleep(60), max_seconds=0.05)
    assert (result.status, result.reason) == ("limit", "seconds")


def test_a_yes_allows_as_much_again(scripted):
    result = scripted.run(*reads(9), max_steps=2, answers=["y", "n"])
    assert (result.status, result.steps, len(scripted.person.questions)) == ("limit", 4, 2)


def test_waiting_for_a_person_is_free(scripted):
    slow_yes = asyncio.sleep(1.2, Decision(True))
    options = {"mode": "ask", "tools": ("remember",), "max_seconds": 1}
    assert scripted.run(call("remember", text="x"), decisions=[slow_yes], **options).status == "done"


def test_a_sub_agent_spends_from_the_same_budget_and_cannot_ask_for_more(scripted):
    delegate = call("delegate", task="Look.")
    scripted.script(*reads(9), agent=delegate)
    result = scripted.run(delegate, max_steps=4, answers=["n"])
    assert (result.status, result.steps, len(scripted.person.questions)) == ("limit", 4, 1)


@pytest.mark.parametrize("limit", [{"max_cost": 0.5}, {"max_cost": 5}, {"max_tokens": 300_000}])
def test_agents_that_run_at_once_overshoot_by_one_step_at_most(scripted, limit):
    step = Usage(1000, 100_000)

    async def dear(request):
        await asyncio.sleep(0.01)
        return Reply([call("list_files")], "tool_use", Usage(100, min(step.output_tokens, request.max_output)))

    delegates = [call("delegate", task="Look.") for _ in range(8)]
    for delegate in delegates:
        scripted.script(*[dear] * 9, agent=delegate)
    result = scripted.run(delegates, **limit)
    assert result.status == "limit"
    assert result.cost_usd <= limit.get("max_cost", 10) + 2.01
    assert result.usage.total_tokens <= limit.get("max_tokens", 10**9) + step.total_tokens


@pytest.mark.parametrize(("limit", "count"), [({}, 8), ({"max_cost": 2}, 8), ({"max_cost": 0.5}, 3)])
def test_requests_overlap_while_the_budget_has_room(scripted, limit, count):
    all_there = asyncio.Barrier(count)

    async def meet(request):
        await all_there.wait()
        return "Met."

    delegates = [call("delegate", task="Look.") for _ in range(count)]
    for delegate in delegates:
        scripted.script(meet, agent=delegate)
    assert scripted.run(delegates, max_seconds=20, **limit).status == "done"


def test_a_reply_that_its_share_cut_short_is_followed_by_one_of_full_length(scripted):
    both_there = asyncio.Barrier(2)

    async def cut_short(request):
        await both_there.wait()
        return Reply([text("Half")], "max_tokens", Usage(100, 10))

    delegates = [call("delegate", task="Look.") for _ in range(2)]
    for delegate in delegates:
        scripted.script(cut_short, agent=delegate)
    assert scripted.run(delegates, max_cost=2, max_seconds=20).status == "done"
    limits = [request.max_output for request in scripted.provider.requests]
    share = min(limits[1:3])  # either may be sent first
    assert 20_000 < share < 25_000 and sorted(limits) == [share, *[128_000] * 5]
