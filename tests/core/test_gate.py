import asyncio

import pytest

from support.scripted import Person
from support.server import call, shell
from treadle import Decision
from treadle.core.gate import Gate
from treadle.events import CallFinished, Decided
from treadle.session.timeline import timeline
from treadle_tools.grants import Denied, Grant, Grants, Proposal
from treadle_tools.output import Edit

EDIT = Proposal("edit_file", "write", "Edit a", Grant("edits"))
HOST = Proposal("run_shell", "irreversible", "Connect", Grant("host", "example.com:443"))
READ = Proposal("read_file", "irreversible", "Read /x/y", Grant("read", "/x/y"))
ALL_YES = [Decision(True)] * 3
EVERY_GRANT = [Grant("tool", "edit_file"), Grant("host", "example.com"), Grant("read", "/x")]


def outcome(gate, proposal):
    asked = len(gate.frontend.proposals)
    try:
        asyncio.run(gate.ask(proposal))
    except Denied:
        return "refused"
    return "asks" if len(gate.frontend.proposals) > asked else "runs"


def gate_for(mode, grants=(), decisions=ALL_YES):
    return Gate(mode, Grants(grants), Person(decisions), lambda event: None)


@pytest.mark.parametrize(
    ("mode", "grants", "expected"),
    [
        ("read-only", [], ["refused", "refused", "refused"]),
        ("read-only", EVERY_GRANT, ["refused", "runs", "runs"]),
        ("ask", [], ["asks", "asks", "asks"]),
        ("ask", EVERY_GRANT, ["runs", "runs", "runs"]),
        ("auto", [], ["runs", "asks", "asks"]),
        ("auto", [Grant("tool", "run_shell"), Grant("tool", "read_file")], ["runs", "asks", "asks"]),
    ],
)
def test_the_mode_then_the_grants_then_a_person(mode, grants, expected):
    gate = gate_for(mode, grants)
    assert [outcome(gate, proposal) for proposal in (EDIT, HOST, READ)] == expected


def test_always_holds_and_yes_does_not():
    gate = gate_for("ask", decisions=[Decision(True), Decision(True, always=True)])
    assert [outcome(gate, HOST) for _ in range(3)] == ["asks", "asks", "runs"]


@pytest.mark.parametrize(("decisions", "blocked"), [([Decision(False)], False), ([], True)])
def test_only_a_denial_that_nobody_decided_on_blocks(decisions, blocked):
    gate = gate_for("auto", decisions=decisions)
    assert outcome(gate, HOST) == "refused"
    assert (gate.blocked, [denial.flag for denial in gate.denied]) == (blocked, ["--allow-host example.com:443"])


def test_an_edit_of_what_cannot_be_edited_is_a_no():
    assert outcome(gate_for("auto", decisions=[Decision(True, edited="other")]), HOST) == "refused"


def test_a_verdict_belongs_to_its_call(scripted):
    calls = [call("read_file", path="a"), call("read_file", path="/etc/passwd")]
    (scripted.root / "a").write_text("x" * 3_000_000)  # still being read when the other is refused
    scripted.run(calls)
    assert [event.call_id for event in scripted.events(Decided)] == [calls[1]["id"]]
    [turn] = timeline(scripted.person.events)
    assert [shown.verdict for shown in turn.calls] == ["", "refused"]


def test_what_the_user_changed_is_in_the_result(scripted):
    calls = [call("write_file", path="a", content="mine\n"), call("remember", text="mine")]
    scripted.run(calls, mode="ask", decisions=[Decision(True, edited="theirs")] * 2)
    assert [proposal.call_id for proposal in scripted.person.proposals] == [block["id"] for block in calls]
    assert [(result.edited, result.edits, result.ran_with) for result in scripted.events(CallFinished)] == [
        (True, (Edit("a", 1, "", "theirs"),), None),
        (True, (), {"text": "theirs"}),
    ]


def test_always_allows_the_kind_of_change_that_was_asked_about_and_no_other(scripted):
    edits = [call("write_file", path=name, content="x") for name in "ab"]
    commands = [shell("touch c"), shell("touch d"), shell("true", access="unconfined")]
    result = scripted.run(*edits, *commands, mode="ask", decisions=[Decision(True, always=True, widen=True)] * 3)
    assert [proposal.widest.kind for proposal in scripted.person.proposals] == ["edits", "commands", "unconfined"]
    assert result.changed == ["a", "b", "c", "d"]


def test_a_kept_grant_lies_outside_the_project_and_holds_in_later_runs(scripted, treadle, server):
    scripted.run(call("write_file", path="a", content="x"), mode="ask", decisions=[Decision(True, keep=True)])
    assert [path.name for path in scripted.root.iterdir()] == ["a"]
    server.script(call("write_file", path="b", content="x"), shell("touch c"))
    result = treadle.task(mode="ask")
    assert (result["changed"], [denial["tool"] for denial in result["denied"]]) == (["b"], ["run_shell"])
    next(treadle.home.rglob("grants.json")).write_text('{"version": 1, "grants": [{"kind": "all"}]}')
    assert "grants.json is damaged" in treadle.run("--task", "Go.").stderr


@pytest.mark.parametrize("mode", ["read-only", "ask"])
def test_a_command_that_declares_no_access_runs_as_a_read_where_it_can_have_no_more(scripted, mode):
    result = scripted.run(call("run_shell", command="echo $((6 * 7))"), mode=mode)
    assert (result.status, scripted.events(CallFinished)[0].text) == ("done", "42")
    result = scripted.run(call("run_shell", command="touch a"), mode=mode)
    assert (result.status, [denial.flag for denial in result.denied]) == ("blocked", ["--mode auto"])
    assert not (scripted.root / "a").exists()


@pytest.mark.parametrize("sandbox", ["auto", "landlock"])
@pytest.mark.linux
def test_words_in_the_output_of_such_a_command_are_no_denial(scripted, sandbox):
    said = "echo 'Mend: permission denied on a read-only disk; connection refused'"
    result = scripted.run(
        call("run_shell", command=said), call("run_shell", command="echo read-only; false"), mode="ask", sandbox=sandbox
    )
    assert (result.status, result.denied) == ("done", [])
