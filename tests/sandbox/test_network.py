"""The session's loopback, granted and published ports, and the proxy. Every server is the test's own, on loopback."""

import asyncio
import random
import shutil
import socket
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest

from support.shells import every_tier, python, until
from treadle_tools.grants import Grant
from treadle_tools.sandbox.network import proxy
from treadle_tools.sandbox.shell import SandboxError

FETCH = "import urllib.request as r; print(r.urlopen({!r}).read().decode())"
RAW = """import os, socket
s = socket.create_connection(('127.0.0.1', int(os.environ['http_proxy'].rpartition(':')[2])))
s.sendall({!r}); s.shutdown(1); print(s.makefile().read())"""
SERVE = """import socket
s = socket.create_server(('127.0.0.1', {})); print(s.getsockname()[1])
while True: s.accept()[0].sendall(b'hello')"""


@asynccontextmanager
async def web_server():
    """Yields its port, and all that each connection sent."""
    received = []

    async def answer(reader, writer):
        data = await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\n\r\nhello")
        writer.write_eof()
        with suppress(TimeoutError):
            data += await asyncio.wait_for(reader.read(1000), 0.1)
        received.append(data)
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1], received


@pytest.fixture
def names(monkeypatch):
    """Makes every name under .example lead to loopback, and records the look-ups."""
    looked_up, real = [], socket.getaddrinfo

    def getaddrinfo(host, *rest, **options):
        looked_up.append(host)
        assert host.endswith(".example") or host == "127.0.0.1"
        return real("127.0.0.1", *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return looked_up


async def serve(shell, port=0):
    job = await shell.start_job(python(SERVE.format(port)), access="write", writing=lambda _: None)
    await until(job.latest_output)
    await job.wait(0.05)
    return int(job.new_output())


@every_tier
def test_a_server_answers_later_commands_but_not_those_that_only_read(machine, tier):
    async def session():
        async with machine.shell(tier) as shell:
            fetch = f"cat < /dev/tcp/127.0.0.1/{await serve(shell)}"
            assert (await shell.run(fetch)).output == "hello"
            assert "refused" in (await shell.run(fetch, access="read")).output

    asyncio.run(session())


@every_tier
def test_a_published_port_reaches_the_host(machine, tier):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    async def session():
        async with machine.shell(tier, publish=[port]) as shell:
            reader, writer = await asyncio.open_connection("127.0.0.1", await serve(shell, port))
            assert await reader.read() == b"hello"
            writer.close()

    asyncio.run(session())


def test_a_port_in_use_cannot_be_published(machine):
    async def session(port):
        async with machine.shell("namespaces", publish=[port]):
            pass

    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SandboxError, match="can't be published"):
        asyncio.run(session(taken.getsockname()[1]))


@every_tier
def test_a_granted_port_of_the_host_is_reached_and_no_other(machine, tier):
    async def session():
        async with web_server() as (granted, _), web_server() as (other, _):
            machine.grants.add(Grant("host", f"127.0.0.1:{granted}"))
            async with machine.shell(tier) as shell:
                assert (await shell.run(python(FETCH.format(f"http://localhost:{granted}/")))).output == "hello\n"
                assert "refused" in (await shell.run(python(FETCH.format(f"http://localhost:{other}/")))).output

    asyncio.run(session())


def test_without_namespaces_a_socket_is_tied_to_loopback(machine):
    code = "import socket as s; t = s.socket(); print(t.getsockopt(1, 25, 16)); t.setsockopt(1, 25, b'')"
    output = machine.run("landlock", python(code)).output
    assert output.startswith("b'lo\\x00'\n")
    assert "PermissionError" in output


@every_tier
def test_a_host_is_asked_about_once_for_a_command_and_not_looked_up_if_refused(machine, tier, names):
    fetch = python(FETCH.format("http://files.example/"))

    async def session():
        async with machine.shell(tier) as shell:
            assert (await shell.run(f"{fetch}; {fetch}")).output.count("HTTP Error 403") == 2
            assert shell.proxy.take_refusals() == ["Not done (Connect to files.example:80)"]
            await shell.run(fetch)

    asyncio.run(session())
    assert [(asked.risk, asked.grant) for asked in machine.asked] == 2 * [
        ("irreversible", Grant("host", "files.example:80"))
    ]
    assert "files.example" not in names


def test_a_name_that_leads_to_a_local_address_needs_a_grant_of_that_address(machine, names):
    machine.allow = True

    async def session():
        async with web_server() as (port, received), machine.shell() as shell:
            tunnel = python(RAW.format(f"CONNECT a.example:{port} HTTP/1.1\r\nHost: x\r\n\r\nhi\r\n\r\n".encode()))
            literal = python(RAW.format(f"CONNECT 127.1:{port} HTTP/1.1\r\nHost: x\r\n\r\n".encode()))
            assert "leads to a local address" in (await shell.run(tunnel)).output
            assert "is a local address" in (await shell.run(literal)).output
            assert not received
            machine.grants.add(Grant("host", f"127.0.0.1:{port}"))
            assert (await shell.run(tunnel)).output.endswith("hello\n")
            assert (await shell.run(python(FETCH.format(f"http://a.example:{port}/b?c")))).output == "hello\n"
        assert received[-1].startswith(f"GET /b?c HTTP/1.1\r\nHost: a.example:{port}\r\n".encode())

    asyncio.run(session())


