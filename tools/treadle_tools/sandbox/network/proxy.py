"""The only way out of the sandbox: an HTTP proxy that asks the gate about each host."""

import asyncio
import ipaddress
import re
import socket
import time
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import SplitResult, unquote, urlsplit

from treadle_tools.grants import Ask, Denied, Grant, Grants, Proposal

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_HOST = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,252}|[0-9a-f.]*:[0-9a-f:.]{1,44}")
_SOCKS = ("socks", "socks4", "socks4a", "socks5", "socks5h")
_MAX_QUESTIONS = 50  # hosts for one command
_CONNECT_SECONDS = 30
_PROXY_ONLY = (b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"expect", b"host")


class Refused(Exception):
    """A connection that is not made, with the HTTP status for it."""

    def __init__(self, status: str, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Proxy:
    """Serves the connections that commands make, and asks once a command about each host."""

    def __init__(self, grants: Grants, ask: Ask) -> None:
        self._grants = grants
        self._ask = ask
        self._answers: dict[str, asyncio.Task[str]] = {}
        self._refusals: dict[str, None] = {}
        self._asking = 0
        self._reached: dict[str, None] = {}
        self._asked_since = self._asked_for = 0.0

    @property
    def waited(self) -> float:
        """Seconds so far spent waiting for a person, which don't count against a command's time-out."""
        return self._asked_for + (time.monotonic() - self._asked_since if self._asking else 0)

    @property
    def reached(self) -> list[str]:
        """The hosts that were connected to since the latest call began `asking`."""
        return list(self._reached)

    @contextmanager
    def asking(self, ask: Ask) -> Iterator[None]:
        """Put questions through the call that is running, so that they carry its id."""
        usual, self._ask, self._reached = self._ask, ask, {}
        try:
            yield
        finally:
            self._ask = usual

    def take_refusals(self) -> list[str]:
        refusals, self._refusals = list(self._refusals), {}
        return refusals

    def forget(self) -> None:
        """Withdraw open questions and drop the answers: each holds for one command, however often that connects."""
        for answer in self._answers.values():
            answer.cancel()
        self._answers = {}

    async def serve(self, client: Stream) -> None:
        import h11

        reader, writer = client
        parser = h11.Connection(h11.SERVER)

        async def next_event() -> object:
            while (event := parser.next_event()) is h11.NEED_DATA:
                parser.receive_data(await reader.read(1 << 16))
            return event

        server = None
        try:
            request = await next_event()
            if not isinstance(request, h11.Request):
                return
            tunnel = request.method == b"CONNECT"
            url, host, port = parse_target(request.target, tunnel=tunnel)
            await self.permit(host, port)
            upstream = user_proxy(host, port, tunnel)
            server = await self._connect(host, port, upstream, tunnel)
            self._reached[_join(host, port)] = None
            if upstream and upstream.scheme in _SOCKS:
                upstream = None  # it only carries the bytes
            if tunnel:
                writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
                server[1].write(parser.trailing_data[0])
                await relay(client, server)
                return
            # One request to a connection, framed afresh: a second one could name a host that nobody allowed.
            origin = url.netloc.rpartition("@")[2]
            target = f"{f'http://{origin}' if upstream else ''}{url.path or '/'}{'?' if url.query else ''}{url.query}"
            kept = [(name, value) for name, value in request.headers.raw_items() if name.lower() not in _PROXY_ONLY]
            headers = [(b"Host", origin.encode()), *kept, (b"Connection", b"close"), *_login(upstream)]
            if parser.they_are_waiting_for_100_continue:
                writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            sender = h11.Connection(h11.CLIENT)
            event: object = h11.Request(method=request.method, target=target, headers=headers)
            while isinstance(event, h11.Request | h11.Data | h11.EndOfMessage):
                server[1].write(sender.send(event))
                await server[1].drain()
                event = None if isinstance(event, h11.EndOfMessage) else await next_event()
            await _carry(server[0], writer)
        except (Refused, h11.ProtocolError) as error:
            status = error.status if isinstance(error, Refused) else "400 Bad Request"
            body = f"Treadle's sandbox: {error}\n".encode()
            writer.write(
                f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body
            )
        finally:
            if server:
                server[1].close()

    async def permit(self, host: str, port: int) -> None:
        """Raises Refused unless the grants or a person allow the host."""
        name = _join(host, port)
        if is_local(host) and not self._grants.cover(Grant("host", name)):
            raise self._refuse(f"{name} is a local address. The user can allow it with {Grant('host', name).flag}")
        if name not in self._answers:
            if sum(not answer.done() for answer in self._answers.values()) >= _MAX_QUESTIONS:
                raise self._refuse(f"More than {_MAX_QUESTIONS} hosts are waiting for approval.")
            self._answers[name] = asyncio.create_task(self._question(name))
        if refusal := await asyncio.shield(self._answers[name]):
            raise self._refuse(refusal)

    async def _question(self, name: str) -> str:
        self._asked_for, self._asked_since, self._asking = self.waited, time.monotonic(), self._asking + 1
        try:
            await self._ask(Proposal("run_shell", "irreversible", f"Connect to {name}", Grant("host", name)))
        except Denied as denial:
            return str(denial)
        finally:
            self._asked_for, self._asked_since, self._asking = self.waited, time.monotonic(), self._asking - 1
        return ""

    async def _connect(self, host: str, port: int, upstream: SplitResult | None, tunnel: bool) -> Stream:
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                if upstream and upstream.scheme in _SOCKS:
                    return await _through_socks(upstream, host, port)
                if upstream:
                    return await _through(upstream, _join(host, port) if tunnel else None)
                return await self._directly(host, port)
        except (OSError, EOFError, ValueError, asyncio.LimitOverrunError) as error:
            reason = f"could not reach {_join(host, port)}: {str(error) or 'timed out'}"
            raise Refused("502 Bad Gateway", reason) from None

    async def addresses(self, host: str, port: int) -> list[str]:
        """Where a permitted host may be reached. Connect to these, since a second look-up could give others."""
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = [str(entry[4][0]) for entry in found]
        if not is_local(host):
            addresses = [
                address
                for address in addresses
                if not is_local(address) or self._grants.cover(Grant("host", _join(address, port)))
            ]
        if not addresses:
            raise self._refuse(f"{host} leads to a local address, which only a grant of that address allows.")
        return addresses

    async def _directly(self, host: str, port: int) -> Stream:
        addresses = await self.addresses(host, port)
        for address in addresses[:-1]:
            try:
                return await asyncio.wait_for(asyncio.open_connection(address, port), 5)
            except OSError:
                continue
        return await asyncio.open_connection(addresses[-1], port)

    def _refuse(self, reason: str) -> Refused:
        if len(self._refusals) < 10:
            self._refusals[reason] = None
        return Refused("403 Forbidden", reason)


def parse_target(target: bytes, *, tunnel: bool) -> tuple[SplitResult, str, int]:
    try:
        url = urlsplit(f"{'//' if tunnel else ''}{target.decode('ascii')}")
        host = (url.hostname or "").removesuffix(".")
        port = url.port or (0 if tunnel else 80)
    except ValueError:
        host = ""
        port = 0
    if not port or not _HOST.fullmatch(host) or (not tunnel and url.scheme != "http"):
        raise Refused("400 Bad Request", "the proxy takes CONNECT host:port, or a request for a whole http:// URL.")
    return url, host, port


def _join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_local(host: str) -> bool:
    """Whether this names the machine itself, or its link, where cloud credentials are served."""
    try:  # inet_aton also reads the short and numeric forms, such as 127.1
        address = ipaddress.ip_address(host if ":" in host else socket.inet_aton(host))
    except (ValueError, OSError):
        return host == "localhost" or host.endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    metadata = str(address) in ("100.100.100.200", "fd00:ec2::254")
    return address.is_loopback or address.is_link_local or address.is_unspecified or metadata


def user_proxy(host: str, port: int, tunnel: bool) -> SplitResult | None:
    """The user's own proxy, if it applies to this host."""
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    proxy = proxies.get("https" if tunnel else "http") or proxies.get("all")
    if not proxy or is_local(host) or proxy_bypass(_join(host, port)):
        return None
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}")


