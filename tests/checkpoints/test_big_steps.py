"""A step that writes many files ends ahead of its checkpoint. What others do meanwhile is not its work."""

import asyncio
import subprocess
import sys
import threading
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import pytest

from support.meanwhile import play
from treadle_tools.checkpoints.checkpoints import Checkpoints
from treadle_tools.grants import Grants
from treadle_tools.secrets.secrets import Secrets

MANY = "mkdir new; touch new/{1..600}"
SETUP = "mkdir src ../mine; echo 0 | tee src/{a,b}; echo mine | tee ../mine/{a,b}; sleep 0.05"
KILLED = """import asyncio, os, sys, time
from pathlib import Path
from support.meanwhile import play
from checkpoints.test_big_steps import MANY, SETUP, ahead_of_checkpoint

async def scene(pair):
    async with ahead_of_checkpoint(pair, f"{MANY}; echo agent | tee -a src/a src/b"):
        pair.user("sleep 0.02; echo mine >> src/a")
        await asyncio.sleep(0.1)
        print(pair.root, flush=True)
        os.kill(os.getpid(), 9)

play(Path(sys.argv[1]), "landlock", SETUP, scene)"""


@asynccontextmanager
async def ahead_of_checkpoint(pair, command):
    """Runs a big step, and holds its checkpoint up for as long as the block lasts."""
    await pair.run("true")
    release = threading.Event()
    try:
        async with pair.checkpoints.track():
            await pair.workspace.shell.run(command)
            held_up = pair.checkpoints._submit(release.wait, 20)
        assert not held_up.done()
        yield
    finally:
        release.set()


def test_a_save_between_the_step_and_a_kill_is_the_users(tmp_path):
    tests = Path(__file__).parents[1]
    killed = subprocess.run([sys.executable, "-c", KILLED, tmp_path], cwd=tests, capture_output=True, text=True)
    assert killed.returncode == -9, killed.stderr
    root = Path(killed.stdout.strip())

    async def undo():
        grants = Grants()
        checkpoints = Checkpoints(root, tmp_path / "store", grants, Secrets(root, grants, tmp_path / "store"))
        try:
            return await checkpoints.apply(await checkpoints.plan_undo())
        finally:
            await checkpoints.close()

    assert list(asyncio.run(undo()).left) == ["src/a"]
    assert [(root / "src" / name).read_text() for name in "ab"] == ["0\nagent\nmine\n", "0\n"]
    assert not (root / "new").exists()


def test_an_editors_swap_file_does_not_keep_a_new_folder(tmp_path):
    async def scene(pair):
        async with ahead_of_checkpoint(pair, MANY):
            pair.user("sleep 0.02; touch new/.swp; rm new/.swp")
        assert (await pair.undo()).left == {}
        assert pair.user("ls") == "src\n"

    play(tmp_path, "landlock", SETUP, scene)


@pytest.mark.parametrize("command", ["rm -r src", "echo agent | tee -a src/a src/b"])
def test_a_folder_that_the_user_moves_in_after_the_step_is_the_users(tmp_path, command):
    async def scene(pair):
        async with ahead_of_checkpoint(pair, f"{MANY}; {command}"):
            pair.user("[ ! -e src ] || mv src ../old; mv ../mine src")
        await pair.undo()
        assert pair.user("ls; cat src/*") == "src\nmine\nmine\n"

    play(tmp_path, "landlock", SETUP, scene)


@pytest.mark.parametrize("move", ["mv ../mine lib", "mv src lib; mv ../mine src"])
@pytest.mark.parametrize("command", ["rm */a", "echo agent | tee -a */a"])
def test_a_folder_that_the_user_moves_in_during_a_step_is_saved_before_it_is_changed(tmp_path, move, command):
    async def scene(pair):
        expected = []
        await pair.run(lambda: expected.append(pair.user(f"{move}; grep -r . . | sort")), command)
        assert (await pair.undo()).left == {}
        assert [pair.user("grep -r . . | sort")] == expected

    play(tmp_path, "landlock", SETUP, scene)


def test_the_writes_of_a_step_that_overlaps_it_are_the_agents(tmp_path):
    async def scene(pair):
        await pair.run("true")
        release = threading.Event()
        async with AsyncExitStack() as second:
            async with pair.checkpoints.track():
                await second.enter_async_context(pair.checkpoints.track())
                await pair.workspace.shell.run(MANY)
                pair.checkpoints._submit(release.wait, 1)
            await pair.workspace.shell.run("sleep 0.02; echo agent >> src/a")
            release.set()
        assert (await pair.undo()).left == {}
        assert pair.user("ls; cat src/a") == "src\n0\n"

    play(tmp_path, "landlock", SETUP, scene)


def test_an_interrupt_and_the_next_turn_leave_each_change_with_its_turn(tmp_path):
    async def scene(pair):
        async with ahead_of_checkpoint(pair, f"{MANY}; echo 1 >> src/a"):
            waiting = asyncio.create_task(pair.run("echo never >> src/a"))
            await asyncio.sleep(0.1)
            waiting.cancel()
            await asyncio.wait([waiting])
            pair.user("echo mine >> src/b")
        assert len(await pair.end()) == 601
        pair.begin()
        await pair.run("echo 2 >> src/a")
        await pair.undo()
        assert pair.user("cat src/a") == "0\n1\n"
        await pair.undo()
        assert pair.user("ls; cat src/*") == "src\n0\n0\nmine\n"

    play(tmp_path, "landlock", SETUP, scene)
