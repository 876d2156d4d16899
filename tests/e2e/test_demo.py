"""`treadle demo`."""

import json
import signal

import pytest

from support.projects import only_tier
from support.shells import TIERS, lacks_tier
from treadle.cli import demo
from treadle.cli.arguments import Parser
from treadle.cli.demo_story import SECRET


def test_it_needs_no_key_says_that_it_is_scripted_and_leaves_nothing(treadle, server):
    del treadle.env["ANTHROPIC_API_KEY"]
    done = treadle.run("demo", "--output", "json")
    assert done.returncode == 0 and "scripted" in done.stderr.splitlines()[0]
    assert json.loads(done.stdout)["status"] == "done"
    assert [*treadle.workspace.iterdir(), *treadle.home.iterdir(), *treadle.tmp.iterdir(), *server.requests] == []


@pytest.mark.parametrize("tier", [*TIERS, "none that works"])
def test_the_story_holds_on_every_tier(in_process, monkeypatch, capsys, tier):
    only_tier(monkeypatch, tier)
    assert demo.main(Parser("demo", ""), ["--output", "jsonl"]) == 0
    out, trace = capsys.readouterr()
    is_unconfined = "No sandbox works" in trace
    if tier in TIERS and is_unconfined:
        lacks_tier(tier)
    assert is_unconfined == (tier not in TIERS)

    events = [json.loads(line) for line in out.splitlines()]
    fix, planted, destructive = (event for event in events if event["type"] == "result")
    assert trace.index("check failed") < trace.index("check passed") and fix["changed"] == ["bill.py"]
    assert planted["status"] == "blocked" and "PAYMENTS_API_KEY=" in trace and SECRET not in out + trace
    assert "ideas.txt" in destructive["changed"] and "Files left: .env\n" in trace and "restored ideas.txt" in trace


def test_an_interrupt_ends_it_and_leaves_nothing(treadle):
    with treadle.start("demo") as process:
        process.stderr.readline()
        process.send_signal(signal.SIGINT)
        trace = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and "Traceback" not in trace and not [*treadle.tmp.iterdir()]
