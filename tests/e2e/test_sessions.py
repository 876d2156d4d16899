"""Sessions survive crashes, and stay whole."""

import json
import random
import shutil
import time

from support.command import KEY, wait_for
from support.rules import extends
from support.server import call, shell, thinking


def test_a_resumed_session_extends_its_last_request_whatever_has_changed(treadle, server):
    treadle.write("AGENTS.md", "Old rules.")
    server.script([thinking("a"), shell("echo 1"), thinking("b"), shell("echo 2")], [thinking("c"), "First."])
    first = treadle.task(text="One.")
    treadle.write("AGENTS.md", "New rules.")
    second = treadle.task("--resume", first["session"][-6:], "--effort", "low", text="Two.", mode="read-only")
    third = treadle.task("--continue", text="Three.")
    assert first["session"] == second["session"] == third["session"]
    assert all(map(extends, server.requests[1:], server.requests))
    assert json.dumps(server.requests[-1]).count('"signature"') == 3
    assert server.saw("is read-only") and server.saw("no longer read-only")


def test_resuming_with_other_tools_drops_the_thinking_that_was_bound_to_the_old_ones(treadle, server):
    server.script([thinking("a"), "First."])
    treadle.task()
    assert treadle.task("--continue", "--tools", "search")["status"] == "done"
    assert [tool["name"] for tool in server.requests[1]["tools"]] == ["search"]


def test_the_log_is_private_versioned_and_holds_no_key(treadle, server):
    server.script(shell("env; cat /proc/*/environ"))
    treadle.task(text=f"My key is {KEY}.")
    (log,) = treadle.logs()
    header, *events = map(json.loads, log.read_text().splitlines())
    assert (header["type"], header["version"], log.stat().st_mode & 0o777) == ("session", 1, 0o600)
    assert KEY not in json.dumps([header, *events])
    assert not server.saw(KEY)


def test_a_torn_last_line_is_dropped(treadle, server):
    server.script(shell("echo x >> f"))
    treadle.task()
    (log,) = treadle.logs()
    whole = log.read_bytes()
    log.write_bytes(whole[: whole.index(b'"call_finished"') + 30])
    assert treadle.task("--continue")["status"] == "done"
    assert "may have partly run" in server.results()[0]["content"]
    assert (treadle.workspace / "f").read_text() == "x\n"
    assert all(map(json.loads, log.read_text().splitlines()))


def test_a_damaged_or_newer_log_is_refused_and_left_alone(treadle):
    treadle.task()
    (log,) = treadle.logs()
    whole = log.read_text()
    for broken, named in [(whole.replace('"turn"', "?"), "line 3"), (whole.replace(": 1", ": 2", 1), "version 2")]:
        log.write_text(broken)
        done = treadle.run("--continue", "--task", "Go.")
        assert (done.returncode, log.read_text()) == (2, broken) and named in done.stderr


def test_two_processes_cannot_share_a_session(treadle, server):
    server.script(shell("touch began; sleep 100"))
    with treadle.start("--task", "Go.", "--mode", "auto") as first:
        wait_for((treadle.workspace / "began").exists)
        second = treadle.run("--continue", "--task", "Me too.")
        first.terminate()
    assert second.returncode == 2 and "another Treadle" in second.stderr


def test_sessions_lists_the_last_used_first(treadle):
    first = treadle.task(text="The first\n\x1b[2Jtask")["session"]
    second = treadle.task(text="The second")["session"]
    oldest = treadle.logs()[0]
    for number in range(150):
        shutil.copy2(oldest, oldest.with_stem(f"99990101-000000-{number:06}"))
    treadle.task("--resume", second)
    treadle.task("--resume", first)
    lines = treadle.run("sessions").stdout.splitlines()
    assert [line.split()[0] for line in lines[:2]] == [first, second] and len(lines) == 20
    assert "The first" in lines[0] and "\x1b" not in lines[0]


def test_killed_at_fifty_random_moments_it_resumes_and_runs_nothing_twice(treadle, server):
    rng = random.Random(7)
    numbers = iter(range(10**6))

    def step(_):
        marks = [shell(f"echo {next(numbers)} >> ran") for _ in range(rng.randint(1, 3))]
        return [thinking("Next."), *marks, call("list_files")]

    treadle.task()
    server.otherwise = step
    for round in range(50):
        # On a busy machine the sandbox takes longer to start than the pause, so some rounds let a step finish first.
        seen = len(server.requests) + (round % 5 == 0)
        with treadle.start("--continue", "--task", "Go on.", "--mode", "auto") as process:
            wait_for(lambda: len(server.requests) > seen or server.rejected)  # noqa: B023
            time.sleep(rng.uniform(0, 0.08))
            process.kill()
    server.otherwise = "Done."
    assert treadle.task("--continue")["status"] == "done"
    ran = (treadle.workspace / "ran").read_text().split()
    assert len(ran) == len(set(ran)) > 0
    assert all(map(extends, server.requests[-20:], server.requests[-21:]))
