"""The prompt and the scrollback, as a person meets them."""

import re
import signal

import pytest

from support.server import Reply, shell, text
from support.terminal import CTRL_C, CTRL_D, ESC, SHIFT_TAB, UP, Terminal


def said(server):
    """The user's words in the last request."""
    messages = [message for message in server.requests[-1]["messages"] if message["role"] == "user"]
    texts = [block["text"] for message in messages for block in message["content"] if block["type"] == "text"]
    return [words for words in texts if not words.startswith("<treadle>")]


@pytest.mark.linux
def test_a_message_typed_before_the_prompt_is_up_is_sent(treadle, server):
    server.script("# Hello\n\nIt is **me**.")
    with Terminal(treadle) as terminal:
        terminal.type("Who is there?\r")
        terminal.wait_for("● done").until(lambda: "Esc to stop" not in terminal.text)
        assert re.sub(r"[\d.]+m?s\b", "TIME", terminal.text).splitlines()[-11:-1] == [
            "› Who is there?",
            "",
            "Hello",
            "",
            "It is me.",
            "",
            "● done · 1 step · 100 in, 10 out · $0.0006 · TIME",
            "",
            "› Ask a question, or describe a change",
            "─" * 79,
        ]
        terminal.type(CTRL_D)
        assert (terminal.exit_code(), terminal.restored) == (0, True)
        assert "It is me." in terminal.text and "treadle --resume" in terminal.text
        assert not re.search(rb"\x1b\[(\?1049h|[23]J)", terminal.raw)


def test_each_line_is_printed_once_through_resizes(treadle, server):
    server.script(Reply([text("".join(f"line {number}\n" for number in range(300)))], pause=0.01))
    with Terminal(treadle) as terminal:
        terminal.type("Count\r")
        for step, columns in enumerate([50, 100, 30, 120, 80]):
            terminal.wait_for(f"line {step * 50}\n").resize(columns, 24)
        terminal.wait_for("● done").until(lambda: "Esc to stop" not in terminal.text)
        assert re.findall(r"line \d+", terminal.text) == [f"line {number}" for number in range(300)]
        assert terminal.text.count("% context") == 1


def test_a_large_paste_is_one_unsent_draft(treadle, server):
    pasted = "".join(f"\trow {number}\n" for number in range(2000))
    with Terminal(treadle).ready() as terminal:
        terminal.paste(pasted.replace("\n", "\r"))
        terminal.wait_for("2,001 lines")
        assert not server.requests
        terminal.send("one\nmore", "● done")
        assert said(server) == [pasted + "one\nmore"]


def test_a_message_sent_during_work_reaches_the_next_step(treadle, server):
    server.script(shell("echo started; until [ -e go ]; do sleep 0.02; done"), "Switched.")
    with Terminal(treadle, "--mode", "auto") as terminal:
        terminal.send("Work", "│ started").send("use b.py instead", "next step: use b.py instead")
        terminal.send("/cost", "cache reads")
        treadle.write("go", "")
        terminal.wait_for("● done")
        assert (len(server.requests), said(server)[-1]) == (2, "use b.py instead")
        assert terminal.text.count("use b.py instead") == 1


@pytest.mark.parametrize("key", [ESC, CTRL_C])
def test_interrupting_keeps_the_session_and_returns_what_was_unsent(treadle, server, key):
    server.script(shell("echo started; sleep 300"))
    with Terminal(treadle, "--mode", "auto") as terminal:
        terminal.send("Work", "│ started").send("use b.py", "next step:")
        terminal.type("\x1bb")  # Alt-B moves by a word, and is no Esc
        assert "interrupted" not in terminal.idle(0.2).text
        terminal.type(key)
        terminal.wait_for("■ interrupted").wait_for("› use b.py\n─").send(" please", "● done")
        assert said(server) == ["Work", "use b.py please"]


def test_a_message_sent_right_after_interrupting_starts_the_next_turn(treadle, server):
    server.script(shell("echo started; sleep 300"))
    with Terminal(treadle, "--mode", "auto") as terminal:
        terminal.send("Work", "│ started").send(f"{CTRL_C}use b.py", "● done")
        assert said(server) == ["Work", "use b.py"]


def test_control_c_clears_the_draft_and_then_asks_before_quitting(treadle):
    with Terminal(treadle).ready() as terminal:
        terminal.type(f"half a thought{CTRL_C}")
        terminal.wait_for("Draft cleared").type(UP)
        terminal.wait_for("› half a thought").type(CTRL_C + CTRL_C)
        terminal.wait_for("again to quit").type(CTRL_C)
        assert (terminal.exit_code(), terminal.restored) == (0, True)


