"""Undoing by path and by hunk, getting back what undo overwrote, and an undo that is cut short."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.undo import REPOSITORY
from treadle_tools.checkpoints import prune

DAY_NS = 86_400 * 10**9


def test_paths_go_back_by_themselves_and_the_rest_of_the_turn_later(bench):
    bench.user(f"{REPOSITORY}; mkdir -m 750 old; echo 0 | tee b old/f")
    before = bench.picture()
    bench.turn("echo 1 | tee a.txt b; rm -r old; mkdir new; touch new/{x,y}; git branch x")
    after = bench.picture()
    bench.turn("touch later")
    assert bench.undo(None, None, ["missing"]) is None
    done = bench.undo(None, None, ["b", "old/f", "new/x"])
    assert done.lines() == ['Undo part of turn 1, "request 1"', "  restored b", "  restored old/f", "  removed  new/x"]
    assert bench.user("cat a.txt b; ls new; stat -c %a old") == "1\n0\ny\n750\n"
    assert bench.undo().entries[0].number == 2
    assert "a.txt" in (diff := bench.run(bench.checkpoints.diff())) and "old/f" not in diff
    assert (bench.undo().left, bench.picture()) == ({}, before)
    for _ in range(3):
        bench.redo()
    assert {path: state for path, state in bench.picture().items() if path != "later"} == after


def test_chosen_hunks_go_back_byte_for_byte(bench):
    def text(first, last):
        return f"\ufeff{first}\r\n".encode() + b"caf\xe9\r\n" * 20 + last.encode()

    file = bench.root / "f"
    file.write_bytes(text("a", "z"))
    bench.turn(lambda: file.write_bytes(text("A\r\nB", "Z")), "touch new; echo K=canary > .env")
    plan = bench.run(bench.checkpoints.plan_undo())
    pieces = bench.run(bench.checkpoints.pieces(plan))
    assert [(piece.path, piece.number) for piece in pieces] == [(".env", None), ("f", 0), ("f", 1), ("new", None)]
    assert "canary" not in pieces[0].text
    assert bench.run(bench.checkpoints.apply(plan, pieces[2:])).summary() == "restored 1 path, removed 1"
    assert file.read_bytes() == text("A\r\nB", "z")
    assert (bench.undo().left, file.read_bytes(), os.listdir(bench.root)) == ({}, text("a", "z"), ["f"])


def test_what_undo_overwrote_outlasts_the_turns_that_follow_for_30_days(start, tmp_path, monkeypatch):
    bench = start(max_bytes=2**20)
    bench.turn("echo precious > f")
    bench.undo()
    for _ in range(12):
        bench.turn("head -c 150000 /dev/urandom > noise")
    now = time.time_ns()
    for days, expected in ((29, ["f"]), (32, [])):
        monkeypatch.setattr(prune, "time", type("Clock", (), {"time_ns": lambda days=days: now + days * DAY_NS}))
        bench.turn(f"touch {days}")
        assert bench.run(bench.checkpoints.recover(1, [], tmp_path / str(days))) == expected
    assert (tmp_path / "29/f").read_text() == "precious\n"


def test_data_that_finds_no_room_costs_no_history(start):
    first = start(max_bytes=2**20)
    first.user("echo thesis > thesis.txt; mkdir data; for i in {1..20}; do head -c 90000 /dev/urandom > data/$i; done")
    first.turn("rm thesis.txt")
    first.turn("touch a")
    first.close()
    second = start(max_bytes=2**20)
    second.turn("head -c 400000 /dev/urandom > output")
    assert len(list(iter(second.undo, None))) == 3
    assert second.read("thesis.txt") == "thesis\n"


KILLED_UNDO = """
import os, sys
from pathlib import Path
from support.undo import Bench
left = int(sys.argv[3])
def countdown(event, _):
    global left
    if event in ("os.rename", "os.chmod", "os.remove", "os.rmdir", "os.chown") and (left := left - 1) < 0:
        os.kill(os.getpid(), 9)
bench = Bench(Path(sys.argv[1]), Path(sys.argv[2]))
plan = bench.run(bench.checkpoints.plan_undo())
sys.addaudithook(countdown)
bench.run(bench.checkpoints.apply(plan))
os._exit(0)
"""


@pytest.mark.parametrize("calls", [1, 4, 7, 11, 15, 19])
def test_an_undo_that_was_killed_is_finished_exactly(start, calls):
    bench = start()
    bench.user("mkdir -p d/e ro; echo 0 | tee d/e/f d/g ro/h swap; chmod 555 ro")
    bench.turn("touch earlier")
    before = bench.picture()
    bench.turn("rm -r d swap; mkdir swap; chmod u+w ro; echo 1 > ro/h; chmod u-w ro; touch new swap/x")
    after = bench.picture()
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-P", "-c", KILLED_UNDO, bench.root, bench.store, str(calls)]
    assert subprocess.run(command, env=environment).returncode == -9
    assert (bench.undo().left, bench.picture()) == ({}, before)
    assert (bench.redo().left, bench.picture()) == ({}, after)


def test_a_full_folder_does_not_crowd_other_paths_out_of_the_preview(bench):
    bench.user("mkdir src")
    bench.turn("mkdir -p data/{a,b}; touch data/{a,b}/{1..50} src/new.py z.txt")
    removed = ["50 paths in data/a/", "50 paths in data/b/", "src/new.py", "z.txt"]
    assert bench.undo().lines()[1:] == [f"  removed  {line}" for line in removed]
