"""What can be checked of the macOS tier on any system. Stand-ins take the place of Apple's programs."""

import asyncio
import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from support.shells import python, write
from treadle_tools.builtin.run_shell import run_shell
from treadle_tools.grants import Grant
from treadle_tools.sandbox import launch, tiers
from treadle_tools.sandbox.backends import mac_programs, seatbelt
from treadle_tools.sandbox.backends.unconfined import Unconfined
from treadle_tools.sandbox.network import ports, servers
from treadle_tools.sandbox.policy import Policy
from treadle_tools.sandbox.shell import SandboxError
from treadle_tools.secrets.names import private_dot_files

NO_PORTS = seatbelt.Ports(frozenset(), are_open=True)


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
        ("/tmp/x.XXXXXX", "my tmp/x.", False),
        ("-d /private/tmp/x.XXXXXX", "my tmp/x.", True),
        ("-d -p /tmp", "my tmp/tmp.", True),
        ("-p /tmp x.XXXXXX", "my tmp/x.", False),
        ("--tmpdir x.XXXXXX", "my tmp/x.", False),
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
    monkeypatch.setattr(servers, "_NETSTAT", program(tmp_path / "netstat", "echo refused >&2; exit 1"))
    with pytest.raises(SandboxError, match="refused"):
        asyncio.run(seatbelt.Seatbelt().start(tmp_path))


def serve(machine, *ports):
    write(machine.folder / "table", "".join(f"tcp4 0 0 127.0.0.1.{port} *.* LISTEN\n" for port in ports))


@pytest.fixture
def stand_in(machine, monkeypatch):
    """A Seatbelt that confines nothing, and shows each command its profile and parameters."""
    script = """export PROFILE="$2"; shift 2
    while [ "$1" = -D ]; do export "$2"; shift 2; done; exec "$@\""""
    serve(machine)
    monkeypatch.setattr(servers, "_NETSTAT", program(machine.folder / "netstat", f"cat '{machine.folder}/table'"))
    monkeypatch.setattr(seatbelt, "_SANDBOX_EXEC", program(machine.folder / "sandbox-exec", script))
    monkeypatch.setattr(tiers, "candidates", lambda _: [("seatbelt", seatbelt.Seatbelt)])
    monkeypatch.setattr(tiers, "_proven", {(seatbelt.Seatbelt, None)})


async def rules_of(shell):
    """A command's profile, with each parameter's value in its place."""
    shell.look_again()
    dump = python(
        "import os, re; e = os.environ; print(re.sub(r'.param .(P[0-9]+)..', lambda m: e[m[1]], e['PROFILE']))"
    )
    await shell.run(f"{dump} > profile")
    return (shell.root / "profile").read_text()


def test_servers_are_closed_off_as_they_appear_unless_granted_or_a_job_runs(machine, stand_in, monkeypatch):
    monkeypatch.setattr(seatbelt, "_can_close_ports", lambda _: True)

    async def session():
        async def closed():
            return re.findall(r"deny network-outbound .remote ip .localhost:(\d+)", await rules_of(shell))

        serve(machine, 1)
        async with machine.shell() as shell:
            assert [await closed() for _ in range(4)] == [["1"]] * 4  # by now, a spare sandbox is waiting
            serve(machine, 2, 3)
            assert await closed() == ["2", "3"]
            machine.grants.add(Grant("host", "localhost:2"))
            await shell.start_job("sleep 100", access="write", writing=lambda _: None)
            serve(machine, 2, 3, 4)
            assert await closed() == ["3"]

    asyncio.run(session())


def test_where_closing_a_port_fails_only_the_proxy_grants_and_jobs_are_open(machine, stand_in):
    async def session():
        async def opened():
            return set(re.findall(r"allow network-outbound .remote \w+ .localhost:([\d*]+)", await rules_of(shell)))

        serve(machine, 1, 2)
        async with machine.shell() as shell:
            (proxy,) = await opened()
            assert proxy.isdecimal() and "can't close single ports" in shell.weaker
            machine.grants.add(Grant("host", "localhost:2"))
            job = await shell.start_job("sleep 100", access="write", writing=lambda _: None)
            serve(machine, 1, 2, 3)
            assert await opened() == {proxy, "2", "3"}
            await job.stop()
            assert await opened() == {proxy, "2"}

    asyncio.run(session())


@pytest.mark.parametrize(("reached", "closes"), [("false", True), ("[ $(($port % 2)) = 0 ]", False)])
def test_closing_ports_is_relied_on_only_if_it_holds_for_all(tmp_path, monkeypatch, reached, closes):
    script = f'while [ "$1" != -c ]; do shift; done; exec /bin/bash -c \'true() {{ {reached}; }}; \'"$2" "${{@:3}}"'
    write(tmp_path / "sandbox-exec", f"#!/bin/bash\n{script}\n").chmod(0o755)
    monkeypatch.setattr(seatbelt, "_SANDBOX_EXEC", str(tmp_path / "sandbox-exec"))
    assert seatbelt._can_close_ports(tmp_path) == closes


