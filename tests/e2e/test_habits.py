"""What people expect from other agents and from the shell: pipes, short flags, keys and a few commands."""

import io
import os
import subprocess
from contextlib import closing

import pytest
from PIL import Image

from support.editor import Editor
from support.server import call, shell
from support.terminal import DOWN, ESC, Terminal
from treadle.cli import stdin


def prompt(server, request=-1):
    return server.requests[request]["messages"][0]["content"][0]["text"]


@pytest.mark.parametrize(
    ("arguments", "piped", "sent"),
    [
        (["--task", "Review this"], "\ufeff -a\r\n+b\r\n", "Review this\n\n -a\n+b"),
        (["-p", "--mode", "auto", "undo", "that"], "", "undo that"),
        (["-p"], "All of it", "All of it"),
    ],
)
def test_the_task_comes_from_the_arguments_and_the_pipe(treadle, server, arguments, piped, sent):
    assert (treadle.run(*arguments, input=piped).returncode, prompt(server)) == (0, sent)


def test_a_silent_pipe_is_reported_and_left(treadle, server):
    with treadle.start("-p", "Go", stdin=subprocess.PIPE) as process:
        assert (process.wait(60), prompt(server)) == (0, "Go")
        assert "stdin was silent" in process.stderr.read()


@pytest.mark.linux
def test_a_slow_command_in_the_pipeline_is_waited_for(monkeypatch):
    with subprocess.Popen(["sh", "-c", "sleep 0.5; echo 3 failed"], stdout=subprocess.PIPE) as earlier:
        monkeypatch.setattr("sys.stdin", earlier.stdout)
        monkeypatch.setattr(stdin, "FIRST_SECONDS", 0.01)
        assert stdin.read_piped() == "3 failed"


def test_a_pipe_that_falls_silent_is_reported_to_both(monkeypatch, capsys):
    reading, writing = os.pipe()
    with open(reading) as pipe, open(writing, "w") as source:
        print("half", file=source, flush=True)
        monkeypatch.setattr("sys.stdin", pipe)
        monkeypatch.setattr(stdin, "FIRST_SECONDS", 0.01), monkeypatch.setattr(stdin, "LATER_SECONDS", 0.02)
        assert stdin.read_piped() == "half\n[The input fell silent here, and may be incomplete.]"
    assert "stdin fell silent" in capsys.readouterr().err


def test_a_task_attaches_what_it_names_but_not_what_is_piped_or_guarded(treadle, server):
    treadle.write("a.txt", "".join(f"row {n}\n" for n in range(1, 9)))
    treadle.write("b.txt", "from the pipe")
    (treadle.home / "diary").write_text("dear diary")
    done = treadle.run("-p", "See `@a.txt:2-3` and @~/diary", input="@b.txt")
    attached = server.requests[0]["messages"][0]["content"][1]["text"]
    assert attached.startswith("Attached, a.txt:2-3:\n2\trow 2\n3\trow 3\n\n[")
    assert not server.saw("from the pipe") and not server.saw("dear diary") and "--allow-read" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "named"),
    [(["udno", "--yes"], "did you mean 'undo'"), (["-p", "a", "b"], "quotes"), (["-p", "a", "--resume"], "id")],
)
def test_a_slip_costs_nothing(treadle, server, arguments, named):
    done = treadle.run(*arguments)
    assert (done.returncode, server.requests) == (2, []) and named in done.stderr


def test_a_first_message_names_forks_and_the_session_that_a_person_had(treadle, server):
    with Terminal(treadle, "Say", "--mode", "auto", "hello").wait_for("● done") as terminal:
        assert prompt(server) == "Say hello" and "\nauto · " in terminal.visible
        terminal.send("/name greeting", ": greeting").send("/fork", "a copy").send("In the fork", "● done")
    treadle.task(text="From a script")
    with Terminal(treadle, "-c", "Go on").wait_for("› Go on") as terminal:
        terminal.until(lambda: len(server.requests) == 4)
        assert prompt(server) == "Say hello" and "In the fork" in str(server.requests[-1])
    with Terminal(treadle, "--resume").wait_for("Resume which") as terminal:
        terminal.send("greeting", "after 1 turn")
    treadle.task("--resume", "greeting")
    assert prompt(server) == "Say hello" and "In the fork" not in str(server.requests[-1])


@pytest.mark.linux
def test_shift_enter_vi_keys_and_a_pasted_image(treadle, server, tmp_path):
    Image.new("RGB", (4, 4)).save(picture := io.BytesIO(), "png")
    (tmp_path / "clip.png").write_bytes(picture.getvalue())
    (tmp_path / "wl-paste").write_text(f"#!/bin/sh\ncat {tmp_path}/clip.png\n")
    (tmp_path / "wl-paste").chmod(0o755)
    with Terminal(treadle, "--vi", env={"PATH": f"{tmp_path}:{treadle.env['PATH']}"}).ready() as terminal:
        terminal.type(f"a\x1b[13;2ub\x1b[27;2;13~wrong c{ESC}")
        terminal.idle(0.3).send("0dw", "● done")
        assert prompt(server) == "a\nb\nc"
        terminal.type("\x16")
        terminal.wait_for(".png").send("What is it?", "● done")
    assert [block["type"] for block in server.requests[-1]["messages"][-1]["content"]] == ["text", "text", "image"]


