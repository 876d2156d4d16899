"""The commands of docs/eval.md, run as the page has them. Dask's are in test_eval_cluster.py."""

import re
import subprocess
import sys
from pathlib import Path

from support.history import commit
from support.server import shell

PAGE = (Path(__file__).parents[2] / "docs/eval.md").read_text()
MINE, BY_HAND, _, COMPARE, _, PYTEST = re.findall(r"```sh\n(.*?)```", PAGE, flags=re.S)


def sh(treadle, script):
    options = {"cwd": treadle.workspace, "env": treadle.env, "stdin": subprocess.DEVNULL}
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, timeout=200, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def solve_with(server, command):
    server.otherwise = lambda request: "Done." if len(request["messages"]) > 1 else shell(command)


def test_a_task_written_by_hand(treadle, server):
    solve_with(server, "seq 3 >sorted.txt")
    assert "No regression beyond noise: 5 of 5 passed" in sh(treadle, BY_HAND)
    assert "Too few trials to tell" in sh(treadle, COMPARE)
    assert "1 passed" in sh(treadle, f"mkdir tests; mv tasks tests; {PYTEST.splitlines()[0]}")


def test_mining_and_comparing(treadle, server):
    root = treadle.workspace
    commit(root, "Start", {"shop.py": "price = 1\n"})
    test = "import shop\n\ndef test_price():\n    assert shop.price == 2\n"
    commit(root, "Charge two", {"shop.py": "price = 2\n", "test_shop.py": test})
    treadle.write(".venv/pyvenv.cfg", "")
    treadle.write(".venv/bin/python", f'#!/bin/sh\nexec {sys.executable} "$@"\n').chmod(0o755)
    solve_with(server, "echo 'price = 2' >shop.py")
    printed = sh(treadle, MINE)
    assert "1 task from 2 commits" in printed and "6 passed" in printed
    assert "<svg" in (root / "report.html").read_text()
