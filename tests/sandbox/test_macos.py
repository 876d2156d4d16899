"""What can be checked of the macOS tier on any system. Stand-ins take the place of Apple's programs."""

import asyncio
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support.shells import write
from treadle_tools.grants import Grant
from treadle_tools.sandbox import launch, tiers
from treadle_tools.sandbox.backends import mac_programs, seatbelt
from treadle_tools.sandbox.backends.unconfined import Unconfined
from treadle_tools.sandbox.policy import Policy
from treadle_tools.sandbox.shell import SandboxError


def program(path, script):
    write(path, f"#!/bin/sh\n{script}\n").chmod(0o755)
    return str(path)


@pytest.mark.parametrize(
    ("options", "start", "is_folder"),
    [
        ("", "my tmp/tmp.", False),
        ("-d", "my tmp/tmp.", True),
        ("--directory", "my tmp/tmp.", True),
        ("-dt 'a b'", "my tmp/a b.", True),
        ("-t build -q", "my tmp/build.", False),
        ("-d here.XXXXXX", "here.", True),
    ],
)
def test_mktemp_is_given_a_template_in_the_private_folder(tmp_path, options, start, is_folder):
    (tmp_path / "my tmp").mkdir()
    env = mac_programs.adapt({"PATH": "/first:/usr/bin:/bin"}, tmp_path / "my tmp", tmp_path)
    assert env["PATH"] == f"/first:{tmp_path}/bin:/usr/bin:/bin"
    made = tmp_path / subprocess.check_output(f"mktemp {options}", shell=True, env=env, cwd=tmp_path, text=True).strip()
    assert str(made).startswith(f"{tmp_path}/{start}") and made.exists() and made.is_dir() == is_folder


def test_a_socket_is_kept_open_until_the_launcher_has_it(machine, monkeypatch):
    monkeypatch.setattr(launch, "_NEEDS_RECEIPTS", True)
    receipts = []

    class Recording(socket.socket):
        def recv(self, size, *flags):
            data = super().recv(size, *flags)
            receipts.extend([data] if (size, flags) == (1, ()) else [])
            return data

    pair = socket.socketpair
    monkeypatch.setattr(socket, "socketpair", lambda: [Recording(fileno=end.detach()) for end in pair()])
    assert machine.run("none", "true", "true", "echo hi").output == "hi\n"
    assert receipts == [b"."] * 3


def test_the_trial_server_is_up_before_a_back_end_lists_the_ports_to_close(machine, monkeypatch):
    events, create_server = [], socket.create_server

    class Listing(Unconfined):
        async def start(self, root):
            events.append("start")
            await super().start(root)

    monkeypatch.setattr(socket, "create_server", lambda address: events.append("server") or create_server(address))
    monkeypatch.setattr(tiers, "candidates", lambda _: [("listing", Listing)])
    machine.run(None, "true", access="unconfined")
    assert events == ["server", "start"]


def test_seatbelt_does_not_start_if_the_open_ports_are_unknown(tmp_path, monkeypatch):
    monkeypatch.setattr(seatbelt, "_NETSTAT", program(tmp_path / "netstat", "echo refused >&2; exit 1"))
    with pytest.raises(SandboxError, match="refused"):
        asyncio.run(seatbelt.Seatbelt().start(tmp_path))


def test_servers_are_closed_off_as_they_appear_unless_granted_or_a_job_runs(machine, monkeypatch):
    def serve(*ports):
        write(machine.folder / "table", "".join(f"tcp4 0 0 127.0.0.1.{port} *.* LISTEN\n" for port in ports))

    show_profile = 'export PROFILE="$2"; while [ "$1" = -p ] || [ "$1" = -D ]; do shift 2; done; exec "$@"'
    monkeypatch.setattr(seatbelt, "_NETSTAT", program(machine.folder / "netstat", f"cat '{machine.folder}/table'"))
    monkeypatch.setattr(seatbelt, "_SANDBOX_EXEC", program(machine.folder / "sandbox-exec", show_profile))
    monkeypatch.setattr(tiers, "candidates", lambda _: [("seatbelt", seatbelt.Seatbelt)])
    monkeypatch.setattr(tiers, "_proven", {(seatbelt.Seatbelt, None)})

    async def session():
        async def closed():
            shell.look_again()
            return re.findall(r"localhost:(\d+)", (await shell.run('echo "$PROFILE"')).output)

        serve(1)
        async with machine.shell() as shell:
            assert [await closed() for _ in range(4)] == [["1"]] * 4  # by now, a spare sandbox is waiting
            serve(2, 3)
            assert await closed() == ["2", "3"]
            machine.grants.add(Grant("host", "localhost:2"))
            await shell.start_job("sleep 100", access="write", writing=lambda _: None)
            serve(2, 3, 4)
            assert await closed() == ["3"]

    asyncio.run(session())


def test_a_sandbox_exec_that_confines_nothing_fails_its_trial(machine, monkeypatch):
    unconfined = 'while [ "$1" = -p ] || [ "$1" = -D ]; do shift 2; done; exec "$@"'
    monkeypatch.setattr(seatbelt, "_NETSTAT", program(machine.folder / "netstat", "true"))
    monkeypatch.setattr(seatbelt, "_SANDBOX_EXEC", program(machine.folder / "sandbox-exec", unconfined))
    monkeypatch.setattr(tiers, "candidates", lambda _: [("seatbelt", seatbelt.Seatbelt)])
    with pytest.raises(SandboxError, match="should have denied"):
        machine.run("seatbelt", "true")


def test_the_trial_can_read_the_environment_where_nothing_stops_it():
    with tiers.reading_environment() as command:
        done = subprocess.run(command, shell=True, env={"PATH": os.defpath}, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")


def test_the_profile_closes_other_processes_after_it_allows_and_names_what_it_reopens():
    root, settings = Path("/Users/me/app"), Path("/Users/me/.cargo/config.toml")
    rules = {Path("/"): "read", Path("/Users"): "hidden", root: "write", root / ".env": "secret"}
    twins = {settings: Path("/s/a"), root / ".env": Path("/s/b")}
    text, paths = seatbelt.profile(Policy(root, Path("/s"), True, rules, (), twins), Path("/s/tmp"), [])
    order = ["process-fork sysctl-read", "(deny sysctl-read", "(deny process-info-pidinfo)", "(allow process-info-pid"]
    assert sorted(order, key=text.index) == order
    assert "file-read*" not in text  # it would lose to each rule that denies file-read-data
    assert text.count("(deny file-read-metadata") == 1 and paths[-1] == settings


AS_IF_ON_A_MAC = """
import asyncio, os, socket, sys, sysconfig

def no_proc(event, arguments):
    if event in ("open", "os.listdir", "os.scandir") and str(arguments[0]).startswith("/proc"):
        raise FileNotFoundError(2, "No such file or directory")

sysconfig.get_config_vars()
sys.platform, sys.modules["inotify_simple"] = "darwin", None
sys.addaudithook(no_proc)
del os.O_PATH, os.getxattr, os.listxattr, os.setxattr, socket.SO_PASSCRED
import treadle.wiring
from treadle.cli import self_test
asyncio.run(self_test.run("none"))
"""


@pytest.mark.linux
def test_work_and_undo_need_no_proc_inotify_or_write_log(machine):
    done = subprocess.run([sys.executable, "-c", AS_IF_ON_A_MAC], env=machine.env, capture_output=True, text=True)
    assert done.stdout.count("works\n") == 7, done.stdout + done.stderr
    assert "stopped, or reverted" in done.stdout
