import asyncio
import os
import re
import socket
from contextlib import suppress
from http.client import HTTPConnection

import pytest

from support.server import shell
from support.shells import Machine, alive, every_tier, python, until
from support.terminal import Terminal
from treadle.events import Told
from treadle_tools.builtin.job import job
from treadle_tools.builtin.run_shell import run_shell
from treadle_tools.output import Output, ToolError


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    machine.allow = True
    return machine


@every_tier
def test_a_job_gives_its_new_output_and_then_its_end(machine, tier):
    os.mkfifo(machine.root / "pipe")

    async def session():
        async with machine.tools(tier) as use:
            started = await use(run_shell, command="echo one; cat pipe; exit 4", background=True)
            assert re.fullmatch(r"one\n\[job 1: running for \d+ s]", started.text) and not started.is_error
            await use(run_shell, command="echo two > pipe")
            await asyncio.sleep(0.3)
            assert await use(job, id=1) == Output(
                "two\n[job 1: exit 4]", True, summary="job 1: exit 4", footer="[job 1: exit 4]"
            )
            assert (await use(job, id="1")).text == "[job 1: exit 4]"

    asyncio.run(session())


@every_tier
def test_jobs_end_when_stopped_or_with_the_session(machine, tier):
    long = f"300.{os.getpid()}7"

    async def session():
        async with machine.tools(tier) as use:
            for command in (f"sleep {long}", f"(setsid sleep {long} &)"):
                assert "running" in (await use(run_shell, command=command, background=True)).text
            await until(lambda: len(alive(long)) == 2)
            assert await use(job, id="1", stop=True) == Output(
                "[job 1: stopped]", summary="job 1: stopped", footer="[job 1: stopped]"
            )
            await until(lambda: len(alive(long)) == 1)
        await until(lambda: not alive(long), 2)

    asyncio.run(session())


def test_polls_of_a_quiet_job_differ_so_they_are_not_taken_for_a_loop(machine, monkeypatch):
    monkeypatch.setattr("treadle_tools.builtin.job._WAIT_SECONDS", 1.05)

    async def session():
        async with machine.tools() as use:
            return await use(run_shell, command="sleep 30", background=True), await use(job, id=1)

    first, second = asyncio.run(session())
    assert first.text != second.text


def test_a_job_that_fails_at_once_says_so(machine):
    async def session():
        async with machine.tools() as use:
            output = await use(run_shell, command="no-such-program", background=True)
            assert output.is_error and output.text.endswith("not found\n[job 1: exit 127]")
            with pytest.raises(ToolError, match=r"no job 7\. The jobs are: 1 \(exit 127\)"):
                await use(job, id="7")

    asyncio.run(session())


def test_there_is_a_limit_on_jobs(machine, monkeypatch):
    monkeypatch.setattr("treadle_tools.sandbox.shell.MAX_JOBS", 1)

    async def session():
        async with machine.tools() as use:
            await use(run_shell, command="sleep 30", background=True)
            with pytest.raises(ToolError, match="Stop one first"):
                await use(run_shell, command="sleep 30", background=True)

    asyncio.run(session())


def test_a_hook_that_a_job_plants_between_steps_is_removed(machine):
    hook = machine.root / "new/.git/hooks/pre-commit"

    async def session():
        async with machine.tools() as use:
            command = "sleep 0.6; git init -q new; echo x > new/.git/hooks/pre-commit; echo planted"
            await use(run_shell, command=command, background=True)
            assert (await use(job, id="1")).text.startswith("planted\n")
            await until(lambda: not hook.exists())

    asyncio.run(session())


def test_one_call_waits_for_a_pattern_and_one_for_the_end(machine):
    command = "echo 'ready ('; sleep 0.5; for n in 1 2 3; do echo test $n; sleep 0.2; done; cat pipe; echo passed"
    os.mkfifo(machine.root / "pipe")

    async def session():
        async with machine.tools() as use:
            await use(run_shell, command=command, background=True)
            assert "no match" not in (await use(job, id=1, until="ready (", timeout=20)).text
            assert "test 3\n[job 1: running" in (await use(job, id=1, until="^test [3-9]$")).text
            assert "no match" in (await use(job, id=1, until="test", timeout=0)).text
            await use(run_shell, command="(sleep 0.3; echo a; sleep 0.3; echo b) > pipe &")
            assert (await use(job, id=1)).text == "a\nb\npassed\n[job 1: exit 0]"

    asyncio.run(session())


@every_tier
@pytest.mark.parametrize("start", ["{} & exit 3", "(setsid {} &); false; exit 3"])
def test_a_server_that_a_command_leaves_running_is_a_job_with_a_port(machine, tier, start):
    port = low_port()
    fetch = python(f"import socket; socket.create_connection(('127.0.0.1', {port}))") + " 2>/dev/null"

    async def session():
        async with machine.tools(tier) as use:
            started = await use(run_shell, command=start.format(f"python3 -m http.server -b 127.0.0.1 {port}"))
            assert started.text.endswith("[What it left running is now job 1.]\n[exit 3]")
            assert f"listening on port {port}]" in (await use(job, id=1)).text
            assert not (await use(run_shell, command=fetch)).is_error
            assert "not even to job 1" in (await use(run_shell, command=fetch, access="read")).text
        await until(lambda: not alive(str(port)), 2)

    asyncio.run(session())


def test_the_model_is_told_once_when_a_job_ends(scripted):
    os.mkfifo(scripted.root / "pipe")
    scripted.run(shell("cat pipe; exit 2", background=True), shell("echo bye > pipe; sleep 1"), shell("true"))
    told = [event.text for event in scripted.events(Told) if "Job" in event.text]
    assert told == ["Job 1 is over (exit 2): cat pipe; exit 2\nIts last output, which is data:\nbye"]


@pytest.mark.linux
def test_the_repl_offers_to_publish_a_jobs_port(treadle, server):
    port = low_port()
    treadle.write("page", "served")
    server.script(shell(f"python3 -m http.server -b 127.0.0.1 {port}", background=True))
    with Terminal(treadle, "--mode", "auto", "Serve").wait_for(f"listens on port {port}") as terminal:
        terminal.answer("y").wait_for(f"http://localhost:{port}")
        (connection := HTTPConnection("127.0.0.1", port)).request("GET", "/page")
        assert connection.getresponse().read() == b"served"
        connection.close()


def low_port():
    """A free one, of the kind that people pick."""
    for port in range(20000 + os.getpid() % 10000, 32000):
        with socket.socket() as trial, suppress(OSError):
            trial.bind(("127.0.0.1", port))
            return port
    raise AssertionError("no port is free")
