from pathlib import Path

import pytest

from treadle.evals.divergence import first_divergence
from treadle.evals.portable import expand_placeholder, portable
from treadle.events import CallFinished, Replied
from treadle.result import Usage


def step(text):
    call = {"type": "tool_use", "id": "1", "name": "run_shell", "input": {}}
    return [Replied([call], "tool_use", "model", Usage(), 0, 0), CallFinished("1", "run_shell", text)]


def differs(old, new):
    return first_divergence(step(old), step(new)) is not None


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Ran 3 tests in 0.001s", "Ran 3 tests in 0.120s"),
        ("# duration_ms 41.2", "# duration_ms 7"),
        ("real\t0m0.004s", "real\t1m2.000s"),
        ("-rw-r--r-- 1 dev 4 Jan  2 08:52 a", "-rw-r--r-- 1 dev 4 Mar 12 11:01 a"),
        ("4cef136 Fix", "1234567 Fix"),
        ("[main 2307031] Fix", "[main 4381353] Fix"),
        ("<Order at 0x7f2c4a1b3d90>", "<Order at 0x7f99aa1b3000>"),
        (
            "All of it is in /tmp/treadle-ab_12cd3/output/x1y2z3aa.txt",
            "All of it is in /a/b/treadle-0b_12cd4/output/q1y2z3aa.txt",
        ),
    ],
)
def test_what_varies_by_itself_is_no_divergence(old, new):
    assert not differs(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [("3 passed in 0.1s", "2 passed in 0.1s"), ("total 1234567", "total 1234568"), ("1.5", "1.0"), ("a", "a\nb")],
)
def test_a_real_change_is(old, new):
    assert differs(old, new)


def test_only_the_workspaces_own_path_moves():
    text = "/a b/x '/a b' /a\\ b/y /a b2 src/a b /a b.old"
    assert expand_placeholder(portable({"command": [text]}, Path("/a b")), Path("/new")) == {
        "command": ["/new/x '/new' /new/y /a b2 src/a b /a b.old"]
    }


def test_a_reply_that_only_carries_a_cost_is_no_step():
    replies = [Replied([], reason, "model", Usage(), 0, 0) for reason in ("compaction", "broken")]
    assert first_divergence(step("old"), [*replies, *step("new")]).step == 1
