import pytest

from support.scripted import Person
from support.server import call, shell
from treadle import Decision
from treadle.events import CallFinished, Presented

PLAN = "1. Write `a`.\n2. Test it."


@pytest.fixture
def present(monkeypatch):
    monkeypatch.setattr(Person, "can_ask", True)
    monkeypatch.setattr(Person, "interactive", True)


def offered(scripted):
    return {tool["name"] for tool in scripted.provider.requests[-1].tools}


def write():
    return call("write_file", path="a", content="x")


def test_with_nobody_there_the_plan_is_the_answer_and_nothing_changes(scripted):
    steps = shell("echo ran > $TMPDIR/x && cat $TMPDIR/x"), write(), call("propose_plan", plan=PLAN)
    result = scripted.run(*steps, mode="plan", verify="false")
    assert (result.status, result.answer, result.changed, result.steps) == ("done", PLAN, [], 3)
    assert [(done.outcome, done.text[:3]) for done in scripted.events(CallFinished)[:2]] == [
        ("ok", "ran"),
        ("denied", "Not"),
    ]
    assert "ask_user" not in offered(scripted) and scripted.saw("plan mode")


@pytest.mark.parametrize(("key", "asked"), [("a", 0), ("y", 1)])
def test_an_accepted_plan_is_carried_out_in_the_mode_chosen(scripted, present, key, asked):
    steps = call("propose_plan", plan=PLAN), write()
    result = scripted.run(*steps, mode="plan", answers=[key], decisions=[Decision(True)])
    assert (result.changed, len(scripted.person.proposals)) == (["a"], asked)
    assert scripted.saw("no longer read-only")


def test_a_plan_can_be_sent_back_and_edited(scripted, present):
    steps = call("propose_plan", plan=PLAN), call("propose_plan", plan="Second"), write()
    result = scripted.run(*steps, mode="plan", answers=["n", "Fewer steps", "e", "Mine", "a"])
    assert [event.text for event in scripted.events(Presented)] == [PLAN, "Second", "Mine"]
    first, second, _ = scripted.events(CallFinished)
    assert (first.text.endswith("Fewer steps"), second.text.endswith("Mine"), result.changed) == (True, True, ["a"])


def test_a_plan_that_gets_no_verdict_ends_the_turn(scripted, present):
    result = scripted.run([call("propose_plan", plan=PLAN), write()], mode="plan")
    assert (result.status, result.steps, result.changed) == ("done", 1, [])


def test_in_plan_mode_a_guarded_read_is_asked_about(scripted, tmp_path):
    (tmp_path / "notes").write_text("outside")
    scripted.run(call("read_file", path=str(tmp_path / "notes")), mode="plan", decisions=[Decision(True)])
    assert scripted.events(CallFinished)[0].text == "outside"


@pytest.mark.parametrize(
    ("options", "answers", "told"),
    [
        (["Red", "Blue"], ["option-1"], "The user answered: Blue"),
        (["Red", "Blue"], ["option-other", "Green"], "The user answered: Green"),
        (None, ["Any"], "The user answered: Any"),
        (["Red"], [], "The user gave no answer"),
    ],
)
def test_the_model_can_ask_a_person(scripted, present, options, answers, told):
    scripted.run(call("ask_user", question="Which colour?", options=options), answers=answers)
    assert scripted.events(CallFinished)[0].text.startswith(told)
    assert "propose_plan" not in offered(scripted)


def test_a_test_that_writes_runs_where_nothing_lasts(scripted, tmp_path, server):
    (outside := tmp_path / "granted").mkdir()
    (scripted.root / "a").write_text("mine\n")
    reach = f"curl -sm 5 -o /dev/null {server.url}/x && echo reached"
    command = f"mkdir build && echo built >> a && cat a; touch {outside}/b 2>&-; {reach}; true"
    result = scripted.run(
        shell(command, access="write"), mode="plan", allow_write=(outside,), allow_host=(server.url[7:],)
    )
    assert scripted.events(CallFinished)[0].text.startswith("mine\nbuilt\n[")
    assert (result.status, result.changed, result.denied, list(outside.iterdir())) == ("done", [], [], [])
    assert {path.name: path.read_text() for path in scripted.root.iterdir()} == {"a": "mine\n"}
