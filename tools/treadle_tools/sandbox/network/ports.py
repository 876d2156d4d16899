"""Joins the session's loopback to the world: the proxy, granted ports of the host, and published ports."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from treadle_tools.grants import Grants
from treadle_tools.sandbox.backend import Backend, SandboxError
from treadle_tools.sandbox.network.proxy import Proxy
from treadle_tools.sandbox.network.relay import Stream, relay
from treadle_tools.sandbox.network.servers import listeners

_LOOPBACK = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}
_MAX_CONNECTIONS = 256


class Network:
    """The listeners that join a sandbox's loopback to the proxy and to the host."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.proxy_port = 0
        self._hosts: set[str] = set()  # the grants that have been followed
        self._forwarded: set[int] = set()
        self._servers: list[asyncio.Server] = []
        self._connections: set[asyncio.Task[None]] = set()

    async def open(self, proxy: Proxy, grants: Grants, publish: Sequence[int]) -> None:
        await self.open_granted(grants)
        for port in publish:
            await self.publish(port)
        self.proxy_port = await self._listen(await self._backend.new_socket(socket.AF_INET), 0, proxy.serve)
        self._backend.admit(self.proxy_port)
        if not publish:
            self._backend.settle()

    async def open_granted(self, grants: Grants) -> None:
        """Put the ports of the host that are newly granted on the session's loopback."""
        backend = self._backend
        hosts = set(grants.values("host")) - self._hosts
        self._hosts |= hosts
        for port in set(_granted_ports(hosts)) - self._forwarded:
            backend.admit(port)
            await self._forward(port, backend.new_socket, _host_socket, f"Port {port} can't be opened in the sandbox")

    def forwards(self, port: int) -> bool:
        return port in self._forwarded

    async def publish(self, port: int) -> None:
        if port not in self._forwarded:
            await self._forward(port, _host_socket, self._backend.new_socket, f"Port {port} can't be published")

    async def close(self) -> None:
        for server in self._servers:
            server.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def _forward(self, port: int, here: "Sockets", there: "Sockets", failure: str) -> None:
        if not self._backend.namespaces:
            return  # there is only the one loopback
        serve = partial(_pass_on, there, port)
        try:
            await self._listen(await here(socket.AF_INET), port, serve)
        except (OSError, OverflowError) as error:
            raise SandboxError(f"{failure}: {getattr(error, 'strerror', None) or error}.") from None
        self._forwarded.add(port)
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
            self._servers.append(await asyncio.start_server(accept, sock=listener))
        except BaseException:
            listener.close()
            raise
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


def _granted_ports(hosts: set[str]) -> Iterator[int]:
    """The ports of the host's own loopback that grants name. A grant with no port names all that are open now."""
    names = ("localhost", "127.0.0.1", "[::1]")
    for value in map(str.lower, hosts):
        host, _, port = value.rpartition(":")
        if value in names:
            yield from (port for port, _ in listeners())
        elif host in names and port.isdecimal():
            yield int(port)
