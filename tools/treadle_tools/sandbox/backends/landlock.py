"""The usual back end on Linux: Landlock and seccomp, inside namespaces where those are allowed."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from treadle_tools.sandbox.backend import Backend, ProcessTree, SandboxError, with_tmpdir
from treadle_tools.sandbox.backends import listener, read_calls, seccomp, write_calls
from treadle_tools.sandbox.backends.broker import Broker, watched
from treadle_tools.sandbox.backends.shared_tmp import CommandTmp, SharedTmp
from treadle_tools.sandbox.launcher import confine, wire
from treadle_tools.sandbox.launcher.confine import PathRule
from treadle_tools.sandbox.mounts import Mount, Planner
from treadle_tools.sandbox.policy import TMP, Policy
from treadle_tools.sandbox.writes import WriteLog

_PLAIN_DEVICES = [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty")]
_DEVICES = [(path, "write", 0) for path in (*_PLAIN_DEVICES, "/dev/ptmx", "/dev/shm")]
_DEVICE_LINKS = {"fd": "fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}
_SWITCHES = "sys sysrq-trigger irq bus fs acpi scsi asound driver dynamic_debug"  # in /proc, where root can work them


class Landlock(Backend):
    """With no namespaces, as on stock Ubuntu 24.04 and in containers."""

    name = "landlock"
    protects = False

    def __init__(self) -> None:
        super().__init__()
        seccomp.numbers()  # on another processor, stop before any call is made by its number
        self._abi = confine.abi()
        if self._abi < confine.OLDEST_ABI and not self.namespaces:
            raise SandboxError("it needs Linux 6.2 or later, with Landlock turned on")
        self.logs_writes = not self.namespaces or listener.can_listen()
        self._listeners: set[int] = set()
        self._tmp = SharedTmp()
        if not self.namespaces:
            self.weaker = (
                "Without namespaces, code written to escape could read the workspace's secret files, and "
                "changes to git hooks are reverted rather than prevented. A working bubblewrap mends both."
            )

    def spawn(self, policy: Policy, argv: list[str], env: dict[str, str], stdin: int, output: int) -> ProcessTree:
        def launch(tmpdir: Path) -> ProcessTree:
            reads = read_calls.needed(policy)
            calls = watched(policy) + write_calls.NAMES
            request = self._request(policy, argv, env | {"TMPDIR": str(tmpdir)})
            log = WriteLog(policy)
            in_tmp = CommandTmp(self._tmp, log, tmpdir)
            rules = [(path, level, 0) for path, level, _ in _rules(policy)]
            request["rules"] = [*rules, *_DEVICES, (str(tmpdir), "write", 0), *in_tmp.rules]
            request["filter"] = seccomp.build(
                brokered=True, datagrams=self._abi >= confine.UNIX_ABI, watched=calls, reads=reads
            )
            network = (self._listeners, self.admitted) if policy.writes else (set(), set())
            broker = Broker(policy, tmpdir, in_tmp, *network).handle
            then = read_calls.serving_twins(log, broker) if reads else broker
            tree = self._run(request, stdin, output, write_calls.logging_to(log, then, first=in_tmp.answer))
            tree.exited.add_done_callback(lambda _: in_tmp.end())
            return replace(tree, writes=log, begin=in_tmp.begin)

        return with_tmpdir(policy, launch)

    def surroundings(self, policy: Policy) -> object:
        return [*_rules(policy), *self._tmp.rules(policy)], self._tmp.created, super().surroundings(policy)

    def has_in_tmp(self, path: Path) -> bool:
        return self._tmp.holds(path)

    async def close(self) -> None:
        await super().close()
        self._tmp.close()

    def _run(self, request: dict[str, object], stdin: int, output: int, handle: listener.Handler) -> ProcessTree:
        return self._launcher.run(request, stdin, output, lambda descriptor: listener.start(handle)(descriptor))

    def _request(self, policy: Policy, argv: list[str], env: dict[str, str]) -> dict[str, object]:
        return {"argv": argv, "env": env, "cwd": str(policy.root), "abi": self._abi, "notify": self.logs_writes}


class IsolatedLandlock(Landlock):
    """The same mounts and loopback as bubblewrap gives, made by the launcher. It can do without Landlock."""

    protects = namespaces = True

    def __init__(self, join: Sequence[str] = ()) -> None:
        """With another back end's `join`, it shares that one's loopback."""
        super().__init__()
        self._wrapper, self.variant = join, (bool(join), self._abi)
        self._planner = Planner()
        self._mounts_only = self._abi < confine.OLDEST_ABI
        if self._mounts_only:
            self.name = "namespaces"

    async def start(self, root: Path) -> None:
        await self._launcher.start(self._wrapper, [wire.ISOLATED] if self._wrapper else [wire.ISOLATED, wire.LOOPBACK])

    def spawn(self, policy: Policy, argv: list[str], env: dict[str, str], stdin: int, output: int) -> ProcessTree:
        # The mounts do the hiding. Landlock keeps them in place, and closes the devices and /proc's switches.
        writable = [
            TMP,
            "/dev/pts",
            *policy.private,
            *(path for path, level in policy.rules.items() if level == "write"),
        ]
        if os.geteuid():  # a sandbox within, such as Chromium's, writes its uid_map. Only root could work the switches
            writable.append("/proc")
        rules = [(f"/{name}", "read", 0) for name in os.listdir("/") if name != "dev"]
        rules += [("/", "list", 0), *((str(path), "write", 0) for path in writable)]
        request = self._request(policy, argv, env | {"TMPDIR": str(TMP)})
        calls = write_calls.NAMES if self.logs_writes else ()
        request |= {
            "rules": [*rules, *_DEVICES],
            "filter": seccomp.build(brokered=False, watched=calls, reads=policy.lasting),
        }
        plan = self._planner.plan(policy)
        request |= {"mounts": [*_without_landlock(plan)] if self._mounts_only else plan, "writes": policy.writes}
        log = WriteLog(policy, private_tmp=True)
        tree = self._run(request, stdin, output, write_calls.logging_to(log, read_calls.for_job(policy, log)))
        return replace(tree, writes=log) if self.logs_writes else tree

    def surroundings(self, policy: Policy) -> object:
        return self._planner.surroundings(policy)


def _without_landlock(plan: list[Mount]) -> Iterator[Mount]:
    """Close the devices and /proc's switches with mounts. A command lacks the capability to take one away."""
    for mount in plan:
        if mount[0] == "dev":
            yield from (("no-devices", "/"), ("tmpfs", "/dev"), ("tmpfs", "/dev/pts"), ("tmpfs", "/dev/shm"))
            yield from (("dev-bind", path, path) for path in _PLAIN_DEVICES if os.path.exists(path))
            yield from (("symlink", f"/proc/self/{to}", f"/dev/{name}") for name, to in _DEVICE_LINKS.items())
        yield mount
        if mount[0] == "proc":
            switches = (f"/proc/{name}" for name in _SWITCHES.split())
            yield from (("ro-bind", path, path) for path in switches if os.path.exists(path))
    yield "remount-ro", "/dev"


def _rules(policy: Policy) -> Iterator[PathRule]:
    # Leaving a secret out would leave its folder without a rule, and then no new file there could be opened.
    closed = ("hidden",) if policy.writes else ("hidden", "secret")
    holes = {"/dev", *(str(path) for path, level in policy.rules.items() if level in closed)}
    for path, level in policy.rules.items():
        if level in ("read", "write"):
            yield from _around(str(path), level, holes)
    yield str(policy.root), "list", 0


def _around(path: str, level: str, holes: set[str], inode: int = 0) -> Iterator[PathRule]:
    """Rules only add access, so a path is hidden by granting each of its neighbours instead of their folder."""
    prefix = os.path.join(path, "")
    if not (inside := {hole for hole in holes if hole.startswith(prefix)}):
        yield path, level, inode
        return
    with suppress(OSError):
        for entry in list(os.scandir(path)):
            if entry.path not in inside and not entry.is_symlink():
                yield from _around(entry.path, level, inside, entry.inode())
