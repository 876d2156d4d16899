"""Runs the installed command as a user would, but with a throwaway home, a made-up key and a loopback server."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

KEY = "sk-ant-made-up-key-0123456789"
COMMAND = str(Path(sys.executable).with_name("treadle"))


class Treadle:
    def __init__(self, folder, server):
        self.server = server
        self.home, self.workspace, self.tmp = folder / "home", folder / "work space", folder / "tmp"
        for path in (self.home, self.workspace, self.tmp):
            path.mkdir(parents=True)
        self.env = {
            "HOME": str(self.home),
            "TMPDIR": str(self.tmp),
            "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:{os.defpath}",
            "LANG": "C.UTF-8",
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": server.url,
        }
        if sys.platform == "darwin":  # tests put the user's config where Linux has it
            self.env["XDG_CONFIG_HOME"] = str(self.home / ".config")

    def start(self, *arguments, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        argv = [COMMAND, *map(str, arguments)]
        return subprocess.Popen(argv, cwd=self.workspace, env=self.env, encoding="utf-8", **pipes | options)

    def run(self, *arguments, input=""):
        with self.start(*arguments, stdin=subprocess.PIPE) as process:
            try:
                stdout, stderr = process.communicate(input, timeout=120)
            finally:
                process.kill()
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def task(self, *options, text="Do the task.", mode="auto"):
        """One turn. Returns its result, with the exit code and the trace added."""
        done = self.run("--task", text, "--mode", mode, "--output", "json", *options)
        assert done.stdout, done.stderr
        return json.loads(done.stdout) | {"exit": done.returncode, "trace": done.stderr}

    def write(self, name, content):
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def logs(self):
        return sorted(self.home.glob("**/sessions/*.jsonl"))


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return value
