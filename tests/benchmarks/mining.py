"""What mining and a check cost beyond the tests' own time: python tests/benchmarks/mining.py

The check is one `grep`, so all that is measured is Treadle's. Each project has 1,000 files in `node_modules`.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.command import COMMAND
from support.history import commit, git

FIXES = 5


def measure(files, folder):
    root = folder / "project"
    commit(root, "Start", {"package.json": "{}", ".gitignore": "node_modules", "tests/a.sh": ""})
    for top, count in (("src", files), ("node_modules", 1000)):
        for number in range(count):
            (path := root / f"{top}/{number // 50}/{number}.js").parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"exports.n = {number};\n" * 200)
    git(root, "add", ".")
    commit(root, "Add the source", {"src/a": ""})
    for number in range(FIXES):
        commit(root, f"Fix {number}", {"src/a": f"{number}", "tests/a.sh": f"grep -q {number} src/a"})
    git(root, "gc", "-q")
    env = {"HOME": str(folder / "home"), "PATH": os.defpath}
    for words in (
        ["mine", "--verify", "sh tests/a.sh", "--out", "../tasks", "--jobs", "1"],
        ["eval", "../tasks", "--check"],
    ):
        started = time.monotonic()
        subprocess.run([COMMAND, *words], cwd=root, env=env, check=True, stdout=subprocess.DEVNULL)
        print(f"{files:>6,} files, {words[0]}: {(time.monotonic() - started) / FIXES:.2f} s for each task")


for size in (100, 10_000):
    with tempfile.TemporaryDirectory() as temporary:
        measure(size, Path(temporary))
