import asyncio
import os
import random
import subprocess

import pytest

from support.context import Bench
from treadle_tools.builtin.write_file import write_file
from treadle_tools.output import ToolError


def test_attaching_counts_as_reading_but_not_in_a_fork(tmp_path):
    bench = Bench(tmp_path, {"f": "a\n"})
    assert asyncio.run(bench.files.attach("f")).text == "a\n"
    assert bench.root / "f" not in bench.files.fork().seen
    assert bench.call(write_file, path="f", content="b\n").summary == "+1 -1"


def test_attaching_takes_folders_and_outside_files_but_no_secret(tmp_path):
    bench = Bench(tmp_path, {"sub/a": "", "../outside": "hello", ".env": "KEY=fake-canary"})
    assert asyncio.run(bench.files.attach("sub")).text == "sub/a"
    assert asyncio.run(bench.files.attach("../outside")).text == "hello"
    with pytest.raises(ToolError, match="secret file"):
        asyncio.run(bench.files.attach(".env"))


def test_read_inside(tmp_path):
    bench = Bench(tmp_path, {"AGENTS.md": "rules", "../outside": "canary", ".env": "KEY=fake-canary", "d/f": ""})
    for link, target in {"CLAUDE.md": "AGENTS.md", "out": "../outside", "env": ".env"}.items():
        (bench.root / link).symlink_to(target)
    os.mkfifo(bench.root / "pipe")
    assert bench.files.read_inside("CLAUDE.md", 4) == b"rule"
    assert {bench.files.read_inside(name, 99) for name in ("out", "env", ".env", "pipe", "d", "no", "a\0")} == {None}


def test_names_leaves_out_the_ignored_and_the_hidden(tmp_path):
    tree = dict.fromkeys(["a.py", ".env", "out.log", "state/x", "sub/b.py"], "x") | {".gitignore": "*.log\n"}
    assert list(Bench(tmp_path, tree, hidden=["state"]).files.names()) == [".gitignore", "a.py", "sub/b.py"]


RULES = ["*.log", "!keep.log", "a", "/a", "a/", "!a/", "a/**", "a/*", "!a/b", "**/b", "a/**/c.py", "*", "!*/", "!*.py"]
RULES += ["/*", "/*/", "[ab]", "?.py", "b/**/", "# a", "é f", "[z-a]", "\\", "b/c.py"]


@pytest.mark.parametrize("seed", range(40))
def test_ignore_rules_agree_with_git(tmp_path, seed):
    chance = random.Random(seed)
    folders = ["", "a/", "b/", "a/b/", "b/a/", "a/b/a/"]
    tree = {folder + name: "" for folder in folders for name in ("c.py", "x.log", "keep.log", "é f")}
    for folder in ("", chance.choice(folders[1:])):
        tree[f"{folder}.gitignore"] = chance.choice(["\n", "\r\n"]).join(chance.sample(RULES, 4)) + "\n"
    bench = Bench(tmp_path, tree)
    subprocess.run(["git", "init", "-q"], cwd=bench.root, check=True)
    listed = subprocess.check_output(["git", "ls-files", "-zo", "--exclude-per-directory=.gitignore"], cwd=bench.root)
    assert set(bench.files.names()) == set(listed.decode().split("\0")[:-1])
