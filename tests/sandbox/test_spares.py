"""A sandbox that was set up ahead of time holds a command to the same rules as a new one."""

import asyncio
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from support.shells import alive, every_tier, lacks_tier, python, until, write
from treadle_tools.sandbox.protected import ProtectedPaths

with_mounts = pytest.mark.parametrize("tier", ["bubblewrap", "namespaces"])


async def warm(shell, **options):
    """Run commands until there are spares, and let those be set up."""
    for _ in range(4):
        await shell.run("true", **options)
    await asyncio.sleep(0.1)


def children():
    found = set()
    for listing in Path("/proc/self/task").glob("*/children"):
        with suppress(OSError):  # a thread may end meanwhile
            found.update(map(int, listing.read_text().split()))
    return found


@with_mounts
def test_a_guard_holds_after_the_user_replaces_the_path(machine, tier):
    config, hooks = write(machine.root / "config"), machine.root / "hooks"
    hooks.mkdir()
    machine.guards = ProtectedPaths(read_only=(config, hooks, machine.root / ".treadle"))

    async def session():
        async with machine.shell(tier) as shell:
            for change in (lambda: write(machine.root / "new").replace(config), lambda: (hooks.rmdir(), hooks.mkdir())):
                await warm(shell)
                change()
                await shell.run("echo x > config; echo x > hooks/x")

    asyncio.run(session())
    assert (config.read_text(), os.listdir(hooks), sorted(os.listdir(machine.root))) == ("", [], ["config", "hooks"])


@with_mounts
def test_a_guard_holds_on_a_path_made_while_the_spare_was_set_up(machine, tier):
    machine.guards = ProtectedPaths(read_only=(machine.root / "later",))

    async def session():
        async with machine.shell(tier) as shell:
            await warm(shell)
            await shell.run("sleep 0.1; mkdir later")
            await shell.run("touch later/x")

    asyncio.run(session())
    assert os.listdir(machine.root / "later") == []


@every_tier
def test_a_command_that_reads_sees_what_the_last_one_wrote(machine, tier):
    async def session():
        async with machine.shell(tier) as shell:
            await warm(shell, access="read")
            await shell.run("echo one > file; echo two > $TMPDIR/file")
            return await shell.run("cat file $TMPDIR/file", access="read")

    assert asyncio.run(session()).output == "one\ntwo\n"


def test_there_is_no_spare_for_one_command_and_a_dead_one_is_passed_over(machine):
    async def session():
        before = children()
        async with machine.shell("bubblewrap") as shell:
            before |= set(alive("launcher.serve"))  # it stays
            await shell.run("true")
            await until(lambda: children() <= before)
            await warm(shell)
            spares = children() - before
            assert spares
            for spare in spares:
                os.killpg(spare, signal.SIGKILL)
            await until(lambda: children() <= before)
            assert (await shell.run("echo fine")).output == "fine\n"

    asyncio.run(session())


def test_many_repositories_are_guarded_on_the_same_loopback(machine, namespaces_only_for_bwrap):
    configs = [write(machine.root / f"r{number}/.git/config") for number in range(100)]
    write(machine.home / "diary", "canary"), write(machine.home / ".cache/pip/wheel")
    serve = "import socket; s = socket.create_server(('127.0.0.1', 8123)); print('up'); s.accept()[0].send(b'hello')"

    async def session():
        async with machine.shell() as shell:
            if shell.name != "bubblewrap":
                lacks_tier("bubblewrap does not work here")
            job = await shell.start_job(python(serve), access="write", writing=lambda _: None)
            await until(job.latest_output)
            machine.guards = ProtectedPaths(tuple(configs), (), tuple(config.parent for config in configs))
            done = await shell.run(
                "exec 2>&-; echo x > r7/.git/config; mv r8 gone; cat ../diary - </dev/tcp/127.0.0.1/8123; "
                "echo; cat /proc/1/comm; cat ~/.cache/pip/wheel || echo missing"
            )
            assert shell.name == "landlock"
            return done

    said, first_process = asyncio.run(session()).output.split()
    assert (said, configs[7].read_text(), configs[8].exists()) == ("hello", "", True)
    assert first_process != "bwrap"
