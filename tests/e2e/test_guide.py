"""The commands of docs/guide.md, run as the page has them."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from support.projects import commit_all, git
from support.server import call
from support.terminal import Terminal

GUIDE = (Path(__file__).parents[2] / "docs/guide.md").read_text()


def commands(heading):
    section = GUIDE.partition(f"# {heading}\n")[2].partition("\n## ")[0]
    return "".join(re.findall(r"```sh\n(.*?)```", section, flags=re.S)).splitlines()


def sh(treadle, line):
    options = {"cwd": treadle.workspace, "env": treadle.env, "stdin": subprocess.DEVNULL}
    done = subprocess.run(line, shell=True, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def in_terminal(treadle, line):
    return Terminal(treadle, *shlex.split(line)[1:])


def fix():
    return call("edit_file", path="answer.txt", old_string="wrong", new_string="right"), "It is fixed."


@pytest.fixture
def answer(treadle):
    treadle.write("Makefile", "test:\n\tgrep -q right answer.txt\n")
    answer = treadle.write("answer.txt", "wrong\n")
    commit_all(treadle.workspace)
    return answer


def test_a_first_session(treadle, server, answer):
    assert "Sandbox" in sh(treadle, commands("Guide")[-1])
    start, go_on = commands("A first session")
    server.script(*fix())
    with in_terminal(treadle, start) as terminal:
        terminal.answer("y")
        terminal.wait_for("It is fixed.")
        terminal.wait_for("changed answer.txt")
    assert answer.read_text() == "right\n"
    with in_terminal(treadle, go_on) as terminal:
        terminal.wait_for("Why does the test fail?")


def test_leaving_it_alone(treadle, server, answer):
    task, diff, undo, draft, drafts, diff_draft, apply = commands("Leaving it alone")
    server.script(*fix(), *fix())
    sh(treadle, task)
    assert "+right" in sh(treadle, diff)
    with in_terminal(treadle, undo) as terminal:
        terminal.wait_for("[y/N]")
        terminal.type("y\r")
        assert terminal.exit_code() == 0
    sh(treadle, draft)
    assert answer.read_text() == "wrong\n"
    id = sh(treadle, drafts).split()[0]
    assert "+right" in sh(treadle, diff_draft.replace("ID", id))
    with in_terminal(treadle, apply.replace("ID", id)) as terminal:
        terminal.wait_for("Apply this?").process.terminate()
        assert terminal.exit_code() == 130 and answer.read_text() == "wrong\n"
    with in_terminal(treadle, apply.replace("ID", id)) as terminal:
        terminal.wait_for("Apply this? [y/N]")
        terminal.type("y\r")
        assert terminal.exit_code() == 0
    assert answer.read_text() == "right\n"


def test_in_ci(treadle, server, answer):
    answer.write_text("still wrong\n")
    git(treadle.workspace, "commit", "-qam", "Try again")
    server.script("It is still wrong.", *fix())
    for line in commands("In CI"):
        sh(treadle, line)
    assert server.saw("+still wrong") and (treadle.workspace / "review.md").read_text() == "It is still wrong.\n"
    result = json.loads((treadle.workspace / "result.json").read_text())
    assert (result["status"], result["changed"]) == ("done", ["answer.txt"])


def test_coming_from_claude_code(treadle):
    treadle.write("CLAUDE.md", "Use tabs.")
    treadle.write(".claude/settings.json", json.dumps({"permissions": {"allow": ["Bash(make test)"]}}))
    doctor, trust = commands("Coming from Claude Code")
    assert "CLAUDE.md" in sh(treadle, doctor)
    assert "Trusted" in sh(treadle, trust)
