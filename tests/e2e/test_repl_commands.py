"""The slash commands."""

import json

from support.server import call, shell
from support.terminal import DOWN, Terminal
from treadle.ui.slash.commands import COMMANDS


def last_request(server):
    return json.dumps(server.requests[-1]["messages"])


def test_help_and_completion_come_from_one_table(treadle):
    with Terminal(treadle).ready() as terminal:
        terminal.type("/he")
        terminal.wait_for("▸ /help").send("", "Ctrl-D")
        assert all(f"  /{command.name} " in terminal.text for command in COMMANDS)
        terminal.send("/udno", "Did you mean /undo?").send("/mode fast", "read-only, plan, ask, auto").type("/exit\r")
        assert terminal.exit_code() == 0


def test_help_fits_a_narrow_window(treadle):
    with Terminal(treadle, size=(40, 24)).ready() as terminal:
        terminal.send("/help", "Ctrl-D")
        assert "  /redo\n    take back an undo\n" in terminal.text


def test_a_path_is_a_message(treadle, server):
    with Terminal(treadle) as terminal:
        terminal.send("/usr/bin/env is missing", "● done")
    assert server.saw("/usr/bin/env is missing")


def test_options(treadle, server):
    server.script(shell("touch made"))
    with Terminal(treadle).ready() as terminal:
        terminal.send("/mode", "Which mode?").send(DOWN * 3, "Mode auto")
        terminal.send("/model", "Which model?").send("sonnet-5-5", "Model claude-sonnet-5-5")
        terminal.send("/effort low", "Effort low").send("/allow host example.com", "connections to example.com")
        terminal.send("Work", "● done").send("/context", "tokens (0%)").send("/cost", "1 turn")
    assert (server.requests[-1]["model"], server.requests[-1]["output_config"]) == (
        "claude-sonnet-5-5",
        {"effort": "low"},
    )


def test_diff_undo_and_redo(treadle, server):
    path = treadle.write("a.txt", "old\n")
    server.script(shell("echo new > a.txt"))
    with Terminal(treadle, "--mode", "auto") as terminal:
        terminal.send("Work", "● done").send("/diff", "a.txt\n    1 - old\n    1 + new")
        terminal.send("/undo", "Undo this?").answer("n").wait_for("Nothing was changed")
        assert path.read_text() == "new\n"
        terminal.send("/undo", "Undo this?").answer("y").wait_for("✓ restored")
        assert path.read_text() == "old\n"
        terminal.send("/redo", "Redo this?").answer("y").send("/redo", "Nothing to redo")
        assert path.read_text() == "new\n"


def test_undo_by_path_and_by_hunk(treadle, server):
    path = treadle.write("a b.txt", "".join(f"{number}\n" for number in range(20)))
    server.script(shell("sed -i 's/^0$/first/; s/^19$/last/' 'a b.txt'; touch new"))
    with Terminal(treadle, "--mode", "auto") as terminal:
        terminal.send("Work", "● done").send("/undo new --session", "Undo this?").answer("y").wait_for("✓ removed")
        terminal.send("/undo --patch", "+ first").wait_for("Undo this in a b.txt?").answer("y")
        terminal.wait_for("+ last").answer("n").wait_for("a b.txt (in part)")
    assert (path.read_text().split()[::19], [*treadle.workspace.iterdir()]) == (["0", "last"], [path])


def test_undo_spells_out_control_characters_in_names(treadle, server):
    server.script(shell(r"""touch "$(printf 'a\033]0;title\007')" "$(printf 'b\033]0;title\007')" """))
    with Terminal(treadle, "--mode", "auto") as terminal:
        terminal.send("Work", "● done")
        treadle.write("b\x1b]0;title\x07", "mine")  # left alone, so the list is printed again afterwards
        terminal.send("/undo", "Undo this?").answer("y").wait_for("✓ removed")
        assert b"\x1b]0;title" not in terminal.raw
        assert r"remove   a\x1b]0;title\x07" in terminal.text
        assert r"left     b\x1b]0;title\x07" in terminal.text


def test_rewind_both(treadle, server):
    server.script(shell("touch one"), "Done.", shell("touch two"))
    with Terminal(treadle, "--mode", "auto") as terminal:
        terminal.send("First", "● done").send("Second", "● done")
        terminal.send("/rewind", "which turn?").send("", "What goes back").answer("b").answer("y")
        terminal.wait_for("› Second\n─").send(" try", "● done")
    assert [path.name for path in treadle.workspace.iterdir()] == ["one"]
    assert "touch one" in last_request(server) and "touch two" not in last_request(server)


def test_clear_and_resume(treadle, server):
    server.script("About apples.", "About pears.")
    with Terminal(treadle) as terminal:
        terminal.send("Apples?", "● done").send("/clear", "new session").send("Pears?", "● done")
        assert "Apples?" not in last_request(server)
        terminal.send("/resume", "which session?").send("", "About apples.").send("More", "● done")
        assert "Apples?" in last_request(server) and "Pears?" not in last_request(server)
    with Terminal(treadle, "--continue").ready() as terminal:
        assert "after 2 turns" in terminal.text and "› More" in terminal.text


def test_compact(treadle, server):
    server.script("A long answer. " * 500, "The gist.")
    with Terminal(treadle) as terminal:
        terminal.send("Talk", "● done").send("/compact the tests", "The gist.")
    assert server.saw("the tests")


def test_output_shows_a_step_in_full(treadle, server):
    server.script(shell("seq 101 130", access="read"), call("list_files"))
    with Terminal(treadle) as terminal:
        terminal.send("Work", "● done")
        assert "\n101\n" not in terminal.text
        terminal.send("/output 1", "\n101\n").send("/output 7.1", "No step 7.1").type("\x0f")
        terminal.wait_for("turn 1, step 2")


def test_jobs(treadle, server):
    server.script(shell("sleep 300", background=True))
    with Terminal(treadle, "--mode", "auto") as terminal:
        terminal.send("Work", "● done").send("/jobs", "running   sleep 300").send("/jobs stop 1", "stopped   sleep")


def test_memory(treadle, server):
    server.script(call("remember", text="Use tabs"))
    with Terminal(treadle, "--mode", "auto") as terminal:
        terminal.send("Work", "● done").send("/memory", "1  Use tabs")
        terminal.send("/memory edit 1", "Change note").send(" here", "Changed note")
        terminal.send("/memory delete 1", "Deleted note 1: Use tabs here").send("/memory", "No notes yet")


def test_a_skill_is_a_command(treadle, server):
    treadle.write(".claude/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies up\n---\nSweep the floor.\n")
    with Terminal(treadle).ready() as terminal:
        terminal.type("/ti")
        terminal.wait_for("Tidies up").type("\t")
        terminal.wait_for("› /tidy").send("the hall", "● done")
    assert server.saw("Sweep the floor.") and server.saw("the hall")


def test_save_task(treadle, server):
    server.script(shell("echo hi > a.txt"))
    with Terminal(treadle, "--mode", "auto") as terminal:
        terminal.send("Greet", "● done").send("/save-task greet", "Saved the task")
    assert [path.read_text().strip() for path in treadle.workspace.glob("**/greet/instruction.md")] == ["Greet"]
