"""The session's shell: runs each command in a sandbox of its own, and leaves nothing running."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import field
from itertools import count, filterfalse
from pathlib import Path

from treadle_tools.frozen import frozen
from treadle_tools.grants import Ask, Grant, Grants
from treadle_tools.output import ToolError
from treadle_tools.sandbox import environment, script, tiers
from treadle_tools.sandbox.backend import Backend, SandboxError
from treadle_tools.sandbox.backends.unconfined import Unconfined
from treadle_tools.sandbox.capture import Capture
from treadle_tools.sandbox.git_settings import for_reading
from treadle_tools.sandbox.jobs import Job, ShellAccess
from treadle_tools.sandbox.launch import KILLED
from treadle_tools.sandbox.network.ports import Network
from treadle_tools.sandbox.network.proxy import Proxy
from treadle_tools.sandbox.overlays import Overlay
from treadle_tools.sandbox.policy import COVER, Policies, Policy
from treadle_tools.sandbox.private_home import PrivateHome
from treadle_tools.sandbox.process import Process
from treadle_tools.sandbox.protected import ProtectedPaths
from treadle_tools.sandbox.spares import Spares
from treadle_tools.sandbox.toolchains import TOOLCHAINS
from treadle_tools.sandbox.writes import WriteLog, WriteObserver
from treadle_tools.secrets.names import STAND_IN
from treadle_tools.secrets.secrets import Secrets
from treadle_tools.tasks import finish

__all__ = ["KILLED", "Completed", "Job", "SandboxError", "Shell", "ShellAccess"]

MAX_JOBS = 16
MAX_COMMAND_BYTES = 1 << 20
_MANY_MOUNTS = 64
_SENT_TO_BACKGROUND = r"(?<![&|<>])&(?![^\s)'\"])"
_LEFT_RUNNING = b"[What this command left running has been stopped.]\n"


@frozen
class Completed:
    exit_code: int | None  # None after a time-out
    output: str
    writes: WriteLog = field(compare=False)
    job: Job | None = None  # what it left running


class Shell:
    """A workspace's way to run commands. It picks a sandbox back end, and owns the proxy and the background jobs.

    `protected` is asked before each command for the paths to keep read-only or hidden.
    """

    def __init__(
        self,
        root: Path,
        grants: Grants,
        secrets: Secrets,
        *,
        protected: Callable[[], Awaitable[ProtectedPaths]],
        ask: Ask,
        scratch: Path,
        cache: Path,
        backend: str = "auto",
        hidden: Sequence[Path] = (),
        publish: Sequence[int] = (),
        shown_at: Path | None = None,
        overlays: Sequence[Overlay] = (),
    ) -> None:
        """`shown_at` and `overlays` need namespaces. Without them the shell fails to start."""
        self.name = ""  # the back end in use, once started. It changes if another takes over
        self.weaker = ""
        self.failures: dict[str, str] = {}  # why each better back end was passed over
        self.jobs: dict[str, Job] = {}
        self.proxy = Proxy(grants, ask)
        self.observer: Callable[[], WriteObserver | None] = lambda: None  # what follows each command that can write
        self.declined: set[Grant] = set()  # what the user would not grant after a denial, and is not asked again
        self.subfolder = Path()  # of the root: where commands start
        self.root = root
        self.merged: dict[Path, int] = {}  # each overlay's folder by its place, open until the shell closes
        self._shown_at = shown_at
        self._overlays = overlays
        self._home: PrivateHome | None = None
        self._scratch = scratch
        self._cache = cache
        self._hidden = hidden
        self.grants = grants
        self.secrets = secrets
        self._protected = protected
        self._wanted = backend
        self._publish = publish
        self._sandbox: Backend | None = None
        self._network: Network | None = None
        self._starting: asyncio.Task[None] | None = None
        # Two more back ends, each started by the first command that needs it.
        self._outside: asyncio.Task[Backend] | None = None
        self._for_many_mounts: asyncio.Task[Backend] | None = None
        self._spares: dict[bool, Spares] = {}  # by whether they can write
        self._granted: list[Grant] | None = None  # what they were made for
        self._running: set[Process] = set()
        self._latest = ProtectedPaths()  # as the last command began
        self._writing_jobs: set[str] = set()
        self._numbers = count(1)
        self._closed = False

    @property
    def confined(self) -> bool:
        return self._sandbox is not None

    @property
    def protects(self) -> bool:
        """Whether a sandboxed command is kept from the workspace's read-only paths."""
        return self._sandbox is not None and self._sandbox.protects

    @property
    def logs_writes(self) -> bool:
        """Whether the kernel says which paths a sandboxed command changes."""
        return self._sandbox is not None and self._sandbox.logs_writes

    @property
    def private_tmp(self) -> bool:
        """Whether /tmp itself is the private folder, and not only $TMPDIR."""
        return self._sandbox is not None and self._sandbox.namespaces

    @property
    def passed(self) -> list[str]:
        """The variables that commands get even if they are secret, as names or globs."""
        return [*self.grants.values("env"), *self.grants.values("secret")]

    def never_opens(self, path: Path) -> bool:
        """Whether this is Treadle's own, or otherwise nothing to ask a grant for."""
        return any(map(path.is_relative_to, [self._scratch, *(hidden.resolve() for hidden in self._hidden)]))

    def has_in_tmp(self, path: Path) -> bool:
        return self._sandbox is not None and self._sandbox.has_in_tmp(path)

    def cache_around(self, path: Path) -> Path | None:
        """The user's folder of downloads that holds this path, or would."""
        user = self._home.user if self._home else None
        names = (name for toolchain in TOOLCHAINS.values() for name in toolchain.caches)
        return next(filter(path.is_relative_to, (Path(user.at(name)).resolve() for name in names if user)), None)

    def is_credential(self, path: Path) -> bool:
        home = self._home
        return bool(home and any(map(path.is_relative_to, [*home.user.credentials, *home.view.hidden])))

    def look_again(self) -> None:
        """The user may have downloaded something, or started a server, since the back end last looked."""
        if self._sandbox and self._network:
            self._sandbox.look_again()

    def publishes(self, port: int) -> bool:
        return self._network is not None and self._network.forwards(port)

    async def publish(self, port: int) -> None:
        """From now on, let the user's browser reach this port of the session. Raises SandboxError if it is taken."""
        await self.start()
        if self._network:
            await self._network.publish(port)

    async def start(self) -> None:
        self._starting = self._starting or asyncio.create_task(self._start())
        if self._starting.done():
            return self._starting.result()
        return await asyncio.shield(self._starting)

    async def run(
        self,
        command: str,
        *,
        access: ShellAccess = "write",
        timeout: float = 120,
        show: Callable[[str], None] | None = None,
        leave: Callable[[str], None] | None = None,
        writing: Callable[[bool], None] | None = None,
        capture: Capture | None = None,
    ) -> Completed:
        """Run a command to its end. This asks nobody, except about the hosts that the command connects to.

        With `writing`, as for `start_job`, whatever it leaves running becomes a job. Otherwise that is stopped.
        `show` gets the output as it comes, and `leave` all of it if the call is cancelled.
        """
        await self.start()
        capture = capture or Capture(self._scratch / "output", show)
        process = await self._begin(command, access, capture, background=False)
        self._running.add(process)
        job = None
        try:
            code = await self._wait(process, timeout)
            if process.left_running and writing and self._has_room_for_job():
                capture.stop_showing()
                process.writes.background = True
                job = self._add_job(command, access, process, capture, writing)
        except asyncio.CancelledError:
            if leave:
                leave(capture.take())
            raise
        finally:
            self._running.discard(process)
            if access == "write":
                self.proxy.forget()
            if not job:
                await process.end()
        if process.left_running and not job:
            capture.add(_LEFT_RUNNING)
        return Completed(code, capture.take(), process.writes, job)

    async def start_job(self, command: str, *, access: ShellAccess, writing: Callable[[bool], None]) -> Job:
        """Leave a command running. `writing` hears when the first job that can write starts, and the last ends."""
        await self.start()
        if not self._has_room_for_job():
            raise ToolError(f"{MAX_JOBS} jobs are running already. Stop one first.")
        capture = Capture(self._scratch / "output")
        process = await self._begin(command, access, capture, background=True)
        return self._add_job(command, access, process, capture, writing)

    def _has_room_for_job(self) -> bool:
        return sum(job.running for job in self.jobs.values()) < MAX_JOBS

    def _add_job(
        self, command: str, access: ShellAccess, process: Process, capture: Capture, writing: Callable[[bool], None]
    ) -> Job:
        for old in [job for job in self.jobs.values() if not job.running][:-MAX_JOBS]:
            del self.jobs[old.id]
        id = str(next(self._numbers))

        def ended() -> None:
            if self._writing_jobs == {id}:
                writing(False)
            self._writing_jobs.discard(id)

        if access != "read" or not self.confined:
            if not self._writing_jobs:
                writing(True)
            self._writing_jobs.add(id)
        job = self.jobs[id] = Job(id, command, access, process, capture, ended)
        if self.confined and job.confined and not (process.writes.policy.lasting and self.logs_writes):
            job.covered = self._secret_files()
        return job

    def _secret_files(self) -> set[tuple[Path, int]]:
        """Each with its inode where a mount covers it, since the mount is lost when the file is replaced."""
        files = set()
        for path in filterfalse(self.secrets.is_granted, self._latest.hidden):
            with suppress(OSError):
                files.add((path, os.lstat(path).st_ino if self.private_tmp else 0))
        return files

    async def _stop_jobs_that_see_secrets(self) -> None:
        """A job that can read a newly saved secret file could hand it to the next command."""
        for job in list(self.jobs.values()):
            if job.running and job.covered is not None and self._secret_files() - job.covered:
                await job.stop("Stopped, as a secret file was saved after it began. Start it again, with background.")

    async def close(self) -> None:
        self._closed = True
        starts = [task for task in (self._starting, self._outside, self._for_many_mounts) if task]
        for task in starts:
            task.cancel()
        started = await asyncio.gather(*starts, return_exceptions=True)
        self.proxy.forget()
        await asyncio.gather(
            *(process.end() for process in self._running),
            *(spares.close() for spares in self._spares.values()),
            *(job.stop() for job in self.jobs.values()),
        )
        for part in dict.fromkeys([self._network, *started, self._sandbox]):
            if isinstance(part, Network | Backend):
                await part.close()
        while self.merged:
            os.close(self.merged.popitem()[1])
        if self._home:
            self._home.close()

    async def _start(self) -> None:
        self.root, self._scratch, self._cache = self.root.resolve(), self._scratch.resolve(), self._cache.resolve()
        self._folders = asyncio.get_running_loop().run_in_executor(None, self._make_folders)  # while a back end starts
        try:
            if self._wanted != "none":
                self._sandbox = await tiers.choose(self._wanted, self.root, self._self_test_policy, self.failures)
        finally:
            await self._wait_for_folders()  # even if cancelled, as the caller may delete them next
        if (self._shown_at or self._overlays) and not self.private_tmp:
            raise SandboxError("A folder can't be shown at another path, as the sandbox here has no namespaces.")
        if self._sandbox:
            await self._furnish(self._sandbox)
            self._network = Network(self._sandbox)
            await self._network.open(self.proxy, self.grants, self._publish)
            self.name = self._sandbox.name
            self.weaker = self._sandbox.weaker
        elif self._wanted == "none":
            self.name = Unconfined.name
            self.weaker = Unconfined.weaker
        elif self._wanted == "auto":
            self.name = "unavailable"
            self.weaker = "No sandbox works here, so each command needs approval. `treadle doctor` says how to get one."
        else:
            reasons = "; ".join(f"{name}: {reason}" for name, reason in self.failures.items())
            raise SandboxError(f"The sandbox can't be used here ({reasons or f'no {self._wanted} on this system'}).")

    def _make_folders(self) -> None:
        for folder in (self._scratch / "output", self._scratch / "tmp", self._scratch / "home", self._cache):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        (self._scratch / COVER).write_text(STAND_IN)
        self._home = PrivateHome(self.root, self._scratch, self._cache)
        self._policies = Policies(
            self.root,
            self._scratch,
            self._cache,
            self._home.view,
            self.grants,
            self.secrets,
            hidden=self._hidden,
            shown_at=self._shown_at,
        )

    async def _furnish(self, sandbox: Backend) -> None:
        assert self._home
        granted = map(Path, [*self.grants.values("read"), *self.grants.values("write")])
        secrets = [*map(Path, filter(os.path.isabs, self.grants.values("secret")))]
        try:
            await self._home.furnish(sandbox, [self._shown_at or self.root, *granted], secrets)
            for overlay in self._overlays:
                self.merged[overlay.place] = await overlay.mount(sandbox)
        except OSError as error:
            raise SandboxError(f"The sandbox's folders can't be made: {error}") from None

    async def _follow_grants(self) -> None:
        """A grant may open a port, or change the variables that the spares were started with."""
        if self._network and self._home and self._granted != (granted := list(self.grants)):
            self._granted = granted
            self._home.link_granted(Path(grant.value) for grant in granted if grant.kind in ("read", "write", "secret"))
            env = environment.sandboxed(
                self.secrets.variables,
                self.passed,
                self._home.variables,
                None if self.private_tmp else self._scratch / "tmp",
            )
            stale = self._spares.values()
            self._spares = {
                False: Spares(for_reading(env)),
                True: Spares(environment.through_proxy(env, self._network.proxy_port, self._scratch / "output")),
            }
            await asyncio.gather(*(spares.close() for spares in stale))
            await self._network.open_granted(self.grants)

    async def _wait_for_folders(self) -> None:
        try:
            await finish(self._folders)
        except OSError as error:
            raise SandboxError(f"The sandbox's folders can't be made: {error}") from None

    async def _self_test_policy(self) -> Policy:
        await self._wait_for_folders()
        return self._policies.for_self_test()

    async def _begin(self, command: str, access: ShellAccess, capture: Capture, background: bool) -> Process:
        if "\0" in command or len(command) > MAX_COMMAND_BYTES:
            raise ToolError("A command can't hold a NUL character or be over 1 MB long. Write the data to a file.")
        if self.name == "unavailable" and access != "unconfined":
            raise SandboxError("No sandbox works here. See `treadle doctor`, or pass --sandbox none to go without.")
        if not os.path.isdir(self.root):
            raise ToolError(f"The workspace {self.root} no longer exists. Stop, and tell the user.")
        self._latest = protected = await self._protected()
        await self._stop_jobs_that_see_secrets()
        try:
            await self._follow_grants()
            policy = await self._policies.current(protected, writes=access != "read")
            backend = await self._backend_for(policy, access)
            self._check_open()
            spares = None if isinstance(backend, Unconfined) else self._spares[policy.writes]
            if spares:
                lasts = background or re.search(_SENT_TO_BACKGROUND, command)
                process = await spares.take(
                    backend, self._policies.for_job(policy, protected.added) if lasts else policy
                )
            else:
                process = Process(backend, policy, environment.unconfined(self.secrets.variables))
            try:
                observer = self.observer() if policy.writes or not spares else None
                await process.begin(
                    script.in_folder(self.subfolder, command), capture, background=background, observer=observer
                )
                self._check_open()
            except BaseException:
                await process.end()
                raise
        except OSError as error:
            raise SandboxError(f"The command could not be started: {error}") from None
        if spares:
            spares.refill(backend, policy)  # now, so that they are set up while this command runs
        return process

    async def _backend_for(self, policy: Policy, access: ShellAccess) -> Backend:
        self._check_open()
        if access == "unconfined" or not self._sandbox:
            self._outside = self._outside or asyncio.create_task(tiers.no_sandbox(self.root))
            return await asyncio.shield(self._outside)
        if self._wanted == "auto" and len(policy.rules) + len(policy.pinned) > _MANY_MOUNTS:
            self._for_many_mounts = self._for_many_mounts or asyncio.create_task(
                tiers.for_many_mounts(self._sandbox, self.root, self._self_test_policy)
            )
            backend = await asyncio.shield(self._for_many_mounts)
            self.name = backend.name
            return backend
        return self._sandbox

    def _check_open(self) -> None:
        if self._closed:
            raise SandboxError("The session has ended.")

    async def _wait(self, process: Process, timeout: float) -> int | None:
        """The exit code, or None after a time-out. Time spent waiting for a person is given back."""
        while True:
            waited = self.proxy.waited
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    return await process.finished()
            if (regained := self.proxy.waited - waited) <= 0:
                return None
            timeout = max(regained, 0.05)
