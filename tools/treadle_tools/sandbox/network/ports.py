"""Joins the session's loopback to the world: the proxy, granted ports of the host, and published ports."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain

from treadle_tools.grants import Grants
from treadle_tools.sandbox.backend import Backend, SandboxError
from treadle_tools.sandbox.network.proxy import Proxy, Stream, relay
from treadle_tools.sandbox.network.servers import host_ports

_LOOPBACK = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}
_MAX_CONNECTIONS = 256


class Network:
    """The listeners that join a sandbox's loopback to the proxy and to the host."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.proxy_port = 0
        self._granted: dict[str, set[int]] = {}  # the ports of the host that each grant has opened
        self._published: set[int] = set()
        self._servers: dict[int, list[asyncio.Server]] = {}  # by port
        self._connections: set[asyncio.Task[None]] = set()

    async def open(self, proxy: Proxy, grants: Grants, publish: Sequence[int]) -> None:
        await self.open_granted(grants)
        for port in publish:
            await self.publish(port)
        self.proxy_port = await self._listen(await self._backend.new_socket(socket.AF_INET), 0, proxy.serve)
        self._backend.admitted.add(self.proxy_port)

    async def open_granted(self, grants: Grants) -> None:
        """Put the ports of the host that are granted on the session's loopback, and take off those that were."""
        backend = self._backend
        before = self._open_ports()
        self._granted = {host: self._granted.get(host) or set(_ports_of(host)) for host in grants.values("host")}
        for port in before - self._open_ports():
            backend.admitted.discard(port)
            for server in self._servers.pop(port, ()):
                server.close()
        for port in self._open_ports() - before:
            backend.admitted.add(port)
            await self._forward(port, backend.new_socket, _host_socket, f"Port {port} can't be opened in the sandbox")

    def forwards(self, port: int) -> bool:
        return port in self._published

    async def publish(self, port: int) -> None:
        if port not in self._published:
            from_host = list(self._servers.get(port, ()))
            await self._forward(port, _host_socket, self._backend.new_socket, f"Port {port} can't be published")
            self._published.add(port)
            for server in from_host:  # or a connection would go round in a circle
                server.close()

    async def close(self) -> None:
        for server in chain(*self._servers.values()):
            server.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def _open_ports(self) -> set[int]:
        return set(chain(*self._granted.values())) - self._published - {self.proxy_port}

    async def _forward(self, port: int, here: "Sockets", there: "Sockets", failure: str) -> None:
        if not self._backend.namespaces:
            return  # there is only the one loopback
        serve = partial(_pass_on, there, port)
        try:
            await self._listen(await here(socket.AF_INET), port, serve)
        except (OSError, OverflowError) as error:
            raise SandboxError(f"{failure}: {getattr(error, 'strerror', None) or error}.") from None
        with suppress(OSError):  # `localhost` may mean either
            await self._listen(await here(socket.AF_INET6), port, serve)

    async def _listen(self, listener: socket.socket, port: int, serve: Callable[[Stream], Awaitable[None]]) -> int:
        async def handle(client: Stream) -> None:
            try:
                await serve(client)
            except OSError:
                pass  # either side hung up
            finally:
                client[1].close()

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            if len(self._connections) >= _MAX_CONNECTIONS:  # or a command could use up Treadle's descriptors
                writer.close()
                return
            connection = asyncio.create_task(handle((reader, writer)))
            self._connections.add(connection)
            connection.add_done_callback(self._connections.discard)

        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((_LOOPBACK[listener.family], port))
            server = await asyncio.start_server(accept, sock=listener, start_serving=False)
        except BaseException:
            listener.close()
            raise
        self._servers.setdefault(port, []).append(server)
        await server.start_serving()  # if this is cancelled, `close` still takes the socket off the event loop
        return int(listener.getsockname()[1])


Sockets = Callable[[int], Awaitable[socket.socket]]


async def _host_socket(family: int) -> socket.socket:
    return socket.socket(family)


async def _pass_on(sockets: Sockets, port: int, client: Stream) -> None:
    for family, address in _LOOPBACK.items():
        with await sockets(family) as onward:
            onward.setblocking(False)
            try:
                await asyncio.get_running_loop().sock_connect(onward, (address, port))
            except OSError:
                continue
            await relay(client, await asyncio.open_connection(sock=socket.socket(fileno=onward.detach())))
            return


def _ports_of(grant: str) -> Iterator[int]:
    """The ports of the host's own loopback that a grant names. One with no port names all that are open now."""
    names = ("localhost", "127.0.0.1", "[::1]")
    host, _, port = grant.lower().rpartition(":")
    if grant.lower() in names:
        yield from host_ports()
    elif host in names and port.isdecimal():
        yield int(port)
