"""Terminals are asked for distinct key codes, and every key still does what it did."""

import pytest
from prompt_toolkit.input.vt100_parser import Vt100Parser

from support.server import call
from support.terminal import Terminal
from treadle.ui.terminal.widgets.key_codes import KeyParser

CLASSIC = {
    "\x1b[13;2u": "\n",
    "\x1b[27;2;13~": "\n",
    "\x1b[13;130u": "\n",  # with Num Lock
    "\x1b[13;3u": "\x1b\r",
    "\x1b[27u": "\x1b",
    "\x1b[99;5u": "\x03",
    "\x1b[27;5;99~": "\x03",
    "\x1b[1089::99;5u": "\x03",  # a Russian layout
    "\x1b[9;2u": "\x1b[Z",
    "\x1b[98;3u": "\x1bb",
    "\x1b[46:62;4u": "\x1b>",
    "\x1b[127;3u": "\x1b\x7f",
    "\x1b[32;2u": " ",
    "\x1b[57414u": "\r",  # the keypad
    "\x1b[57400;129u": "1",
    "\x1b[57419u": "\x1b[A",
    "\x1b[1;129A": "\x1b[A",
    "\x1b[1;133D": "\x1b[1;5D",
    "\x1b[3;65~": "\x1b[3~",
    "\x1b[121;9u": "",  # Super-Y is not a yes
    "\x1b[57376u": "",
    "\x1b[P": "\x1bOP",  # F1, with no modifier
    "\x1b[S": "\x1bOS",
    "\x1b[57427~": "",  # the middle of the keypad
    "\x1b[3;9~": "",  # Super-Delete
    "\x1b[99;5:1u": "\x03",  # with its event type: a press
    "\x1b[99;5:3u": "",  # a release
    "\x1b[99999999999u": "",
    "\x1b[200~a\x1b[27u[201~y\x1b[201~": "\x1b[200~a\x1b[27u[201~y\x1b[201~",
}


@pytest.mark.parametrize("split", [list, lambda code: [code]], ids=["a byte at a time", "whole"])
def test_each_code_is_the_key_that_it_stands_for(split):
    for code, classic in CLASSIC.items():
        got, expected = [], []
        parser = KeyParser(got.append, pytest.fail)
        for part in split(code):
            parser.feed(part)
        parser.flush()
        Vt100Parser(expected.append).feed_and_flush(classic)
        assert got == expected, repr(code)


def test_kitty_keys_are_switched_on_once_the_terminal_offers_them_and_off_at_the_end(treadle, server):
    with Terminal(treadle).ready() as terminal:
        assert b"\x1b[>4;1m" in terminal.raw and b"\x1b[>5u" not in terminal.raw
        terminal.type("\x1b[?0u")
        terminal.until(lambda: b"\x1b[>5u" in terminal.raw).send("wrong\x1b[117;5ua\x1b[13;2ub", "● done")
        terminal.type("\x1b[100;5u")
        assert terminal.exit_code() == 0 and terminal.restored
        assert terminal.raw.count(b"\x1b[?u") == 1 and terminal.raw.count(b"\x1b[>5u") == terminal.raw.count(b"\x1b[<u")
    assert server.requests[0]["messages"][0]["content"][0]["text"] == "a\nb"


def test_the_editor_of_a_plan_gets_the_classic_keys(treadle, server, tmp_path):
    (editor := tmp_path / "editor").write_text('#!/bin/sh\necho EDITING; echo "2. Test it" >> "$1"\n')
    editor.chmod(0o755)
    server.script(call("propose_plan", plan="1. Write it"))
    with Terminal(treadle, "--mode", "plan", env={"EDITOR": str(editor)}).ready() as terminal:
        terminal.type("\x1b[?0u")
        terminal.send("Plan it", "Edit it first").type("e")
        terminal.wait_for("2. Test it").answer("y").wait_for("● done")
        before, _, after = terminal.raw.partition(b"EDITING")
        assert before.rfind(b"\x1b[<u") > before.rfind(b"\x1b[>5u") > 0 and b"\x1b[>5u" in after
    assert server.saw("2. Test it")
