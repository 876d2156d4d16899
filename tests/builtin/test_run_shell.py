import asyncio
import json
import subprocess

import pytest

from support.shells import Machine, every_tier, python, write
from treadle_tools.builtin.job import job
from treadle_tools.builtin.run_shell import run_shell
from treadle_tools.grants import Denied, Grant
from treadle_tools.output import Output, ToolError
from treadle_tools.sandbox import tiers


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    machine.allow = True
    return machine


def call(machine, command, tier=None, **arguments):
    async def session():
        async with machine.tools(tier) as use:
            return await use(run_shell, command=command, **arguments)

    return asyncio.run(session())


def asked(machine):
    return [(proposal.risk, proposal.widest.kind) for proposal in machine.asked]


def test_results(machine):
    write(machine.root / "old")
    assert call(machine, "true") == Output("[no output]", footer="[no output]")
    assert call(machine, "echo hi; exit 3") == Output(
        "hi\n[exit 3]", True, summary="exit 3", footer="[exit 3]", exit_code=3
    )
    assert call(machine, "touch a b; rm old").summary == "changed 2 files, deleted 1"
    assert machine.shown == ["hi\n"]


def test_a_time_out_keeps_the_output_and_the_effect(machine):
    output = call(machine, "echo go; touch a; sleep 30", timeout=0.5)
    assert output.is_error and output.text.startswith("go\n[Timed out after 0.5 s")
    assert output.summary == "timed out, changed 1 file"


@pytest.mark.parametrize("arguments", [{"command": " "}, {"command": "a\0"}, {"timeout": 0}, {"timeout": 120_000}])
def test_bad_arguments(machine, arguments):
    with pytest.raises(ToolError):
        call(machine, **{"command": "true"} | arguments)


@pytest.mark.parametrize(
    ("tier", "access", "questions"),
    [
        (None, "read", []),
        (None, "write", [("write", "commands")]),
        (None, "unconfined", [("irreversible", "unconfined")]),
        ("none", "read", [("write", "command")]),
        ("none", "unconfined", [("write", "command")]),
    ],
)
def test_what_the_gate_is_asked(machine, tier, access, questions):
    assert call(machine, "echo hi", tier, access=access).text == "hi"
    assert asked(machine) == questions


def test_with_no_sandbox_every_command_is_asked_about(machine, monkeypatch):
    monkeypatch.setattr(tiers, "candidates", lambda _: [])
    assert call(machine, "touch a", access="read").summary == "changed 1 file"
    assert asked(machine) == [("irreversible", "no-sandbox")]


def test_a_denied_command_does_not_run(machine):
    machine.allow = False
    with pytest.raises(Denied):
        call(machine, "touch a")
    assert not (machine.root / "a").exists()


def test_the_persons_edit_is_what_runs(machine):
    async def edit(proposal):
        return proposal.editable.replace("model", "person")

    machine.ask = edit
    assert call(machine, "echo model").text == "person\n[The user changed the command. What ran: echo person]"


def test_a_refused_host_is_reported_even_if_the_command_hides_it(machine):
    machine.allow = False
    command = python("import urllib.request as r; r.urlopen('http://a.example/')") + " 2>/dev/null; true"
    machine.grants.add(Grant("commands"))
    assert call(machine, command).text == "[The sandbox refused a connection. Not done (Connect to a.example:80)]"


@every_tier
def test_what_git_or_treadle_would_obey_changes_only_outside_the_sandbox(machine, tier):
    subprocess.run(["git", "init", "-q", machine.root], check=True, env=machine.env)
    config = machine.root / ".git/config"
    call(machine, "git config core.fsmonitor x; echo x > .git/hooks/pre-commit", tier)
    call(machine, "mkdir .treadle; echo 'mode = \"auto\"' > .treadle/config.toml", tier)
    assert "fsmonitor" not in config.read_text()
    assert not any((machine.root / name).exists() for name in (".git/hooks/pre-commit", ".treadle/config.toml"))
    call(machine, "git config core.fsmonitor x", tier, access="unconfined")
    assert "fsmonitor" in config.read_text()


def test_only_commands_that_read_overlap():
    calls = [{"access": "read"}, {"access": "read", "background": True}, {}]
    assert list(map(run_shell.reads_only, calls)) == [True, False, False]


def test_the_definitions_stay_short():
    definitions = [{"name": t.name, "description": t.description, "input_schema": t.schema} for t in (run_shell, job)]
    assert len(json.dumps(definitions, separators=(",", ":"))) < 1100
