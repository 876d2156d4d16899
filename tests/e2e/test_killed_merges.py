"""Killing Treadle in a race or an apply never leaves a tree that undo can't mend. KILL_ROUNDS asks for more rounds."""

import os
import random
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from support.command import wait_for
from support.projects import contents
from support.server import shell

ROUNDS = int(os.environ.get("KILL_ROUNDS", 1))
FILES = 300
WORK = "sed -i s/old/new/ src/*; rm src/?5; mkdir -p made/deep; cp src/1* made/deep; ln -s src link"
ON_TIER = """\
import sys
from treadle_tools.sandbox import tiers
tier, every = sys.argv.pop(1), tiers.candidates
tiers.candidates = lambda _: [entry for entry in every("auto") if entry[0] == tier]
from treadle.cli.launch import main
main()
"""


def kill_and_undo(treadle, chance, tier, *arguments):
    """Half of the kills come as the workspace begins to change, and the others at any time."""
    before = contents(treadle.workspace)
    command = [sys.executable, "-c", ON_TIER, tier, *arguments]
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(command, cwd=treadle.workspace, env=treadle.env, **quiet) as process:
        if chance.random() < 0.5:
            source = treadle.workspace / "src"
            stamp = source.stat().st_mtime_ns
            wait_for(lambda: source.stat().st_mtime_ns != stamp, 90)
            time.sleep(chance.uniform(0, 0.02))
        else:
            with suppress(subprocess.TimeoutExpired):
                process.wait(chance.uniform(0, 2))
        process.kill()
    time.sleep(0.1)  # for its commands to be ended
    if contents(treadle.workspace) != before:
        said = treadle.run("undo", "--yes")
        assert contents(treadle.workspace) == before, said.stdout + said.stderr


@pytest.fixture
def chance(treadle):
    for number in range(FILES):
        treadle.write(f"src/{number}", f"old {number}\n")
    return random.Random(1)


@pytest.mark.parametrize("tier", ["bubblewrap", "landlock"])
def test_in_a_race(treadle, server, chance, tier):
    def reply(request):
        if len(request["messages"]) == 1:
            return shell(WORK + chance.choice(["", "; touch wrong"]) * (len(server.requests) % 3 == 1))
        return "Done."

    server.otherwise = reply
    for _ in range(ROUNDS):
        kill_and_undo(treadle, chance, tier, "-p", "Go.", "--mode", "auto", "--race", "3", "--verify", "! ls wrong")


def test_in_an_apply(treadle, server, chance):
    server.otherwise = lambda request: shell(WORK.partition("; ln")[0]) if len(request["messages"]) == 1 else "Done."
    for _ in range(ROUNDS):
        kill_and_undo(treadle, chance, "bubblewrap", "apply", treadle.task("--draft")["draft"], "--yes")


def kill_in_the_second_run(treadle, server, *options):
    """The agent changes, adds and deletes a test. Returns the workspace before, and with that work."""
    treadle.write("tests/changed", "one\ntwo\nthree\nfour\n")
    treadle.write("tests/deleted", "old\n")
    before = contents(treadle.workspace)
    server.script(shell("echo five >> tests/changed; echo new > tests/added; rm tests/deleted"))
    check = "grep five tests/changed || { touch second.tmp; sleep 30; }"
    arguments = ("--mode", "auto", "--verify", check, *options)
    with treadle.start("--task", "Go.", *arguments) as process:
        try:
            wait_for(lambda: any(treadle.workspace.parent.rglob("second.tmp")))
        finally:
            process.kill()
    return before, {"tests/changed": before["tests/changed"] + b"five\n", "tests/added": b"new\n", "second.tmp": b""}


def test_in_a_checks_second_run_the_agents_tests_come_back_and_are_still_the_agents(treadle, server):
    _, worked = kill_in_the_second_run(treadle, server)
    result = treadle.task("--continue", "--verify", "grep five tests/changed")
    assert (result["status"], contents(treadle.workspace)) == ("unverified", worked)


def test_in_a_checks_second_run_one_undo_takes_the_whole_turn_back(treadle, server):
    before, worked = kill_in_the_second_run(treadle, server)
    treadle.run("undo", "--yes")
    assert contents(treadle.workspace) == before
    treadle.run("redo", "--yes")
    assert contents(treadle.workspace) == worked


def test_in_a_checks_second_run_the_users_later_edit_stays(treadle, server):
    _, worked = kill_in_the_second_run(treadle, server)
    treadle.write("tests/changed", "mine\n")
    said = treadle.run("diff").stderr
    assert contents(treadle.workspace) == worked | {"tests/changed": b"mine\n"}
    assert Path(said.strip().rpartition(" is in ")[2], "tests/changed").read_bytes() == worked["tests/changed"]


@pytest.mark.parametrize("resumed", [False, True])
def test_in_a_checks_second_run_a_draft_keeps_its_tests(treadle, server, resumed):
    _, worked = kill_in_the_second_run(treadle, server, "--draft")
    draft = treadle.run("drafts").stdout.split()[0]
    if resumed:
        server.script(shell("grep five tests/changed"))
        treadle.task("--resume", draft)
        assert "five" in str(server.requests[-1]["messages"][-1])
    treadle.run("apply", draft, "--yes")
    assert contents(treadle.workspace) == worked