def test_a_question_and_a_plan_in_the_terminal(treadle, server):
    question = call("ask_user", question="Which \x1b[2Jname?", options=["a", "b"])
    server.script(question, call("propose_plan", plan="1. Write **b**"), call("write_file", path="b", content="x"))
    with Terminal(treadle, "--mode", "plan", "Plan it").wait_for("Something else") as terminal:
        terminal.send(DOWN, "Go ahead with this plan?").answer("a").wait_for("● done")
        assert "1. Write b" in terminal.text and "\nauto · " in terminal.visible and "step 1" not in terminal.text
    assert server.saw("The user answered: b") and (treadle.workspace / "b").exists()


def test_a_question_and_a_plan_in_an_editor(treadle, server):
    question = call("ask_user", question="Which name?", options=["first", "second"])
    server.script(question, call("propose_plan", plan="1. Write **b**"), call("write_file", path="b", content="x"))
    with closing(Editor(treadle, "--mode", "plan")) as editor:
        editor.new_session()
        editor.answers = ["second", "in auto mode"]
        assert editor.prompt("Plan it")["_meta"]["treadle"]["changed"] == ["b"]
        assert "1. Write **b**" in editor.words() and server.saw("The user answered: second")
        assert editor.updates("current_mode_update")[-1]["currentModeId"] == "auto"


def test_nothing_comes_between_a_proposal_and_its_question(treadle, server):
    treadle.write("a", "x")
    server.script([call("read_file", path=str(treadle.home)), call("run_shell", command="sleep 0.2", access="read")])
    with Terminal(treadle, "Go").wait_for("Allow this? The model will see").idle(1) as terminal:
        assert "✓" not in terminal.text and "undone" not in terminal.text
        terminal.answer("a").wait_for("● done")
        assert "✓ run_shell" in terminal.text
        terminal.send("/grants", "session  reading").send("", "Keep it").answer("k").wait_for("for this project")
        terminal.send("/grants", "project  reading").send("", "Take it back").answer("t").wait_for("Taken back")
    assert "read" not in next(treadle.home.rglob("grants.json")).read_text()


def test_piped_text_is_redacted_and_is_no_argument_of_a_command(treadle, server):
    treadle.write(".env", "API_KEY=made-up-0123456789abcdef\n")
    treadle.write(".claude/commands/check.md", "Check <$ARGUMENTS> now.")
    treadle.run("-p", "/check style", input="+API_KEY=made-up-0123456789abcdef")
    assert "Check <style> now.\n\n+API_KEY=" in prompt(server) and not server.saw("0123456789abcdef")


def test_a_task_in_a_terminal_puts_the_models_questions(treadle, server, tmp_path):
    choice = call("ask_user", question="Which name?", options=["a", "b"])
    server.script(choice, choice, call("ask_user", question="Why?"), choice, "Named.")
    with (tmp_path / "out").open("w") as out, Terminal(treadle, "-p", "Name it", stdout=out) as terminal:
        for step, keys in enumerate([f"{DOWN}\r", f"{DOWN}{DOWN}\r", "because\r", ESC], 1):
            shown = "Why?\n\n›" if step == 3 else "Something else"
            terminal.until(lambda: len(server.requests) == step and shown in terminal.visible)  # noqa: B023
            terminal.type(keys)
            if step == 2:
                terminal.until(
                    lambda: "Something else" not in terminal.visible and "Which name?\n\n›" in terminal.visible
                )
                terminal.type("café\r")
        assert terminal.exit_code() == 0 and terminal.restored
    assert all(server.saw(words) for words in ("answered: b", "answered: café", "answered: because", "gave no answer"))
    assert (tmp_path / "out").read_text() == "Named.\n"


def test_the_first_request_is_small_in_plan_mode_in_a_dirty_repository(treadle, server):
    git = "git -c user.name=Test -c user.email=test@example.com"
    commits = f"for n in 1 2 3; do {git} commit -q --allow-empty -m '{'Lång rubrik ' * 12}'; done"
    subprocess.run(f"git init -qb {'topic/' * 8}a; {commits}", shell=True, cwd=treadle.workspace, check=True)
    for number in range(40):
        treadle.write(f"{'日本語の名前' * 10}{number}.txt", "x")
        treadle.write(f".env.{'stage' * 10}{number}", "KEY=made-up-key\n")
    (subfolder := treadle.workspace / "packages/web").mkdir(parents=True)
    treadle.workspace = subfolder
    with Terminal(treadle, "--mode", "plan", "Plan it").wait_for("● done"):
        assert server.saw("Uncommitted") and server.saw("Secret files") and server.saw("80 in all")
        assert int(server.headers["content-length"]) < 7000


@pytest.mark.parametrize("own", [{}, {"PYDANTIC_DISABLE_PLUGINS": "logfire"}])
def test_a_command_gets_no_variable_that_treadle_set_for_itself(treadle, server, own):
    treadle.env |= own
    server.script(shell("env | grep -e PYDANTIC -e TREADLE_ADDED > seen"))
    treadle.task()
    assert dict(line.split("=") for line in (treadle.workspace / "seen").read_text().split()) == own
