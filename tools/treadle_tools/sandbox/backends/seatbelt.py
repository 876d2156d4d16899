"""The tier for macOS: `sandbox-exec`, with a profile that denies all but what the policy allows."""

import asyncio
import random
import socket
import subprocess
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from treadle_tools.sandbox.backend import Backend, ProcessTree, SandboxError, with_tmpdir
from treadle_tools.sandbox.backends import mac_programs
from treadle_tools.sandbox.network.servers import ports_from_netstat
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
    "com.apple.PowerManagement.control" "com.apple.FSEvents" "com.apple.SystemConfiguration.configd"))"""
# `(deny default)` does not cover these. The first two give away another process's environment, an XPC service runs
# outside the sandbox, and F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file that is only open for reading.
# Cloning a folder is checked only at its top, so the clone would hold readable copies of its secret files.
_DENIED = """(deny sysctl-read (sysctl-name-regex #"procargs"))
(deny process-info-pidinfo)
(allow process-info-pidinfo (target same-sandbox))
(deny mach-lookup (xpc-service-name-prefix ""))
(deny system-fcntl (fcntl-command 80 110))
(deny file-clone (vnode-type DIRECTORY))"""
# pip, Go and curl check certificates through these. They can fetch a URL that one names, so they count as network.
_NETWORK = """(allow mach-lookup (global-name "com.apple.trustd.agent" "com.apple.TrustEvaluationAgent"))
(allow network-bind network-inbound (local ip "localhost:*"))"""
_DEVICES = """(deny file-read-data (regex #"^/dev/."))
(allow file-read-data (literal "/dev/random" "/dev/urandom" "/dev/autofs_nowait" "/dev/dtracehelper")
    (literal "/dev/stdin" "/dev/stdout" "/dev/stderr"))
(allow file-read-data file-write-data file-ioctl (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx")
    (subpath "/dev/fd") (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))"""
# Apple's bash, which is also its sh, ignores $TMPDIR for these. It first asks whether the folder can be written.
_HERE_DOCUMENTS = """(allow file-write-data (literal "/private/var/tmp"))
(allow file-read-data file-write* (require-all (regex #"^/private/var/tmp/sh-thd[^/]*$") (vnode-type REGULAR-FILE)))"""
_TRIAL_PORTS = 40
_SANDBOX_EXEC = "/usr/bin/sandbox-exec"
_NAMED_PORTS_ONLY = (
    " This macOS can't close single ports, so a command can't connect to a server that it starts itself: run the "
    "server as a job, or grant its port with --allow-host localhost:PORT."
)
_CONTENT = "file-read-data file-read-xattr"
_LEVELS = {
    "write": "(allow {content} file-write* {0}) (allow network-bind network-inbound network-outbound {0})",
    "read": "(allow {content} {0}) (deny file-write* {0})",
    "hidden": "(deny {content} file-write* network-outbound {0})",
}


@dataclass(frozen=True)
class Ports:
    """The only loopback ports that are open to a command, or else the only ones that are closed."""

    numbers: frozenset[int]
    are_open: bool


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
        self._can_close = True
        self._running: set[asyncio.Future[int]] = set()

    async def start(self, root: Path) -> None:
        self._servers = await asyncio.to_thread(ports_from_netstat)
        self._can_close = await asyncio.to_thread(_can_close_ports, root)
        if not self._can_close:
            self.weaker += _NAMED_PORTS_ONLY
        await super().start(root)

    def look_again(self) -> None:
        if not self._running:  # or a job's own server would be taken for another program's
            with suppress(SandboxError, OSError):
                self._servers = ports_from_netstat()

    def surroundings(self, policy: Policy) -> object:
        return self._ports(policy), super().surroundings(policy)

    def _ports(self, policy: Policy) -> Ports:
        if self._can_close:
            return Ports(frozenset(self._servers - self.admitted), are_open=False)
        of_jobs = ports_from_netstat() - self._servers if self._running and policy.writes else set()
        return Ports(frozenset(self.admitted | of_jobs), are_open=True)

    def spawn(self, policy: Policy, argv: list[str], env: dict[str, str], stdin: int, output: int) -> ProcessTree:
        def launch(tmpdir: Path) -> ProcessTree:
            command = _confined(argv, policy, tmpdir, self._ports(policy))
            variables = mac_programs.adapt(env, tmpdir, policy.scratch / "output")
            tree = self._launcher.run({"argv": command, "env": variables, "cwd": str(policy.root)}, stdin, output)
            tree.exited.add_done_callback(self._running.discard)
            return replace(tree, begin=lambda _: self._running.add(tree.exited))

        return with_tmpdir(policy, launch)


def _can_close_ports(root: Path) -> bool:
    """Whether a rule that denies one port beats one that allows all. It is reported to, for only some port numbers."""
    with ExitStack() as stack:
        ports = list[int]()
        for port in random.sample(range(1024, 1 << 16), _TRIAL_PORTS):
            with suppress(OSError):  # another program has it
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
                ports.append(port)
        policy = Policy(root, root, True, {Path("/"): "read"}, ())
        script = "for port; do true </dev/tcp/127.0.0.1/$port && exit; done; echo closed"
        argv = ["/bin/bash", "--norc", "-c", script, "bash", *map(str, ports)]
        command = _confined(argv, policy, Path("/var/empty"), Ports(frozenset(ports), are_open=False))
        done = subprocess.run(command, env={}, cwd="/", stdin=subprocess.DEVNULL, capture_output=True)
    return bool(ports) and done.stdout == b"closed\n"


def _confined(argv: list[str], policy: Policy, tmpdir: Path, ports: Ports) -> list[str]:
    text, paths = profile(policy, tmpdir, ports)
    options = [word for number, path in enumerate(paths) for word in ("-D", f"P{number}={path}")]
    return [_SANDBOX_EXEC, "-p", text, *options, *argv]


def profile(policy: Policy, tmpdir: Path, ports: Ports) -> tuple[str, list[Path]]:
    """The profile, and its paths: parameters, so that they stay text."""
    lines = [_BASE, _DENIED]
    paths = list[Path]()

    def parameter(kind: str, path: Path) -> str:
        paths.append(path)
        return f'({kind} (param "P{len(paths) - 1}"))'

    for path, level in [*policy.rules.items(), (tmpdir, "write")]:
        rule = _LEVELS["hidden" if level == "secret" else level]
        lines.append(rule.format(parameter("subpath", path), content=_CONTENT))
    lines += [f"(deny {_CONTENT} {parameter('literal', path)})" for path in policy.logins]
    # Rules go by path, so a folder that was renamed would lose those beneath it. A granted file may be replaced.
    writable = (path for path, level in policy.rules.items() if level == "write")
    pins = (parameter("literal", path) for path in dict.fromkeys([policy.root, tmpdir, *policy.pinned, *writable]))
    lines += [f"(deny file-write-unlink (require-all {pin} (vnode-type DIRECTORY)))" for pin in pins]
    # Cargo looks for settings in each folder above the project, and stops at a file that it can see but not read.
    settings = (path for path in policy.twins if policy.level(path) == "hidden")
    lines += [f"(deny file-read-metadata {parameter('literal', path)})" for path in settings]
    lines += [_DEVICES, _HERE_DOCUMENTS, "(allow system-socket (socket-domain AF_UNIX))"]
    if policy.writes:
        lines.append(_NETWORK)
        if not ports.are_open:  # not UDP, as a local DNS server would be a way past the proxy
            lines.append('(allow network-outbound (remote tcp "localhost:*"))')
        verb = "allow" if ports.are_open else "deny"
        lines += [f'({verb} network-outbound (remote ip "localhost:{port}"))' for port in sorted(ports.numbers)]
    return "\n".join(lines), paths
