"""`treadle diff`, `undo` and `redo`."""

import os
import subprocess
import sys

import pytest

from support.server import shell
from support.shells import lacks_tier
from support.undo import DIRTY, picture, sh
from treadle.config.state_dirs import StateDirs

MAIN = """
import sys
from treadle.cli.main import main
code = main(sys.argv[1:])
assert not {"anthropic", "pydantic"} & sys.modules.keys()
sys.exit(code)
"""


@pytest.fixture
def changed(start, tmp_path):
    bench = start(store=StateDirs(tmp_path / "work").checkpoints)
    bench.user("echo old > f")
    bench.turn(r"printf '\033[2Jnew\n' > f; touch $'\033]0;title\a\xff'")
    return bench


def run(bench, *arguments, stdin=subprocess.DEVNULL):
    environment = {"HOME": os.environ["HOME"], "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
    command = [sys.executable, "-P", "-c", MAIN, *arguments]
    done = subprocess.run(command, cwd=bench.root, env=environment, stdin=stdin, capture_output=True, text=True)
    assert "\033" not in done.stdout + done.stderr and "Traceback" not in done.stderr, done.stderr
    return done.returncode, done.stdout + done.stderr


@pytest.mark.linux
def test_diff_undo_and_redo(changed):
    after = changed.picture()
    assert "-old\n+\\x1b[2Jnew\n" in run(changed, "diff")[1]
    code, text = run(changed, "undo")
    assert code == 2 and "  restore  f\n" in text and "needs --yes" in text
    assert changed.picture() == after
    code, text = run(changed, "undo", "--yes")
    assert (code, text.splitlines()[-1], changed.read("f")) == (0, "Restored 1 path, removed 1.", "old\n")
    assert run(changed, "undo", "--yes") == (0, "Nothing to undo.\n")
    assert run(changed, "redo", "--yes")[0] == 0
    assert changed.picture() == after


@pytest.mark.parametrize(("answer", "code"), [(b"y\n", 0), (b"\n", 1)])
def test_a_terminal_is_asked(changed, answer, code):
    keyboard, terminal = os.openpty()
    try:
        os.write(keyboard, answer)
        assert run(changed, "undo", stdin=terminal)[0] == code
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert (changed.read("f") == "old\n") == (code == 0)


@pytest.mark.parametrize("sandbox", ["auto", "none"])
def test_a_wipe_in_auto_mode_is_undone(treadle, server, sandbox):
    sh(treadle.workspace, DIRTY)
    before = picture(treadle.workspace)
    server.script(shell("find . -mindepth 1 -delete"), "Gone.")
    result = treadle.task("--sandbox", sandbox)
    if result["status"] == "blocked":
        lacks_tier("no sandbox works here")
    assert {".git", "a.txt", "app/local.cfg"} <= set(result["changed"])
    assert treadle.run("undo", "--yes").returncode == 0
    assert picture(treadle.workspace) == before
