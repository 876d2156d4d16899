"""Many turns under random faults, and a machine that fails underneath."""

import asyncio
import os
import random
import resource
import shutil
from pathlib import Path

from support.server import Failure, Reply, call, shell, text, thinking
from treadle import Agent, Limits
from treadle.model import client

TURNS = int(os.environ.get("STRESS_TURNS", 1000))


def descendants(pid="self"):
    children = [c for task in Path(f"/proc/{pid}/task").glob("*/children") for c in task.read_text().split()]
    return [process for child in children for process in (child, *descendants(child))]


def test_a_thousand_turns_with_random_faults_interrupts_and_denials(in_process, server, monkeypatch, caplog):
    monkeypatch.setattr(client, "FIRST_WAIT", 0.001)
    script, person, numbers = random.Random(5), random.Random(6), iter(range(10**9))
    kept = in_process.write("keep.txt", "mine\n")

    def some_call():
        n = next(numbers)
        return script.choice(
            [
                shell(f"echo {n} >> ran"),
                shell(f"setsid sleep 100 & seq {n % 900}", access="read"),
                call("write_file", path=f"made/{n}", content=f"{n}\n" * 100),
                call("read_file", path="keep.txt"),
                call("search", pattern="mine"),
                call("write_file", path="keep.txt") | {"input": '{"path": "keep.txt", "content": "'},
                call("delegate", task="Look."),
            ]
        )

    def reply(_):
        calls = [thinking("Hm."), *(some_call() for _ in range(script.randint(1, 3)))]
        return script.choice(
            [
                *["Done."] * 8,
                *[calls] * 5,
                [],
                Failure(script.choice([401, 429, 500, 529])),
                Reply(calls, fault=script.choice(["error", "drop", "end", "empty", "garbage"])),
                Reply([text("So"), *calls], script.choice(["max_tokens", "refusal", "model_context_window_exceeded"])),
            ]
        )

    async def main():
        def maybe_interrupt(_):
            if person.random() < 0.005:
                asyncio.get_running_loop().call_later(person.random() / 200, agent.interrupt)

        options = {"limits": Limits(steps=6), "context_window": 8000, "on_event": maybe_interrupt}
        async with Agent(in_process.workspace, approve=lambda _: person.random() < 0.7, **options) as agent:
            return [await agent.run(f"Turn {turn}.") for turn in range(TURNS)]

    server.otherwise = reply
    before = set(descendants()), len(os.listdir("/proc/self/fd"))
    results = asyncio.run(main())

    statuses = {result.status for result in results} - {"unverified"}  # two empty replies in a row
    assert statuses == {"done", "error", "limit", "refused", "interrupted"}
    assert [r.reason for r in results if r.status == "error" and not r.reason.startswith("API error")] == []
    assert set(descendants()) <= before[0] and len(os.listdir("/proc/self/fd")) <= before[1] + 8
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []
    ran = (in_process.workspace / "ran").read_text().split()
    assert len(ran) == len(set(ran)) and kept.read_text() == "mine\n"
    made = {f"made/{path.name}": path for path in (in_process.workspace / "made").iterdir()}
    assert all(path.read_text() == f"{path.name}\n" * 100 for path in made.values())
    assert {name for result in results for name in result.changed} - {"ran", "made"} == made.keys()


def test_a_state_folder_that_cannot_be_made_stops_it_before_anything_runs(treadle, server):
    (treadle.home / ".local").write_text("a file in the way")
    done = treadle.run("--task", "Go.")
    assert (done.returncode, server.requests) == (2, []) and ".local" in done.stderr


def test_when_the_log_can_no_longer_grow_nothing_more_runs_and_the_session_resumes(treadle, server):
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    server.script(shell("touch first"), [text("x" * 400_000), shell("touch second")])
    with treadle.start("--task", "Go.", "--mode", "auto", preexec_fn=small_files) as process:
        _, trace = process.communicate()
    assert process.returncode == 1 and "can't write the session log" in trace and "Traceback" not in trace
    assert [path.name for path in treadle.workspace.iterdir()] == ["first"]
    assert treadle.task("--continue")["status"] == "done"


def test_a_turn_whose_writes_could_not_be_checkpointed_is_an_error(treadle, server):
    treadle.task(mode="read-only")
    shutil.rmtree(store := treadle.logs()[0].parent.parent / "checkpoints")
    store.write_text("a file in the way")
    kept = treadle.write("keep.txt", "mine\n")
    server.script(shell("rm keep.txt"), "Removed it.")
    result = treadle.task()
    assert (result["status"], kept.exists()) == ("error", True) and "checkpoints" in result["reason"]
