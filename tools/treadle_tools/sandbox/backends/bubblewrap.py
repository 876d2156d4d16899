"""The full tier on Linux: a fresh bubblewrap for each command, all in one network namespace for the session."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from treadle_tools.disk.programs import find_program
from treadle_tools.sandbox.backend import Backend, ProcessTree, SandboxError
from treadle_tools.sandbox.backends import listener, read_calls, seccomp, write_calls
from treadle_tools.sandbox.launch import spawn
from treadle_tools.sandbox.launcher import confine, kernel, wire
from treadle_tools.sandbox.mounts import Planner
from treadle_tools.sandbox.policy import TMP, Policy
from treadle_tools.sandbox.writes import WriteLog


class Bubblewrap(Backend):
    """The back end that has `bwrap` make each command's namespaces and mounts."""

    name = "bubblewrap"
    namespaces = True

    def __init__(self) -> None:
        super().__init__()
        self._planner = Planner()
        self._held: list[int] = []  # the session's namespaces live as long as these are open
        self._to_overlays: list[str] = []  # a command that runs its arguments among them, if there are any
        self._filter = seccomp.build(brokered=False)

    async def start(self, root: Path) -> None:
        bwrap = find_program("bwrap", root)
        nsenter = find_program("nsenter", root)
        if not bwrap or not nsenter:
            raise SandboxError(f"{'nsenter' if bwrap else 'bwrap'} is not installed")
        self.variant = bwrap, nsenter
        self.logs_writes = listener.can_listen()
        administrator = kernel.is_administrator()
        user = [] if administrator else ["--unshare-user"]
        # The launcher mounts the session's overlays. A setuid bwrap would refuse it the right.
        rights = [] if administrator or os.stat(bwrap).st_mode & stat.S_ISUID else ["--cap-add", "ALL"]
        await self._launcher.start([bwrap, *user, *rights, "--unshare-net", "--dev-bind", "/", "/"])
        self._held = await self._launcher.fetch(wire.NAMESPACES)
        net, owner, self._mounts = (f"/proc/{os.getpid()}/fd/{descriptor}" for descriptor in self._held)
        self._enter = [nsenter, *([] if administrator else [f"--user={owner}", "--preserve-credentials"])]
        self.join = [*self._enter, f"--net={net}"]
        self._bwrap = [bwrap, *user, "--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL"]
        if administrator:
            self._bwrap += ["--cap-add", "CAP_CHOWN", "--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_FOWNER"]

    def spawn(self, policy: Policy, argv: list[str], env: dict[str, str], stdin: int, output: int) -> ProcessTree:
        options = [word for operation, *paths in self._planner.plan(policy) for word in (f"--{operation}", *paths)]
        options += ["--chdir", str(policy.root), "--setenv", "TMPDIR", str(TMP)]
        # Variables such as the loader's may lead into the workspace, so they take effect only inside the sandbox.
        options += [word for variable in env.items() for word in ("--setenv", *variable)]
        launch = [*self.join, *self._bwrap] if policy.writes else [*self._to_overlays, *self._bwrap, "--unshare-net"]
        with _in_memory(os.fsencode("\0".join(options) + "\0")) as arguments, _in_memory(self._filter) as rules:
            command = [*launch, "--args", str(arguments), "--seccomp", str(rules), *argv]
            if not self.logs_writes:
                return spawn(command, {}, stdin, output, [arguments, rules])
            log = WriteLog(policy, private_tmp=True)
            tree = spawn(
                command,
                {},
                stdin,
                output,
                [arguments, rules],
                lambda: _log_writes(log, policy),
                reads_wait=policy.lasting,
            )
            return replace(tree, writes=log)

    def surroundings(self, policy: Policy) -> object:
        return self._planner.surroundings(policy)

    async def overlay(self, lower: Path, upper: Path, work: Path, place: Path, *between: Path) -> int:
        folder = await self._launcher.overlay(lower, upper, work, place, *between)
        if not self._to_overlays:
            self._to_overlays = [*self._enter, f"--mount={self._mounts}"]
            self.join = [*self.join, f"--mount={self._mounts}"]
        return folder

    async def close(self) -> None:
        await self._launcher.close()
        while self._held:
            os.close(self._held.pop())


def _log_writes(log: WriteLog, policy: Policy) -> None:
    """Bubblewrap can't hand back a filter's listener, so it inherits a filter from the thread that starts it."""
    # First, or that thread would be under the filter too.
    serve = listener.start(write_calls.logging_to(log, read_calls.for_job(policy, log)))
    try:
        serve(confine.install_filter(seccomp.passing_up(write_calls.NAMES, reads=policy.lasting), notify=True))
    except OSError:
        serve(None)
        raise


@contextmanager
def _in_memory(data: bytes) -> Iterator[int]:
    """A descriptor from which to read this. Other users can't see it, as they can a command line."""
    descriptor = kernel.call("memfd_create", b"treadle", 1)  # closed on exec
    try:
        os.pwrite(descriptor, data, 0)
        yield descriptor
    finally:
        os.close(descriptor)