def test_a_grant_of_localhost_lists_a_macs_ports(machine, stand_in, monkeypatch):
    serve(machine, 1, 2)
    monkeypatch.setattr(sys, "platform", "darwin")
    assert set(ports._ports_of("localhost")) == {1, 2}


def test_no_writable_folder_can_be_renamed(machine, stand_in):
    (granted := machine.folder / "granted").mkdir()
    machine.grants.add(Grant("write", str(granted)))

    async def session():
        async with machine.shell() as shell:
            return await rules_of(shell)

    text = asyncio.run(session())
    writable = set(re.findall(r"allow file-read-data file-read-xattr file-write\* \(subpath (.*?)\)", text))
    pinned = set(re.findall(r"deny file-write-unlink \(require-all \(literal (.*?)\)", text))
    assert {str(granted), str(machine.root)} < writable <= pinned


def test_a_login_in_gits_config_is_closed_until_granted(machine, stand_in):
    config = machine.root / ".git/config"
    subprocess.run(["git", "init", "-q", machine.root], env=machine.env, check=True)
    write(config, config.read_text() + '[remote "origin"]\nurl = https://me:Zk81hQp0Lw7xNc3Vb5@example.com/a.git\n')
    rule = f"(deny file-read-data file-read-xattr (literal {config}))"
    machine.unattended = True
    machine.grants.add(Grant("commands"))

    async def session():
        async with machine.tools("seatbelt") as call:
            refusal = "echo \"fatal: unable to access '.git/config': Operation not permitted\"; false"
            return await rules_of(machine.workspace.shell), (await call(run_shell, command=refusal)).text

    text, said = asyncio.run(session())
    assert rule in text and f"--allow-secret '{config}'" in said
    machine.grants.add(Grant("secret", str(config)))
    assert rule not in asyncio.run(session())[0]


@pytest.mark.parametrize("device", ["bpf0", "cu.usbserial", "console", "ttys001", "rdisk0", "auditpipe"])
def test_devices_are_closed_unless_named(device):
    text = seatbelt.profile(Policy(Path("/w"), Path("/s"), True, {Path("/"): "read"}, ()), Path("/t"), NO_PORTS)[0]
    denied = re.search(r'deny file-read-data \(regex #"(.*?)"', text)
    assert re.match(denied[1], f"/dev/{device}") and device not in text


def test_library_is_hidden_when_a_macs_home_is_the_workspace(tmp_path, monkeypatch):
    (tmp_path / "Library").mkdir()
    monkeypatch.setattr(sys, "platform", "darwin")
    assert private_dot_files(tmp_path) == [tmp_path / "Library"]


@pytest.mark.skipif(sys.platform != "darwin", reason="needs a Mac")
class TestOnAMac:
    """What only the real Seatbelt can settle."""

    def test_none_of_many_local_servers_is_reached(self, machine):
        with ExitStack() as stack:
            numbers = []
            for port in range(20_011, 60_000, 997):
                with suppress(OSError):
                    numbers.append(stack.enter_context(socket.create_server(("127.0.0.1", port))).getsockname()[1])
            tries = "; ".join(f"true </dev/tcp/127.0.0.1/{port} && echo {port}" for port in numbers)
            assert machine.run("seatbelt", f"exec 2>&-; {tries}; echo ran").output == "ran\n"

    def test_a_command_reaches_its_own_server(self, machine):
        connect = "from socket import *; s = create_server(('127.0.0.1', 0)); create_connection(s.getsockname())"
        assert machine.run("seatbelt", python(connect)).exit_code == 0

    def test_a_clone_of_a_folder_holds_no_secret(self, machine):
        write(machine.root / "app/.env", "API_KEY=Zk81hQp0Lw7xNc3Vb5\n")
        clone = python("import ctypes; ctypes.CDLL(None).clonefile(b'app', b'clone', 0); print('ran')")
        assert machine.run("seatbelt", f"{clone}; cat clone/.env 2>&-").output == "ran\n"

    def test_a_granted_folder_keeps_its_name(self, machine):
        write(machine.folder / "granted/file")
        machine.grants.add(Grant("write", str(machine.folder / "granted")))
        rename = python(f"import os; os.rename({str(machine.folder / 'granted')!r}, 'moved')")
        assert "PermissionError" in machine.run("seatbelt", rename).output

    def test_devices_and_apples_mktemp(self, machine):
        command = "head -c1 /dev/urandom >/dev/null && echo a | cat /dev/stdin > $(mktemp /tmp/x.XXXXXX) && echo works"
        assert machine.run("seatbelt", f"exec 2>&-; {command}; true </dev/console && echo open").output == "works\n"


def test_a_sandbox_exec_that_confines_nothing_fails_its_trial(machine, stand_in):
    tiers._proven.clear()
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
    text, paths = seatbelt.profile(Policy(root, Path("/s"), True, rules, (), twins), Path("/s/tmp"), NO_PORTS)
    order = ["process-fork sysctl-read", "(deny sysctl-read", "(deny process-info-pidinfo)", "(allow process-info-pid"]
    assert sorted(order, key=text.index) == order
    assert "file-read*" not in text  # it would lose to each rule that denies file-read-data
    assert "(deny file-clone (vnode-type DIRECTORY))" in text and "TrustEvaluationAgent" in text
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
