import asyncio

import pytest

from support.server import call
from treadle import Decision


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