@pytest.mark.parametrize("how", ["terminate", "close the terminal"])
def test_being_ended_closes_the_session(treadle, server, how):
    server.script(shell("echo started; sleep 300"))
    with Terminal(treadle, "--mode", "auto") as terminal:
        terminal.send("Work", "│ started")
        if how == "terminate":
            terminal.process.send_signal(signal.SIGTERM)
            assert (terminal.exit_code(), terminal.restored) == (130, True)
        else:
            terminal.hang_up()
            assert terminal.exit_code() in (0, 130)  # the end of input and the signal race
    assert '"status":"interrupted"' in treadle.logs()[0].read_text()
    assert list(treadle.tmp.iterdir()) == []


def test_history_is_saved_and_searched(treadle, server):
    with Terminal(treadle) as terminal:
        terminal.send("an apple", "● done").send("a pear", "● done")
    with Terminal(treadle).ready() as terminal:
        terminal.type("\x12APP")
        terminal.wait_for("› an apple").send("\r", "● done")
    assert said(server) == ["an apple"]


def test_the_editor_writes_the_draft(treadle, server):
    with Terminal(treadle, env={"EDITOR": "sed -i s/cat/dog/"}).ready() as terminal:
        terminal.type("a cat\x07")
        terminal.wait_for("› a dog").send("", "● done")
    assert said(server) == ["a dog"]


def test_paths_complete_and_attach(treadle, server):
    treadle.write("notes/plan b.txt", "the canary")
    with Terminal(treadle).ready() as terminal:
        terminal.type("Keep @property, and read @plan")
        terminal.wait_for('▸ @"notes/plan b.txt"').type("\t")
        terminal.wait_for('read @"notes/plan b.txt"').send("", "● done")
        assert server.saw("the canary") and "not attached" not in terminal.text


def test_an_own_command_is_shown_and_shared(treadle, server):
    with Terminal(treadle) as terminal:
        terminal.send("!echo $((6 * 7))", "exit 0").send("!echo started; sleep 300", "│ started").type(ESC)
        terminal.wait_for("Stopped.").send("What was it?", "● done")
        assert "\n42\n" in terminal.text and server.saw("\n42")


def test_shift_tab_goes_through_the_modes(treadle):
    with Terminal(treadle).ready() as terminal:
        for mode in ("auto", "plan", "read-only", "ask"):
            terminal.type(SHIFT_TAB)
            terminal.wait_for(f"\n{mode} · ")


def test_a_tiny_window_still_works(treadle, server):
    server.script(shell("touch made"), "a | b\n-|-\n1 | 2")
    with Terminal(treadle, size=(16, 8)) as terminal:
        terminal.send("Work", "$ touch made").idle(0.5).type("y")
        terminal.wait_for("● done")
    assert (treadle.workspace / "made").exists()


def test_the_status_line_gets_the_sandbox_with_no_key_pressed(treadle):
    with Terminal(treadle) as terminal:
        terminal.until(lambda: re.search(r"ask · \S+ · [a-z ]+ · 0% context", terminal.visible), "the sandbox's name")


def test_a_weaker_sandbox_is_mentioned_once(treadle, server):
    server.script(shell("true"))
    with Terminal(treadle, "--sandbox", "none", "--mode", "auto") as terminal:
        terminal.wait_for("! Commands run with no sandbox").send("Work", "● done").send("/clear", "new session")
        assert terminal.text.count("Commands run with no sandbox") == 1


def test_no_colour(treadle, server):
    server.script("`a`\n```python\nif x: pass\n```")
    with Terminal(treadle, env={"NO_COLOR": "1"}) as terminal:
        terminal.send("Hi", "● done")
        codes = {int(code) for codes in re.findall(rb"\x1b\[([\d;]+)m", terminal.raw) for code in codes.split(b";")}
        assert max(codes) < 30


def test_a_dumb_terminal_gets_plain_lines(treadle, server):
    server.script(shell("touch made"), "**Made.**")
    with Terminal(treadle, env={"TERM": "dumb"}) as terminal:
        terminal.send("Make it", "Allow this?").send("y", "● done").type(CTRL_D)
        assert terminal.exit_code() == 0
        assert b"\x1b" not in terminal.raw and "**Made.**" in terminal.text
    assert (treadle.workspace / "made").exists()


def test_missing_credentials_end_it_with_one_message(treadle):
    del treadle.env["ANTHROPIC_API_KEY"]
    with Terminal(treadle) as terminal:
        assert (terminal.exit_code(), terminal.restored) == (2, True)
        assert "ANTHROPIC_API_KEY" in terminal.text
