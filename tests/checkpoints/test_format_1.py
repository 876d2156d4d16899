"""A store that was written in format 1 opens in every later release. Never regenerate the one in format-1/."""

import shutil
from pathlib import Path

from support.undo import picture, sh

# The store holds two turns, the second of them undone. This is the workspace before each, and after both.
START = r"umask 22; mkdir empty .git; echo one > a.txt; printf 'x\r\n' > café; ln -s a.txt link; echo old > .git/HEAD"
FIRST = "umask 22; rm -r café empty link; echo two > a.txt; chmod 755 a.txt; echo new | tee b.txt > .git/HEAD"
SECOND = "umask 22; mkdir c; mv b.txt c"


def test_its_turns_are_redone_and_undone(start, tmp_path):
    (tmp_path / "expected").mkdir()
    expected = []
    for commands in (START, FIRST, SECOND):
        sh(tmp_path / "expected", commands)
        expected.append(picture(tmp_path / "expected"))
    shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "store")
    bench = start()
    bench.user(f"{START}; {FIRST}")

    assert bench.redo().lines() == ['Redo turn 2, "request 2"', "  restored c/b.txt", "  removed  b.txt"]
    assert bench.picture() == expected[2]
    bench.undo()
    assert bench.picture() == expected[1]
    bench.undo()
    assert bench.picture() == expected[0]
