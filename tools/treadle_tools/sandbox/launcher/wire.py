"""Passes descriptors over a Unix socket, without the cost of importing `socket`."""

import _socket
import os

RUN, SOCKET, SOCKET6, NAMESPACES, OVERLAY, REFRESH = b"r", b"4", b"6", b"n", b"o", b"f"
ISOLATED, LOOPBACK = "isolated", "loopback"  # options: namespaces for each command, and a loopback for them all
RECEIPTS = "receipts"  # an option: say when each request's descriptors have arrived


def send(channel: _socket.socket, data: bytes, descriptors: list[int]) -> None:
    numbers = b"".join(number.to_bytes(4, "little") for number in descriptors)
    sent = channel.sendmsg([data], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)])
    if sent < len(data):
        channel.sendall(data[sent:])


def receive(channel: _socket.socket, size: int) -> tuple[bytes, list[int]]:
    data, extras, _, _ = channel.recvmsg(size, _socket.CMSG_SPACE(16))
    descriptors = [number for _, _, numbers in extras for number in memoryview(numbers).cast("i")]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return data, descriptors
