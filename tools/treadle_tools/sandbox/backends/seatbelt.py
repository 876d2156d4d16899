"""The tier for macOS: `sandbox-exec`, with a profile that denies all but what the policy allows."""

import asyncio
import re
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from treadle_tools.sandbox.backend import Backend, ProcessTree, SandboxError, with_tmpdir
from treadle_tools.sandbox.backends import mac_programs
from treadle_tools.sandbox.policy import Policy

# Among rules for one operation, the last that matches decides. A rule that names an operation beats any with a `*`.
_BASE = """(version 1)
(deny default)
(allow process-exec process-fork sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow sysctl-write (sysctl-name "kern.grade_cputype" "kern.tcsm_enable"))
(allow user-preference-read (preference-domain "kCFPreferencesAnyApplication"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.opendirectoryd.membership"
    "com.apple.system.logger" "com.apple.logd" "com.apple.bsd.dirhelper"
    "com.apple.PowerManagement.control" "com.apple.FSEvents"))"""
# `(deny default)` does not cover these. The first two give away another process's environment, an XPC service runs
# outside the sandbox, and F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file that is only open for reading.
_DENIED = """(deny sysctl-read (sysctl-name-regex #"procargs"))
(deny process-info-pidinfo)
(allow process-info-pidinfo (target same-sandbox))
(deny mach-lookup (xpc-service-name-prefix ""))
(deny system-fcntl (fcntl-command 80 110))"""
# pip and Go check certificates through trustd. It can fetch a URL that a certificate names, so it counts as network.
_NETWORK = """(allow mach-lookup (global-name "com.apple.trustd.agent"))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))"""
_DEVICES = """(deny file-read-data (regex #"^/dev/(tty.|r?disk)"))
(allow file-read-data file-write-data file-ioctl (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx")
    (subpath "/dev/fd") (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))"""
# Apple's bash, which is also its sh, ignores $TMPDIR for these. It first asks whether the folder can be written.
_HERE_DOCUMENTS = """(allow file-write-data (literal "/private/var/tmp"))
(allow file-read-data file-write* (require-all (regex #"^/private/var/tmp/sh-thd[^/]*$") (vnode-type REGULAR-FILE)))"""
_NETSTAT = "/usr/sbin/netstat"
_SANDBOX_EXEC = "/usr/bin/sandbox-exec"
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
        "Commands share this Mac's loopback, so they can reach a local server that starts during a turn, and a "
        "process that detaches itself can outlive its command. For more, run Treadle in a Linux virtual machine."
    )

    def __init__(self) -> None:
        super().__init__()
        self._servers: set[int] = set()  # the ports on which other programs listen
        self._running: set[asyncio.Future[int]] = set()

    async def start(self, root: Path) -> None:
        self._servers = await asyncio.to_thread(_listening_ports)
        await super().start(root)

    def look_again(self) -> None:
        if not self._running:  # or a job's own server would be taken for another program's
            with suppress(SandboxError, OSError):
                self._servers = _listening_ports()

    def surroundings(self, policy: Policy) -> object:
        return self._servers - self.admitted, super().surroundings(policy)

    def spawn(self, policy: Policy, argv: list[str], env: dict[str, str], stdin: int, output: int) -> ProcessTree:
        def launch(tmpdir: Path) -> ProcessTree:
            text, paths = profile(policy, tmpdir, self._servers - self.admitted)
            options = [word for number, path in enumerate(paths) for word in ("-D", f"P{number}={path}")]
            command = [_SANDBOX_EXEC, "-p", text, *options, *argv]
            variables = mac_programs.adapt(env, tmpdir, policy.scratch / "output")
            tree = self._launcher.run({"argv": command, "env": variables, "cwd": str(policy.root)}, stdin, output)
            tree.exited.add_done_callback(self._running.discard)
            return replace(tree, begin=lambda _: self._running.add(tree.exited))

        return with_tmpdir(policy, launch)


def _listening_ports() -> set[int]:
    table = subprocess.run([_NETSTAT, "-an", "-p", "tcp"], capture_output=True, text=True)
    if table.returncode:
        raise SandboxError(f"netstat could not list the servers to close off: {table.stderr.strip()}")
    return {int(port) for port in re.findall(r"\.(\d+)\s+\S+\s+LISTEN", table.stdout)}


def profile(policy: Policy, tmpdir: Path, closed_ports: Iterable[int]) -> tuple[str, list[Path]]:
    """The profile, and its paths: parameters, so that they stay text."""
    lines = [_BASE, _DENIED]
    paths = list[Path]()

    def parameter(kind: str, path: Path) -> str:
        paths.append(path)
        return f'({kind} (param "P{len(paths) - 1}"))'

    for path, level in [*policy.rules.items(), (tmpdir, "write")]:
        rule = _LEVELS["hidden" if level == "secret" else level]
        lines.append(rule.format(parameter("subpath", path), content=_CONTENT))
    lines += [f"(deny file-write-unlink {parameter('literal', path)})" for path in (policy.root, *policy.pinned)]
    # Cargo looks for settings in each folder above the project, and stops at a file that it can see but not read.
    settings = (path for path in policy.twins if policy.level(path) == "hidden")
    lines += [f"(deny file-read-metadata {parameter('literal', path)})" for path in settings]
    lines += [_DEVICES, _HERE_DOCUMENTS, "(allow system-socket (socket-domain AF_UNIX))"]
    if policy.writes:
        lines.append(_NETWORK)
        lines += [f'(deny network-outbound (remote ip "localhost:{port}"))' for port in sorted(closed_ports)]
    return "\n".join(lines), paths
