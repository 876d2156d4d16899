import asyncio
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest

from support.shells import lacks_tier, python, write
from treadle_tools.sandbox import tiers
from treadle_tools.sandbox.backends import seatbelt
from treadle_tools.sandbox.backends.unconfined import Unconfined
from treadle_tools.sandbox.policy import Policy
from treadle_tools.sandbox.shell import SandboxError


def started(machine, **options):
    async def session():
        async with machine.shell(**options) as shell:
            await asyncio.gather(shell.start(), shell.start())
            if shell.name == "unavailable":
                with pytest.raises(SandboxError, match="--sandbox none"):
                    await shell.run("echo hi")
            else:
                assert (await shell.run("echo hi")).output == "hi\n"
            return shell

    return asyncio.run(session())


def put_bwrap(machine, folder, script):
    write(folder / "bwrap", f"#!/bin/sh\n{script}\n").chmod(0o755)
    machine.env["PATH"] = f"{folder}:{machine.env['PATH']}"


@pytest.mark.linux
def test_the_launchers_namespaces_come_first():
    assert [name for name, _ in tiers.candidates("auto")] == ["namespaces", "bubblewrap", "landlock"]


@pytest.mark.linux
def test_a_broken_bubblewrap_gives_way_to_landlock(machine, namespaces_only_for_bwrap):
    put_bwrap(machine, machine.folder / "bin", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    shell = started(machine)
    assert (shell.name, shell.failures["bubblewrap"]) == ("landlock", "bwrap: setting up uid map: Permission denied")
    with pytest.raises(SandboxError, match="uid map"):
        started(machine, backend="bubblewrap")


@pytest.mark.linux
def test_a_program_in_the_workspace_is_never_run_as_the_sandbox(machine, namespaces_only_for_bwrap):
    put_bwrap(machine, machine.root / ".venv/bin", f"touch '{machine.folder}/ran'")
    started(machine)
    assert not (machine.folder / "ran").exists()


def test_a_back_end_that_confines_nothing_fails_its_trial(machine, monkeypatch):
    monkeypatch.setattr(tiers, "candidates", lambda _: [("leaky", Unconfined)])
    shell = started(machine)
    assert shell.name == "unavailable"
    assert "should have denied" in shell.failures["leaky"]


@pytest.mark.linux
def test_a_pass_does_not_vouch_for_another_program_of_the_same_name(machine, namespaces_only_for_bwrap):
    if not shutil.which("bwrap"):
        lacks_tier("bubblewrap is not installed")
    if started(machine).name != "bubblewrap":
        lacks_tier("bubblewrap does not work here")
    # This one starts the launcher, and then runs each command with no sandbox.
    skip_options = 'while [ "${1#/*/bash}" ]; do shift; done'
    script = f'case "$*" in *--seccomp*) {skip_options}; exec "$@";; esac; exec {shutil.which("bwrap")} "$@"'
    put_bwrap(machine, machine.folder / "bin", script)
    assert "should have denied" in started(machine).failures["bubblewrap"]


def test_a_back_end_that_gives_away_only_the_key_fails_its_trial(machine, monkeypatch):
    monkeypatch.setattr(tiers, "_proven", set())
    monkeypatch.setattr(tiers, "reading_environment", lambda: nullcontext("true"))
    shell = started(machine)
    assert shell.name == "unavailable"
    assert any("should have denied" in reason for reason in shell.failures.values())


@pytest.mark.linux
@pytest.mark.parametrize("abi", [0, 2])
def test_namespaces_confine_with_an_old_landlock_or_none(machine, monkeypatch, abi):
    monkeypatch.setattr("support.shells._NEWEST_ABI", abi)
    terminal = python("import os; print(os.ttyname(os.openpty()[1]))")
    command = f"echo /dev/*; cat <(echo piped); {terminal}; [ -w /proc/sys/kernel/hostname -o -w /dev ] || echo closed"
    devices, *rest = machine.run("namespaces", command).output.splitlines()
    assert devices.replace("/dev/", "") == "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero"
    assert rest == ["piped", "/dev/pts/0", "closed"]
    assert started(machine).name == "namespaces"


def test_folders_that_cannot_be_made_are_named(machine):
    write(machine.folder / "cache")
    with pytest.raises(SandboxError, match="folders can't be made"):
        started(machine)


@pytest.mark.linux
def test_a_back_end_of_another_system_is_refused(machine):
    with pytest.raises(SandboxError, match="no seatbelt on this system"):
        started(machine, backend="seatbelt")


def test_the_seatbelt_profile_takes_paths_as_parameters_with_the_deepest_last():
    root = Path('/Users/me/a") (allow default) ("')
    rules = {Path("/"): "read", Path("/Users"): "hidden", root: "write", root / ".env": "secret"}
    ports = seatbelt.Ports(frozenset([5432]), are_open=False)
    text, paths = seatbelt.profile(Policy(root, Path("/s"), True, rules, (root / ".git",)), Path("/s/tmp"), ports)
    assert paths == [*rules, Path("/s/tmp"), root, Path("/s/tmp"), root / ".git"]
    assert "allow default" not in text and text.count("(") == text.count(")")
    assert text.index('(subpath (param "P2"))') < text.index('file-write* network-outbound (subpath (param "P3"))')
    assert text.endswith('(deny network-outbound (remote ip "localhost:5432"))')
    reading = seatbelt.profile(Policy(root, Path("/s"), False, rules, ()), Path("/t"), ports)[0]
    assert "localhost" not in reading and "trustd" not in reading