def _login(upstream: SplitResult | None) -> list[tuple[bytes, bytes]]:
    if not upstream or upstream.username is None:
        return []
    pair = f"{unquote(upstream.username)}:{unquote(upstream.password or '')}"
    return [(b"Proxy-Authorization", b"Basic " + b64encode(pair.encode()))]


async def _through_socks(upstream: SplitResult, host: str, port: int) -> Stream:
    from python_socks import ProxyError, ProxyType
    from python_socks.async_.asyncio import Proxy as Socks

    kind = ProxyType.SOCKS4 if "4" in upstream.scheme else ProxyType.SOCKS5
    user, password = (unquote(part) if part else None for part in (upstream.username, upstream.password))
    socks = Socks(kind, upstream.hostname or "", upstream.port or 1080, user, password, upstream.scheme != "socks4")
    try:
        return await asyncio.open_connection(sock=await socks.connect(host, port))
    except ProxyError as error:
        raise OSError(f"the user's proxy answered: {error}") from None


async def _through(upstream: SplitResult, tunnel_to: str | None) -> Stream:
    if upstream.scheme not in ("http", "https"):
        raise OSError(f"the user's proxy speaks {upstream.scheme}, and only HTTP and SOCKS proxies can be used")
    secure = upstream.scheme == "https"
    reader, writer = await asyncio.open_connection(upstream.hostname, upstream.port or (80, 443)[secure], ssl=secure)
    if tunnel_to:
        lines = [f"CONNECT {tunnel_to} HTTP/1.1".encode(), f"Host: {tunnel_to}".encode()]
        writer.write(b"\r\n".join([*lines, *map(b": ".join, _login(upstream)), b"", b""]))
        try:
            status = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")[0].partition(b" ")[2]
            if not status.startswith(b"2"):
                raise OSError(f"the user's proxy answered {status.decode(errors='replace')}")
        except BaseException:
            writer.close()
            raise
    return reader, writer


async def relay(one: Stream, other: Stream) -> None:
    """Carry bytes both ways until both sides have finished sending, or either has failed. Closes both."""
    try:
        await asyncio.gather(_carry(one[0], other[1]), _carry(other[0], one[1]))
    finally:
        one[1].close()
        other[1].close()


async def _carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while chunk := await reader.read(1 << 16):
        writer.write(chunk)
        await writer.drain()
    if writer.can_write_eof():
        writer.write_eof()
    else:
        writer.close()
