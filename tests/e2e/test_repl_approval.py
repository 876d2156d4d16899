"""Approvals, in the REPL and in `--task`."""

import json
import re
import subprocess

import pytest

from support.server import call, shell
from support.terminal import CTRL_C, ESC, Terminal


def test_one_call_approved_and_one_denied(treadle, server):
    path = treadle.write("a.txt", "one\ntwo\n")
    edit = call("edit_file", path="a.txt", old_string="two", new_string="t\u202ewo")
    server.script(call("read_file", path="a.txt"), edit, shell("rm a.txt # \x1b[8m"))
    with Terminal(treadle) as terminal:
        terminal.send("Work", "Allow this?")
        assert "    1   one\n    2 - two\n    2 + t\\u202ewo\n" in terminal.text
        terminal.answer("y").wait_for(r"$ rm a.txt # \x1b[8m").answer("n").send("keep it", "● done")
        assert terminal.text.count("2 - two") == 1 and "changed a.txt" in terminal.text
        assert "You said: keep it" in terminal.text
        assert "the user said no" not in terminal.text and "allows it" not in terminal.text
    assert path.read_text() == "one\nt\u202ewo\n"
    assert "keep it" in json.dumps(server.results()[-1])


def test_keys_meant_for_a_message_never_approve(treadle, server):
    server.script(shell("until [ -e go ]; do sleep 0.02; done", access="read"), shell("touch made"))
    with Terminal(treadle) as terminal:
        terminal.send("Work", "○ run_shell").type("yes ")
        treadle.write("go", "")
        terminal.wait_for("Allow this?").type("and a")
        terminal.wait_for("› yes and a").wait_for("  y  Yes").type("also")  # even after a pause
        terminal.wait_for("› yes and aalso").type("\r")
        terminal.wait_for("  y  Yes").type("\r")
        terminal.paste("y")
        assert "Allow this?" in terminal.idle(0.4).visible
        terminal.type(ESC)
        terminal.wait_for("■ interrupted")
    assert not (treadle.workspace / "made").exists()


def test_always_says_what_it_grants(treadle, server):
    server.script(shell("echo x >> log"), shell("echo y >> log"), shell("echo z >> log", access="unconfined"))
    with Terminal(treadle) as terminal:
        terminal.send("Work", "Always allow commands in the sandbox").answer("p")
        terminal.wait_for("$ echo z").answer("n").send("", "● done")
    assert (treadle.workspace / "log").read_text() == "x\ny\n"
    assert '"commands"' in next(treadle.home.rglob("grants.json")).read_text()


def test_a_proposal_can_be_edited_first(treadle, server):
    server.script(shell("touch a"), call("write_file", path="b.txt", content="a cat\n"))
    with Terminal(treadle, env={"EDITOR": "sed -i s/cat/dog/"}) as terminal:
        terminal.send("Work", "Allow this?").answer("e").send("nother", "+ a cat").answer("e").wait_for("● done")
    assert {path.name: path.read_text() for path in treadle.workspace.iterdir()} == {"another": "", "b.txt": "a dog\n"}
    assert server.saw("touch another")


def test_an_editor_that_changes_nothing_approves_nothing(treadle, server):
    server.script(call("write_file", path="b.txt", content="a cat\n"))
    with Terminal(treadle, env={"EDITOR": "true"}) as terminal:
        terminal.send("Work", "Allow this?").answer("e").answer("n").send("", "● done")
    assert not (treadle.workspace / "b.txt").exists()


def test_a_long_command_is_printed_whole(treadle, server):
    server.script(shell("\n".join(f"touch f{number}" for number in range(60))))
    with Terminal(treadle) as terminal:
        terminal.send("Work", "scroll up to see it all")
        assert "$ touch f0\n" in terminal.text and "│ touch f59\n" in terminal.text


def test_a_host_is_asked_about_in_the_middle_of_a_command(treadle, server):
    fetch = "import urllib.request as u; u.urlopen('http://example.invalid')"
    server.script(shell(f'python -c "{fetch}" 2>&1 | tail -1; echo "went" on'))
    with Terminal(treadle, "--mode", "auto") as terminal:
        terminal.send("Work", "Connect to example.invalid:80").answer("n").send("", "● done")
        assert re.search(r"○ run_shell python .*\nConnect to example.invalid:80\n  Denied.\n", terminal.text)
        assert "│ went on" in terminal.text and "denied Connect to example.invalid:80" in terminal.text


def test_a_budget_pauses_and_offers_to_go_on(treadle, server):
    server.script(call("list_files"), call("list_files", glob="*"))
    with Terminal(treadle, "--max-steps", 1) as terminal:
        terminal.send("Work", "budget of steps").answer("y").answer("n").wait_for("■ limit: steps")
    assert len(server.requests) == 2


@pytest.mark.parametrize(("key", "code", "made"), [("y", 0, True), ("n\r", 0, False), (CTRL_C, 130, False)])
def test_a_task_asks_on_standard_error(treadle, server, key, code, made):
    server.script(shell("touch made"))
    with Terminal(treadle, "--task", "Work", "--output", "json", stdout=subprocess.PIPE) as terminal:
        terminal.type("y\ry")
        terminal.wait_for("$ touch made").answer(key)
        assert (terminal.exit_code(), terminal.restored) == (code, True)
        assert json.loads(terminal.process.communicate()[0])["type"] == "result"
    assert (treadle.workspace / "made").exists() == made
