import json
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.command import wait_for
from support.server import Reply, shell
from support.tasks import solver, write_task

pytest.importorskip("distributed")

DASK = str(Path(sys.executable).with_name("dask"))
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def cluster(treadle, tmp_path):
    """A scheduler's address and its two workers. Only the workers have a key."""
    with ExitStack() as stack:

        def start(name, *arguments, **env):
            (folder := tmp_path / name).mkdir()
            env |= {"HOME": str(folder), "TMPDIR": str(folder), "PATH": treadle.env["PATH"]}
            log = stack.enter_context((folder / "log").open("w"))
            process = stack.enter_context(subprocess.Popen([DASK, *arguments], cwd=folder, env=env, stderr=log))
            stack.callback(process.kill)
            return process

        file = tmp_path / "scheduler.json"
        start("scheduler", "scheduler", *LOOPBACK, "--port", "0", "--scheduler-file", file)
        own = {name: treadle.env.pop(name) for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL")}
        options = (*LOOPBACK, "--scheduler-file", file, "--nthreads", "1", "--no-nanny")
        workers = [start(name, "worker", *options, **own) for name in ("one", "two")]
        wait_for(lambda: all("Registered to" in (tmp_path / name / "log").read_text() for name in ("one", "two")), 90)
        yield json.loads(file.read_text())["address"], workers


def test_a_worker_dies_and_no_trial_is_lost_or_counted_twice(treadle, server, cluster, tmp_path):
    address, workers = cluster
    suite, busy, killed = tmp_path / "suite", threading.Barrier(3, timeout=60), threading.Event()
    for name in "ab":
        write_task(suite / name, {"tests/canary": "canary-7f3a"})

    def held(_):
        busy.wait()
        killed.wait(60)
        return shell("grep -rs canary- /tmp/treadle-*/task; cp a.txt b.txt")

    server.otherwise = solver
    server.script(held, held)
    with treadle.start("eval", suite, "--scheduler", address, "--trials", 3, "--record", "--output", "json") as process:
        busy.wait()  # each worker is in the middle of a trial
        workers[0].kill()
        killed.set()
        stdout, stderr = process.communicate(timeout=120)
    trials = [(trial["task"], trial["trial"], trial["outcome"]) for trial in json.loads(stdout)["trials"]]
    assert trials == [(name, number, "pass") for name in "ab" for number in (1, 2, 3)], stderr
    assert (process.returncode, len(server.requests), server.saw("canary-7f3a")) == (0, 13, False)

    server.script(shell("touch wrong"), "Done.")
    assert treadle.run("eval", suite / "a", "--scheduler", address, "--keep-failed", tmp_path / "kept").returncode == 1
    assert (tmp_path / "kept/a-1/wrong").exists()

    lost = write_task(
        tmp_path / "lost", {"task.toml": f'repository = "/no/such"\ncommit = "{"a" * 40}"', "workspace/a.txt": None}
    )
    assert "lacks the task's repository" in treadle.run("eval", lost, "--scheduler", address).stdout

    # An interrupted suite frees its worker, which would otherwise wait on this reply for minutes.
    server.script(Reply(["Hm."], fault="stall"))
    with treadle.start("eval", suite / "a", "--scheduler", address) as process:
        wait_for(lambda: len(server.requests) == 16)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert treadle.run("eval", suite, "--scheduler", address, "--replay").returncode == 0
