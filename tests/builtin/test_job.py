import asyncio
import os
import re

import pytest

from support.shells import Machine, alive, every_tier, until
from treadle_tools.builtin.job import job
from treadle_tools.builtin.run_shell import run_shell
from treadle_tools.output import Output, ToolError
from treadle_tools.sandbox import shell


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
    monkeypatch.setattr("treadle_tools.builtin.job._PATIENCE_SECONDS", 1.05)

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
    monkeypatch.setattr(shell, "MAX_JOBS", 1)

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
