"""The launcher's main loop. Each request is one byte and a socket of its own; it ends when Treadle does."""

import _signal  # type: ignore[import-not-found]
import _socket
import os
import sys

from treadle_tools.sandbox.launcher import wire


def main() -> None:
    requests = _socket.socket(fileno=0)
    isolated = wire.ISOLATED in sys.argv
    if isolated:
        from treadle_tools.sandbox.launcher import namespaces

        namespaces.enter_session(loopback=wire.LOOPBACK in sys.argv)
    _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)
    requests.send(b".")
    overlays: list[bytes] = []
    while True:
        kind, descriptors = wire.receive(requests, 1)
        if not kind:
            os._exit(0)
        if wire.RECEIPTS in sys.argv:
            requests.send(b".")
        control = _socket.socket(fileno=descriptors.pop(0))
        try:
            if kind == wire.RUN:
                from treadle_tools.sandbox.launcher import reaper

                reaper.start(control, *descriptors, isolated=isolated)
            elif kind == wire.REFRESH:
                from treadle_tools.sandbox.launcher import namespaces

                for place in overlays:
                    namespaces.refresh(place)
            else:
                _hand_over(control, kind, overlays)
        except OSError:
            pass  # Treadle sees the socket close with no answer
        control.close()
        for descriptor in descriptors:
            os.close(descriptor)


def _hand_over(control: _socket.socket, kind: bytes, overlays: list[bytes]) -> None:
    if kind == wire.NAMESPACES:
        descriptors = [os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in ("net", "user", "mnt")]
    elif kind == wire.OVERLAY:
        from treadle_tools.sandbox.launcher import namespaces

        lower, upper, work, place, *between = control.recv(1 << 16).split(b"\0")
        descriptors = [namespaces.overlay(lower, upper, work, place, *between)]
        overlays.append(place)
    else:
        descriptors = [_socket.socket(_socket.AF_INET if kind == wire.SOCKET else _socket.AF_INET6).detach()]
    try:
        wire.send(control, b".", descriptors)
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