def test_the_users_proxy_is_used_and_gets_only_the_allowed_request(machine, names):
    machine.grants.add(Grant("host", "*.good.example"))
    first = b"POST http://a.good.example/ HTTP/1.1\r\nHost: bad.example\r\nContent-Length: 2\r\n\r\nhi"
    second = b"GET http://bad.example/ HTTP/1.1\r\nHost: bad.example\r\n\r\n"

    async def session():
        async with web_server() as (port, received):
            machine.env |= dict.fromkeys(("http_proxy", "https_proxy"), f"http://me:p%40ss@127.0.0.1:{port}")
            async with machine.shell() as shell:
                assert "p%40ss" not in (await shell.run("env")).output
                for request in (first + second, b"CONNECT a.good.example:443 HTTP/1.1\r\nHost: x\r\n\r\n"):
                    assert (await shell.run(python(RAW.format(request)))).output.endswith("hello\n")
        return received

    login = b"Proxy-Authorization: Basic bWU6cEBzcw==\r\n\r\n"
    assert asyncio.run(session()) == [
        b"POST http://a.good.example/ HTTP/1.1\r\nHost: a.good.example\r\nContent-Length: 2\r\nConnection: close\r\n"
        + login
        + b"hi",
        b"CONNECT a.good.example:443 HTTP/1.1\r\nHost: a.good.example:443\r\n" + login,
    ]


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_nodes_fetch_goes_through_the_proxy(machine, names):
    script = "for (const url of process.argv.slice(1)) fetch(url).then(r => r.text()).then(console.log, () => {})"
    machine.grants.add(Grant("host", "a.example")), machine.grants.add(Grant("host", "127.0.0.1"))
    machine.env["PATH"] += f":{Path(shutil.which('node')).parent}"

    async def session():
        async with web_server() as (port, _), machine.shell() as shell:
            done = await shell.run(f"node -e '{script}' http://a.example:{port}/ https://b.example/")
            return done.output, shell.proxy.take_refusals()

    assert asyncio.run(session()) == ("hello\n", ["Not done (Connect to b.example:443)"])


@pytest.mark.parametrize("scheme", ["socks", "socks5", "socks5h"])
def test_the_users_socks_proxy_is_used(machine, scheme):
    machine.grants.add(Grant("host", "good.example"))
    received = []

    async def socks(reader, writer):
        for answer in (b"\5\0", b"\5\0\0\1" + bytes(6), b"HTTP/1.1 200 OK\r\n\r\nhello"):
            received.append(await reader.read(1000))
            writer.write(answer)
        writer.close()

    async def session():
        async with await asyncio.start_server(socks, "127.0.0.1", 0) as server:
            machine.env["ALL_PROXY"] = f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            async with machine.shell() as shell:
                return (await shell.run(python(FETCH.format("http://good.example/a")))).output

    assert asyncio.run(session()) == "hello\n"
    assert b"good.example" in received[1] and received[2].startswith(b"GET /a HTTP/1.1")


def test_waiting_for_a_person_does_not_count_against_the_time_out(machine, names):
    async def slowly(proposal):
        await asyncio.sleep(1.5)
        await machine.ask(proposal)

    async def session():
        async with machine.shell(ask=slowly) as shell:
            request = r"printf 'CONNECT a.example:1 HTTP/1.0\r\n\r\n' >&3; head -1 <&3"
            return await shell.run("exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}; " + request, timeout=1)

    assert asyncio.run(session()).output == "HTTP/1.1 403 Forbidden\n"


@pytest.mark.parametrize(
    "host", ["localhost", "a.localhost", "127.9", "0x7f000001", "0", "169.254.0.1", "::ffff:7f00:1"]
)
def test_local_addresses_are_known_in_every_spelling(host):
    assert proxy.is_local(host)


def test_mangled_requests_get_a_refusal_and_reach_nothing(machine, names):
    seeds = [
        b"CONNECT a.example:443 HTTP/1.1\r\nHost: a\r\n\r\n",
        b"GET http://u@[::1]:80/a?b HTTP/1.1\r\nHost: a\r\n\r\n",
    ]
    chance = random.Random(1)

    async def exchange(request):
        ours, theirs = socket.socketpair()
        with ours:
            ours.sendall(request)
            ours.shutdown(socket.SHUT_WR)
            stream = await asyncio.open_connection(sock=theirs)
            await proxy.Proxy(machine.grants, machine.ask).serve(stream)
            stream[1].close()
            await stream[1].wait_closed()
            return ours.recv(12)

    async def session():
        for _ in range(600):
            request = bytearray(chance.choice(seeds))
            for _ in range(chance.randint(1, 3)):
                at = chance.randrange(len(request))
                request[at : at + chance.randint(0, 3)] = chance.choices(
                    b"[]:@/%.\\\0\x1b\xff 0-9\r\n", k=chance.randint(0, 3)
                )
            assert await exchange(request) in (b"HTTP/1.1 400", b"HTTP/1.1 403"), request

    asyncio.run(session())
    assert not names
    assert machine.asked
    assert all(asked.title.isprintable() for asked in machine.asked)


def test_connections_are_still_checked_where_descriptors_cannot_be_borrowed(machine, monkeypatch):
    def refuse(*_):
        raise PermissionError

    async def session(host_port):
        async with machine.shell("landlock") as shell:
            monkeypatch.setattr("treadle_tools.sandbox.backends.broker.Syscall.borrow", refuse)
            assert (await shell.run(f"cat < /dev/tcp/127.0.0.1/{await serve(shell)}")).output == "hello"
            assert "refused" in (await shell.run(f"true < /dev/tcp/127.0.0.1/{host_port}")).output

    with socket.create_server(("127.0.0.1", 0)) as service:
        asyncio.run(session(service.getsockname()[1]))
