import asyncio
import os
import random
import subprocess
import threading

import pytest

from support.context import Bench
from treadle_tools import tasks
from treadle_tools.builtin.search import search


def rows(bench, pattern, **arguments):
    lines = bench.call(search, pattern=pattern, **arguments).text.split("\n")
    return [line for line in lines if not line.startswith("[") and line != "No matches."]


def test_dot_folders_are_searched_and_skipping_is_said(tmp_path):
    tree = dict.fromkeys([".github/ci.yml", "out.log", ".git/x", ".env", "state/x", "../outside/x"], "NEEDLE\n")
    bench = Bench(tmp_path, tree | {".gitignore": "*.log\n", "binary": "\0NEEDLE"}, hidden=["state"])
    (bench.root / "link").symlink_to("../outside")
    (bench.root / "file-link").symlink_to("../outside/x")
    os.mkfifo(bench.root / "pipe")
    output = bench.call(search, pattern="NEEDLE")
    assert output.text.startswith(".github/ci.yml:1:NEEDLE\n[") and "ignored=true" in output.text
    assert output.summary == "1 match in 1 file"
    assert rows(bench, "NEEDLE", ignored=True) == [".github/ci.yml:1:NEEDLE", "out.log:1:NEEDLE"]


def test_rules_above_the_workspace_hold_unless_they_ignore_the_folder_named(tmp_path):
    bench = Bench(tmp_path, {"../.gitignore": "build/\n*.log\n"} | dict.fromkeys(["a", "b.log", "build/c.log"], "x"))
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    assert rows(bench, "x") == ["a:1:x"]
    assert rows(bench, "x", path="build") == ["build/c.log:1:x"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("pattern", ["^é.$", r"(?i)É\w", r"\Aé[[:alpha:]]\z"])
def test_a_file_matches_however_it_was_saved(tmp_path, encoding, pattern):
    bench = Bench(tmp_path, {"f": "éa\r\nx\r\néb\r\n".encode(encoding)})
    assert rows(bench, pattern) == ["f:1:éa", "f:3:éb"]


def test_a_wildcard_matches_a_byte_that_is_not_utf8(tmp_path):
    assert rows(Bench(tmp_path, {"f": b"Gr\xfcn\n"}), "Gr.n") == ["f:1:Gr\ufffdn"]


def test_path_and_glob_narrow_it(tmp_path):
    bench = Bench(tmp_path, dict.fromkeys(["a.py", "src/b.py", "src/c.ts"], "-x"))
    assert rows(bench, "-x", glob="*.py") == ["a.py:1:-x", "src/b.py:1:-x"]
    assert rows(bench, "-x", path="src", glob="c.*") == rows(bench, "-x", path="src/c.ts") == ["src/c.ts:1:-x"]


def test_results_are_bounded(tmp_path):
    bench = Bench(tmp_path, {"many": "hit\n" * 500, "wide": "\n" * 100_000 + "x" * 90_000 + "needle" + "x" * 9000})
    output = bench.call(search, pattern="hit")
    assert output.summary == "over 200 matches in 1 file" and "more matches" in output.text
    [row] = rows(bench, "needle")
    assert row.startswith("wide:100001:…x") and "needle" in row and len(row) < 320


def test_a_pattern_that_would_backtrack_for_ever_returns(tmp_path):
    assert rows(Bench(tmp_path, {"f": "a" * 10_000 + "!"}), "(a+)+$") == []


@pytest.mark.parametrize(
    ("pattern", "words"),
    [("f(", "unclosed group"), ("(?<=a)b", "look-around"), ("(a{999}){999}{9}", "size limit"), ("a\nb", "one line")],
)
def test_a_bad_pattern_is_explained(tmp_path, pattern, words):
    assert words in Bench(tmp_path).error(search, pattern=pattern)


def test_a_search_has_a_time_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "MAX_SECONDS", -1)
    assert "Stopped after" in Bench(tmp_path, {"f": "x"}).error(search, pattern="x")


def test_a_slow_pattern_on_a_huge_line_is_stopped_part_way(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "MAX_SECONDS", 0.1)
    bench = Bench(tmp_path, {"f": "".join(random.Random(1).choices("ab", k=500_000))})
    assert "Stopped after" in bench.error(search, pattern="([ab]{1,60}a){40}[^ab]", path="f")


def test_cancelling_stops_the_thread():
    stopped = threading.Event()

    def work(check):
        try:
            while True:
                check()
        finally:
            stopped.set()

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(tasks.interruptible(work), 0.05))
    assert stopped.is_set()
