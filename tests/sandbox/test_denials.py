"""Each denial names its path and its grant, and one answer mends it."""

import asyncio
import socket
import subprocess
import sys

import pytest

from support.server import call
from support.shells import every_tier, python, write
from treadle import Decision
from treadle.events import CallFinished
from treadle.features.verify.check import run_check
from treadle_tools.builtin.read_file import read_file
from treadle_tools.builtin.run_shell import run_shell
from treadle_tools.builtin.write_file import write_file
from treadle_tools.grants import Grant


def texts(machine, tier, *commands, **arguments):
    async def session():
        async with machine.tools(tier) as call:
            return [(await call(run_shell, command=command, **arguments)).text for command in commands]

    machine.grants.add(Grant("commands"))
    return asyncio.run(session())


def editable_install(machine):
    common = write(machine.home / "common/pyproject.toml").parent
    write(common / "src/common/__init__.py", "print('imported')")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", machine.root / ".venv"], check=True)
    write(next(machine.root.glob(".venv/lib/*/site-packages")) / "common.pth", f"{common}/src\n")
    return common


@every_tier
def test_the_model_is_told_the_path_and_the_grant_whatever_the_exit_code(machine, tier):
    home = machine.home
    machine.unattended = True
    machine.env["STRIPE_KEY"] = "made-up-canary"
    write(home / "My Notes/diary"), write(home / ".aws/credentials"), write(machine.root / ".env", "KEY=made-up-key\n")
    (machine.root / "link").symlink_to(home / "My Notes/diary")
    subprocess.run(["git", "init", "-q", "--bare", home / "origin.git"], check=True)
    with socket.create_server(("127.0.0.1", 0)) as service:
        port = service.getsockname()[1]
        expected = {
            "touch ~/My\\ Notes/x 2>/dev/null; true": f"--allow-write '{home}/My Notes'",
            "echo > a; mkdir -p ~/My\\ Notes && mv a ~/My\\ Notes/": f"--allow-write '{home}/My Notes'",
            "mkdir -p ~/Results && mv a ~/Results/": "~/Results is in the sandbox's own home",
            "cat '../My Notes/diary' | tail -3": f"--allow-read '{home}/My Notes/diary'",
            "cat link": f"--allow-read '{home}/My Notes/diary'",
            "cat ~/.aws/credentials": f"--allow-secret {home}/.aws/credentials",
            "git ls-remote ../origin.git": f"--allow-read {home}/origin.git",
            ".venv/bin/python -c 'import common'": f"--allow-read {editable_install(machine)}",
            python("import os; os.environ['STRIPE_KEY']"): "--allow-secret STRIPE_KEY",
            "echo 401 Unauthorized; false": f"--allow-secret '{machine.root}/.env'",
            "echo A=1 >> .env": "change it with edit_file",
            python(f"import socket; socket.create_connection(('127.0.0.1', {port}))"): f"--allow-host 127.0.0.1:{port}",
        }
        for text, wanted in zip(texts(machine, tier, *expected), expected.values(), strict=True):
            assert "he sandbox" in text and wanted in text, text
    assert machine.asked == []


@every_tier
def test_other_failures_are_not_blamed_on_the_sandbox(machine, tier):
    commands = (
        "cat missing ~/missing /tmp/missing",
        "false",
        "echo permission denied; false",
        "ls ~ .. >/dev/null; false",
    )
    assert not [text for text in texts(machine, tier, *commands) if "he sandbox" in text]
    machine.allow = True
    read, written = texts(machine, tier, "echo permission denied", "touch a", access="read")
    assert "sandbox" not in read and 'use access "write"' in written


@every_tier
def test_a_yes_runs_the_command_again_and_holds_for_that_call_alone(machine, tier):
    common = editable_install(machine)
    machine.allow = True
    command = ".venv/bin/python -Bc 'import common' && echo done > ~/common/out"
    assert texts(machine, tier, command)[0].startswith("imported")
    assert [proposal.grant for proposal in machine.asked] == [Grant("read", str(common)), Grant("write", str(common))]
    assert (list(machine.grants), (common / "out").read_text()) == ([Grant("commands")], "done\n")


@every_tier
def test_a_port_of_the_machine_opens_in_the_middle_of_a_session(machine, tier):
    machine.allow = True
    with socket.create_server(("127.0.0.1", 0)) as service:
        connect = python(f"import socket; socket.create_connection({service.getsockname()}); print('reached')")
        assert texts(machine, tier, connect, f"{connect} 2>/dev/null; true") == ["reached", "[no output]"]


def test_a_no_is_told_and_not_asked_again(machine):
    write(machine.home / "diary", "canary")
    first, second = texts(machine, None, "cat ../diary", "cat ../diary")
    assert "Not done" in first and "--allow-read" in second and len(machine.asked) == 1


def test_a_check_that_the_sandbox_failed_says_so(machine):
    write(machine.home / "data.csv")

    async def session():
        async with machine.tools():
            return await run_check("cat ../data.csv", machine.workspace)

    assert f"--allow-read {machine.home}/data.csv" in asyncio.run(session()).output


@every_tier
def test_file_tools_and_commands_share_one_tmp(machine, tier):
    machine.grants.add(Grant("commands")), machine.grants.add(Grant("edits"))

    async def session():
        async with machine.tools(tier) as call:
            await call(write_file, path="/tmp/treadle-test/in", content="from a tool\n")
            await call(run_shell, command="cp $TMPDIR/treadle-test/in $TMPDIR/treadle-test-out")
            assert (await call(read_file, path="/tmp/treadle-test-out")).text == "from a tool\n"
            text = (await call(run_shell, command="cat /tmp/treadle-test-out")).text
            assert text == "from a tool" if tier != "landlock" else "That file is" in text

    asyncio.run(session())
    assert machine.asked == []


@pytest.mark.parametrize("tier", ["bubblewrap", "namespaces"])
def test_what_the_user_downloads_between_turns_is_found(machine, tier):
    write(machine.home / ".m2/repository/a.jar")

    async def session():
        async with machine.shell(tier) as shell:
            assert (await shell.run("cat ~/.m2/repository/b.jar")).exit_code == 1
            write(machine.home / ".m2/repository/b.jar", "new")
            shell.look_again()
            await shell.run("true")
            assert (await shell.run("cat ~/.m2/repository/b.jar")).output == "new"

    asyncio.run(session())


@pytest.mark.linux
def test_a_command_runs_again_from_the_state_that_it_first_found(scripted, treadle):
    origin = treadle.home / "origin.git"
    (treadle.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    set_up = f"git init -q --bare {origin}; git init -q; git commit -qm a --allow-empty; git remote add origin {origin}"
    subprocess.run(set_up, shell=True, cwd=scripted.root, check=True)
    command = "echo x >> log && git switch -qc fix && git add log && git commit -qm b && git push -q origin fix"
    scripted.run(call("run_shell", command=command), decisions=[Decision(True)] * 2)
    assert not scripted.events(CallFinished)[0].is_error
    assert subprocess.check_output(["git", "show", "fix:log"], cwd=origin) == b"x\n"


def test_a_write_that_would_fail_anywhere_is_not_blamed_on_the_sandbox(scripted):
    scripted.run(call("run_shell", command="touch /missing/a 2>&-; echo passed"))
    assert scripted.events(CallFinished)[0].text == "passed"
