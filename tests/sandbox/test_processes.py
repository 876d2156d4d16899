"""A command always returns, and leaves nothing running."""

import asyncio
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import support.shells
from support.shells import TIERS, alive, every_tier, python, until, write
from treadle_tools.output import ToolError
from treadle_tools.sandbox import script

pytestmark = pytest.mark.linux  # they find processes in /proc

with_or_without = pytest.mark.parametrize("tier", [*TIERS, "none"])


@pytest.fixture
def long():
    """A number of seconds by which this test's `sleep` can be told from any other."""
    return f"300.{random.SystemRandom().randrange(10**9):09}"


def stubborn(long):
    return f"echo go; (trap '' TERM; sleep {long}) & setsid sleep {long} & (nohup setsid sleep {long} &) 2>&-; wait"


@with_or_without
def test_a_time_out_ends_every_descendant_and_keeps_the_output(machine, tier, long):
    async def session():
        async with machine.shell(tier) as shell:
            done = await shell.run(stubborn(long), timeout=0.5)
            assert (done.exit_code, done.output) == (None, "go\n")
            await until(lambda: not alive(long), 2)

    asyncio.run(session())


@with_or_without
def test_cancelling_ends_every_descendant(machine, tier, long):
    async def session():
        async with machine.shell(tier) as shell:
            task = asyncio.create_task(shell.run(stubborn(long)))
            await until(lambda: len(alive(long)) == 3)
            task.cancel()
            await asyncio.wait([task])
            await until(lambda: not alive(long), 2)
            assert (await shell.run("echo next")).output == "next\n"

    asyncio.run(session())


@every_tier
def test_cancelling_at_any_moment_leaks_nothing(machine, tier, long):
    async def session():
        async with machine.shell(tier) as shell:
            for delay in range(25):
                task = asyncio.create_task(shell.run(f"sleep {long}", access=("read", "write")[delay % 2]))
                await asyncio.sleep(delay / 2000)
                task.cancel()
                await asyncio.wait([task])
        await until(lambda: not alive(long) and len(os.listdir("/proc/self/fd")) <= before + 3, 3)  # the loop's three

    before = len(os.listdir("/proc/self/fd"))
    asyncio.run(session())


@with_or_without
def test_killing_treadle_ends_every_descendant(machine, tier, long):
    machine.run(tier, "true")
    script = f"import sys, pathlib, support.shells as s; s.Machine(pathlib.Path(sys.argv[1])).run({tier!r}, input())"
    env = machine.env | {"PYTHONPATH": str(Path(support.shells.__file__).parents[1])}
    argv = [sys.executable, "-P", "-c", script, machine.folder / "other"]
    with subprocess.Popen(argv, env=env, stdin=subprocess.PIPE) as treadle:
        try:
            os.write(treadle.stdin.fileno(), f"{stubborn(long)}\n".encode())
            asyncio.run(until(lambda: len(alive(long)) == 3, 30))
        finally:
            treadle.kill()
    asyncio.run(until(lambda: not alive(long), 2))
    assert not alive(str(machine.folder))


@with_or_without
@pytest.mark.parametrize(
    "command",
    [
        "sleep {} & echo up",
        "setsid sleep {} & sleep 0.05; echo up",
        "(sleep {} &); echo up",
        "sleep {} & echo up; exit 0",
        "trap true EXIT; sleep {} & echo up",
    ],
)
def test_a_child_that_holds_the_pipe_does_not_hold_the_call(machine, tier, long, command):
    done = machine.run(tier, command.format(long), timeout=20)
    assert done.exit_code == 0
    assert done.output.startswith("up\n[What this command left running has been stopped.]")
    asyncio.run(until(lambda: not alive(long), 2))


@every_tier
def test_a_command_that_keeps_forking_is_ended(machine, tier, long):
    capped = f"f() {{ sleep {long} & if (( $1 )); then setsid bash -c 'f $0' $(($1 - 1)) & f $(($1 - 1)); fi; wait; }}"
    assert machine.run(tier, f"{capped}; export -f f; f 7", timeout=0.15).exit_code is None
    asyncio.run(until(lambda: not alive(long), 3))


@every_tier
def test_a_command_that_refills_each_place_is_ended(machine, tier, long):
    # The tokens in the pipe cap it at 30 processes, and each one that dies gives its token back.
    refill = f"""import os, time  # {long}
take, give = os.pipe(); os.write(give, bytes(30)); end = time.time() + 10
while time.time() < end and os.read(take, 1):
    if os.fork(): os.wait(); os.write(give, b'.')
    else: os.setsid()"""
    assert machine.run(tier, python(refill), timeout=0.4).exit_code is None
    asyncio.run(until(lambda: not alive(long), 2))


@every_tier
@pytest.mark.skipif(os.geteuid() != 0, reason="the kernel limits anyone else")
def test_processes_that_pile_up_are_stopped_even_for_root(machine, tier, long, monkeypatch):
    script.waiting_shell()  # with the real limit, since it is kept
    monkeypatch.setattr(script, "MAX_PROCESSES", 20)
    done = machine.run(tier, f"for _ in $(seq 300); do sleep {long} & sleep 0.01; done; wait", timeout=20)
    assert (done.exit_code, done.output) == (137, "\n[Stopped: over 20 processes piled up while this ran.]\n")
    asyncio.run(until(lambda: not alive(long), 2))


@every_tier
def test_the_kernel_is_told_to_pick_the_command_when_memory_runs_out(machine, tier):
    done = machine.run(tier, f"cat /proc/self/oom_score_adj; ulimit -v 300000; {python('bytearray(1 << 30)')}")
    assert done.output.startswith("1000\n")
    assert "MemoryError" in done.output


@with_or_without
def test_commands_behave_as_in_any_shell(machine, tier):
    cases = {
        "exit 7": (7, ""),
        "kill -TERM $$": (143, ""),
        "yes | head -1": (0, "y\n"),
        "cat; echo 'it'\\''s é' >&2": (0, "it's é\n"),
        "cat <<'END'\n$a \\n\nEND": (0, "$a \\n\n"),
        "set -eux; false": (1, "+++ false\n"),
        "echo out > /dev/stdout; cat <(echo in) # comment": (0, "out\nin\n"),
        "ls /proc/self/fd | wc -l; pwd": (0, f"4\n{machine.root}\n"),
        f"echo {'x' * 300_000} | wc -c": (0, "300001\n"),
    }

    async def session():
        async with machine.shell(tier) as shell:
            return {command: tuple(vars(await shell.run(command)).values())[:2] for command in cases}

    assert asyncio.run(session()) == cases


@every_tier
def test_a_deleted_workspace_is_named(machine, tier):
    async def session():
        async with machine.shell(tier) as shell:
            await shell.run("true")
            shutil.rmtree(machine.root)
            with pytest.raises(ToolError, match="no longer exists"):
                await shell.run("true")
            write(machine.root / "back")
            assert (await shell.run("ls")).output == "back\n"

    asyncio.run(session())
