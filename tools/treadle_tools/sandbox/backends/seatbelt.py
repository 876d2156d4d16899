"""The tier for macOS: `sandbox-exec`, with a profile that denies all but what the policy allows."""

import asyncio
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from treadle_tools.sandbox.backend import Backend, ProcessTree
from treadle_tools.sandbox.backends.launch import Launcher
from treadle_tools.sandbox.backends.throwaway import with_tmpdir
from treadle_tools.sandbox.policy import Policy

_BASE = """(version 1)
(deny default)
(allow process-exec process-fork sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.opendirectoryd.membership"
    "com.apple.system.logger" "com.apple.logd" "com.apple.bsd.dirhelper" "com.apple.trustd.agent"))"""
_DEVICES = """(deny file-read-data (regex #"^/dev/(tty.|r?disk)"))
(allow file-read* file-write-data file-ioctl (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx")
    (subpath "/dev/fd") (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))"""
_CONTENT = "file-read-data file-read-xattr"
_LEVELS = {
    "write": "(allow {content} file-write* {0}) (allow network-bind network-inbound network-outbound {0})",
    "read": "(allow {content} {0}) (deny file-write* {0})",
    "hidden": "(deny {content} file-write* network-outbound {0})",
}


class Seatbelt(Backend):
    """The macOS back end, which runs each command under `sandbox-exec`."""

    name = "seatbelt"
    weaker = (
        "Commands share this Mac's loopback, so they can reach a local server that starts after Treadle does, and a "
        "process that detaches itself can outlive its command. For more, run Treadle in a Linux virtual machine."
    )

    def __init__(self) -> None:
        self._launcher = Launcher()
        self._closed_ports: set[int] = set()

    async def start(self, root: Path) -> None:
        query = ["/usr/sbin/netstat", "-an", "-p", "tcp"]
        table = await asyncio.to_thread(subprocess.run, query, capture_output=True, text=True)
        self._closed_ports = {int(port) for port in re.findall(r"\.(\d+)\s+\S+\s+LISTEN", table.stdout)}
        await self._launcher.start()

    def spawn(self, policy: Policy, argv: list[str], env: dict[str, str], stdin: int, output: int) -> ProcessTree:
        def launch(tmpdir: Path) -> ProcessTree:
            text, paths = profile(policy, tmpdir, self._closed_ports)
            options = [word for number, path in enumerate(paths) for word in ("-D", f"P{number}={path}")]
            command = ["/usr/bin/sandbox-exec", "-p", text, *options, *argv]
            request = {"argv": command, "env": env | {"TMPDIR": str(tmpdir)}, "cwd": str(policy.root)}
            return self._launcher.run(request, stdin, output)

        return with_tmpdir(policy, launch)

    def admit(self, port: int) -> None:
        self._closed_ports.discard(port)

    async def close(self) -> None:
        await self._launcher.close()


def profile(policy: Policy, tmpdir: Path, closed_ports: Iterable[int]) -> tuple[str, list[Path]]:
    """The profile, in which the last rule that matches decides, and its paths: parameters, so that they stay text."""
    lines = [_BASE]
    paths = list[Path]()

    def parameter(kind: str, path: Path) -> str:
        paths.append(path)
        return f'({kind} (param "P{len(paths) - 1}"))'

    for path, level in [*policy.rules.items(), (tmpdir, "write")]:
        rule = _LEVELS["hidden" if level == "secret" else level]
        lines.append(rule.format(parameter("subpath", path), content=_CONTENT))
    lines += [f"(deny file-write-unlink {parameter('literal', path)})" for path in (policy.root, *policy.pinned)]
    lines += [_DEVICES, "(allow system-socket (socket-domain AF_UNIX))"]
    if policy.writes:
        lines.append('(allow network-bind network-inbound (local ip "localhost:*"))')
        lines.append('(allow network-outbound (remote ip "localhost:*"))')
        lines += [f'(deny network-outbound (remote ip "localhost:{port}"))' for port in sorted(closed_ports)]
    return "\n".join(lines), paths
