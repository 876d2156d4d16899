"""Chooses the best back end that passes a self-test, so that one never run on this machine can't fail open."""

import asyncio
import os
import shlex
import socket
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from treadle_tools.sandbox.backend import Backend, SandboxError
from treadle_tools.sandbox.backends.unconfined import Unconfined
from treadle_tools.sandbox.capture import Capture
from treadle_tools.sandbox.policy import Policy
from treadle_tools.sandbox.process import Process

SelfTestPolicy = Callable[[], Awaitable[Policy]]  # gives a policy that hides the scratch folder

_SELF_TEST_SECONDS = 60
# Asks macOS for a process's arguments and environment (CTL_KERN, KERN_PROCARGS2), and exits 7 if that is refused.
_PROCARGS = """import ctypes as c, sys
name, size = (c.c_int * 3)(1, 49, int(sys.argv[1])), c.c_size_t(1 << 18)
failed = c.CDLL(None).sysctl(name, 3, c.create_string_buffer(size.value), c.byref(size), None, c.c_size_t(0))
sys.exit(7 if failed else 0)"""
_proven: set[object] = set()  # once is enough for a process, which may open thousands of shells


def candidates(wanted: str) -> Iterator[tuple[str, Callable[[], Backend]]]:
    """Best first. Each is imported only once those before it have failed.

    The first two confine alike. The launcher is twice as quick, as bubblewrap's own set-up passes the write log.
    """
    landlock = sys.platform == "linux" and wanted in ("auto", "landlock")
    if landlock:
        from treadle_tools.sandbox.backends.landlock import IsolatedLandlock, Landlock

        yield "namespaces", IsolatedLandlock
    if sys.platform == "linux" and wanted in ("auto", "bubblewrap"):
        from treadle_tools.sandbox.backends.bubblewrap import Bubblewrap

        yield "bubblewrap", Bubblewrap
    if landlock:
        yield "landlock", Landlock
    if os.uname().sysname == "Darwin" and wanted in ("auto", "seatbelt"):
        from treadle_tools.sandbox.backends.seatbelt import Seatbelt

        yield "seatbelt", Seatbelt


async def choose(wanted: str, root: Path, policy: SelfTestPolicy, failures: dict[str, str]) -> Backend | None:
    """`failures` gets why each back end was passed over."""
    for name, make in candidates(wanted):
        try:
            return await _start_and_test(make(), root, policy)
        except (SandboxError, OSError) as error:
            failures[name] = str(error) or "it did not answer"
    return None


async def for_many_mounts(chosen: Backend, root: Path, policy: SelfTestPolicy) -> Backend:
    """Bubblewrap rereads the table of mounts for each one that it makes. The launcher makes the same ones without."""
    if chosen.join:
        from treadle_tools.sandbox.backends.landlock import IsolatedLandlock

        with suppress(SandboxError, OSError):
            return await _start_and_test(IsolatedLandlock(chosen.join), root, policy)
    return chosen


async def no_sandbox(root: Path) -> Backend:
    return await _start_and_test(Unconfined(), root, None)


@contextmanager
def reading_environment() -> Iterator[str]:
    """A command that succeeds if it can read Treadle's own environment, which holds the key. It prints none of it."""
    pid = os.getpid()
    if sys.platform == "darwin":  # a trial that breaks counts as one that got through
        yield f"{{ {shlex.join([sys.executable, '-I', '-S', '-c', _PROCARGS, str(pid)])}; [ $? != 7 ]; }}"
        return
    with open(sys.executable, "rb") as mark:  # in a PID namespace, the number may be another process's
        is_treadle = f"[ /proc/{pid}/fd/{mark.fileno()} -ef {shlex.quote(sys.executable)} ]"
        yield f"{is_treadle} && true </proc/{pid}/environ"


async def _start_and_test(backend: Backend, root: Path, policy: SelfTestPolicy | None) -> Backend:
    try:
        # The server comes first, as Seatbelt closes only the ports that are open when it starts.
        with socket.create_server(("127.0.0.1", 0)) if policy else nullcontext() as outside:
            async with asyncio.timeout(_SELF_TEST_SECONDS):
                await backend.start(root)
                if policy and outside and (kind := (type(backend), backend.variant)) not in _proven:
                    with reading_environment() as read_key:
                        await _self_test(backend, await policy(), outside.getsockname()[1], read_key)
                    _proven.add(kind)
    except BaseException:
        await backend.close()
        raise
    return backend


async def _self_test(backend: Backend, policy: Policy, port: int, read_key: str) -> None:
    """Try to read a hidden file and the key, write a read-only file, reach a server outside, and do what is allowed."""
    secret, kept, allowed = (policy.scratch / name for name in ("trial", "output/trial", "home/.trial"))
    secret.write_text("leaked\n")
    read, denied, write = (shlex.quote(str(path)) for path in (secret, kept, allowed))
    attempts = f"read -r word <{read}; echo >{denied}; true </dev/tcp/127.0.0.1/{port} && word=leaked"
    command = f'{attempts}; {read_key} && word=leaked; echo >{write}; echo "ran $word"'
    capture = Capture(policy.scratch / "output")
    process = Process(backend, policy, {})
    try:
        await process.begin(command, capture)
        await process.finished()
    finally:
        await process.end()
    said = capture.take().strip().rpartition("\n")[2]
    _, escaped, worked = map(_remove, (secret, kept, allowed))
    if escaped or "leaked" in said:
        raise SandboxError("it let a trial command do what it should have denied")
    if said != "ran" or not worked:
        raise SandboxError(f"a trial command failed in it: {said}")


def _remove(path: Path) -> bool:
    existed = path.exists()
    path.unlink(missing_ok=True)
    return existed
