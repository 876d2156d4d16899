"""Small real projects for private copies, and a way to hold a test to one sandbox tier."""

import json
import os
import subprocess
import sys
from pathlib import Path

from support.shells import write
from treadle_tools.sandbox import tiers

SERVER = """\
const greet = require('greeting'), name = require('./name.js');
require('http').createServer((_, reply) => reply.end(greet(name))).listen(48731, '127.0.0.1');
"""
NODE_TEST = """\
const server = require('child_process').spawn('node', ['server.js'], {stdio: 'inherit'});
server.on('exit', () => process.exit(2));
const ask = () => fetch('http://127.0.0.1:48731').then(reply => reply.text())
  .then(text => { server.kill(); process.exit(text === 'hello right' ? 0 : 1); }, () => setTimeout(ask, 30));
ask();
"""


def only_tier(monkeypatch, tier):
    every = tiers.candidates
    monkeypatch.setattr(tiers, "candidates", lambda _: [entry for entry in every("auto") if entry[0] == tier])


def git(root, *arguments):
    env = {"PATH": os.defpath, "HOME": str(root / "none")}
    return subprocess.run(["git", *arguments], cwd=root, env=env, check=True, capture_output=True, text=True).stdout


def commit_all(root):
    git(root, "init", "-qb", "main")
    git(root, "config", "user.name", "Test")
    git(root, "config", "user.email", "test@example.com")
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Start")


def python_project(root):
    """With a virtual environment that finds the source by its absolute path, as an editable install does."""
    write(root / "src/calc/__init__.py", "ANSWER = 0\n")
    write(root / "tests/test_calc.py", "import calc\nassert calc.ANSWER == 42, calc.__file__\n")
    write(root / ".gitignore", ".venv\n__pycache__\n")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    write(next(root.glob(".venv/lib/*/site-packages")) / "_calc.pth", f"{root / 'src'}\n")
    commit_all(root)
    return ".venv/bin/python -B tests/test_calc.py"


def node_project(root):
    """Its test starts the dev server, on a fixed port."""
    write(root / "package.json", json.dumps({"scripts": {"test": "node test.js"}}))
    write(root / "node_modules/greeting/index.js", "module.exports = name => `hello ${name}`;\n")
    write(root / "name.js", "module.exports = 'wrong';\n")
    write(root / "server.js", SERVER)
    write(root / "test.js", NODE_TEST)
    write(root / ".gitignore", "node_modules\n")
    commit_all(root)
    return "node test.js"


def contents(root):
    """Every file and link outside git's folder."""
    paths = (path for path in Path(root).rglob("*") if not {".git", "__pycache__"} & set(path.parts))
    return {
        str(path.relative_to(root)): os.readlink(path) if path.is_symlink() else path.read_bytes()
        for path in paths
        if path.is_symlink() or path.is_file()
    }
