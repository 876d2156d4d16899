"""Runs one of the user's own programs outside the sandbox, and stops it before it can run the agent's code.

The kernel reports each file that the program is about to open, run or change. Where that file is one that the agent can
write, or is reached through one, the caller's judge decides whether the program goes on or is killed. This watches a
trusted program, and would not hold a hostile one.
"""

import asyncio
import errno
import os
import re
import select
import signal
import stat
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal

from treadle_tools.disk.safe_path import read_start
from treadle_tools.sandbox.backends import listener, seccomp
from treadle_tools.sandbox.backends.listener import AT_FDCWD, Syscall
from treadle_tools.sandbox.launcher import confine, kernel

_MAX_LINKS = 40
# The positions of each call's paths. Where its name ends in "at" or "at2", a folder's descriptor comes before each.
_PATHS = {
    **dict.fromkeys(("open", "creat", "execve", "mkdir", "rmdir", "unlink", "truncate", "chmod"), (0,)),
    **dict.fromkeys(("openat", "openat2", "execveat", "mkdirat", "unlinkat", "fchmodat", "fchmodat2", "symlink"), (1,)),
    **dict.fromkeys(("link", "rename"), (0, 1)),
    **dict.fromkeys(("linkat", "renameat", "renameat2"), (1, 3)),
    "symlinkat": (2,),
}
_FLAGS = {"open": 1, "openat": 2}

Use = Literal["read", "run", "change", "miss"]  # the last is a try to read or run a file that is not there
Verdict = Literal["allow", "hide", "stop"]  # a hidden file seems not to exist


@cache
def is_available() -> bool:
    return sys.platform == "linux" and os.uname().machine in ("x86_64", "aarch64") and listener.can_listen()


class Writable:
    """The files and folders that the agent can write."""

    def __init__(self, paths: Iterable[Path]) -> None:
        real = [os.path.realpath(path) for path in paths]
        self._folders = tuple(os.path.join(path, "") for path in real)
        self._files = {path for path in real if not os.path.isdir(path)}

    def entered_by(self, path: str, pid: int | None = None) -> str | None:
        """The path from where it leads in among them, for that process. No link of the agent's is followed."""
        current = ""
        parts = path.split("/")[::-1]
        links = 0
        while parts and links <= _MAX_LINKS:
            part = parts.pop()
            if part in ("", ".", ".."):
                current = current.rpartition("/")[0] if part == ".." else current
                continue
            is_self = pid and current == "/proc" and part in ("self", "thread-self")
            step = f"{current}/{pid if is_self else part}"
            if step.startswith(self._folders) or step in self._files:
                return "/".join([step, *reversed(parts)])
            try:
                target = os.readlink(step)
            except OSError:
                current = step
                continue
            links += 1
            parts += reversed(target.split("/"))
            current = "" if target.startswith("/") else current
        return None


class Tripwire:
    """The watch over one program and all that it starts. `touched` is the path at which it was stopped, if it was."""

    def __init__(self, writable: Writable, judge: Callable[[str, Use], Verdict]) -> None:
        """`judge` is called on another thread, for each use of one of the agent's files."""
        self.touched: str | None = None
        self.needs_privileges = False  # it ran a program such as sudo, which gets none under a watch
        self._writable = writable
        self._judge = judge
        self._listener: int | None = None
        self._starter = 0  # the thread that starts the program
        self._stop = threading.Lock()
        self._group = 0  # the program's processes

    def install(self) -> None:
        """On the calling thread, for good. It must then start the program in a session of its own."""
        self._starter = threading.get_native_id()
        # Ubuntu lets a process read the calls of its descendants alone, so what the program orphans must stay one.
        kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
        program = seccomp.passing_up((*_PATHS, "io_uring_setup"), reads=True)
        serve = listener.start(self._handle, self._stop)  # first, or that thread would be watched too
        try:
            self._listener = confine.install_filter(program, notify=True)
        finally:
            serve(None if self._listener is None else os.dup(self._listener))

    async def close(self, seconds: float, *, release: bool = False) -> None:
        """Once the program has ended, wait that long for what it left running.

        What outlasts Treadle can open no more files, unless it is released from the watch.
        """
        if self._listener is None:
            return
        threading.Thread(target=self._reap, name="tripwire", daemon=True).start()
        try:
            async with asyncio.timeout(seconds):
                while not _has_ended(self._listener, 0):
                    await asyncio.sleep(0.02)
        except TimeoutError:
            if release:
                # A call that this process had taken up as it exited would never be answered.
                await asyncio.to_thread(self._stop.acquire, timeout=1)
                quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                start([sys.executable, "-Pm", __name__], None, stdin=self._listener, cwd="/", **quiet)
        finally:
            os.close(self._listener)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while self._group:
                os.waitpid(-self._group, 0)

    def _handle(self, call: Syscall) -> None:
        if call.pid == self._starter:
            return call.answer(proceed=True)
        self._group = self._group or call.pid
        name = call.name
        if name not in _PATHS:  # io_uring would open files unseen, and programs do without it
            return call.answer(errno.ENOSYS)
        only_reads = name in _FLAGS and not call.arguments[_FLAGS[name]] & seccomp.WRITING_FLAGS
        use: Use = "read" if only_reads else "run" if name.startswith("exec") else "change"
        for position in _PATHS[name]:
            folder = call.integer(position - 1) if name.endswith(("at", "at2")) else AT_FDCWD
            path = call.path(call.memory(position, 4096), folder)
            paths = [path, *_interpreter(path, call.pid)] if use == "run" else [path]
            self.needs_privileges |= use == "run" and _is_privileged(path)
            for reached in filter(None, (self._writable.entered_by(path, call.pid) for path in paths)):
                is_missing = use != "change" and not os.path.exists(reached)
                verdict = self._judge(reached, "miss" if is_missing else use)
                if is_missing or verdict == "hide":  # not left to the kernel, as a job could make the file meanwhile
                    return call.answer(errno.ENOENT)
                if verdict == "stop":
                    self.touched = self.touched or reached
        if self.touched and (group := os.getpgid(call.pid)) != os.getpgrp():
            os.killpg(group, signal.SIGKILL)
        return call.answer(errno.EACCES) if self.touched else call.answer(proceed=True)


def start(
    argv: Sequence[str], tripwire: Tripwire | None, **options: Any
) -> tuple[subprocess.Popen[bytes], asyncio.Future[int]]:
    """Start a program in a session of its own. Returns it, and its exit code to come. `options` are Popen's."""

    def spawn() -> subprocess.Popen[bytes]:
        if tripwire:
            tripwire.install()
        # A group rules out vfork, during which early 3.11 keeps the GIL that the tripwire needs.
        group = os.getgid() if sys.version_info < (3, 12) else None
        return subprocess.Popen(argv, start_new_session=True, group=group, **options)

    if tripwire:
        _load_what_popen_needs()
    with ThreadPoolExecutor(1, "start") as thread:  # a new one, as a tripwire can't be taken off it
        process = thread.submit(spawn).result()
    ended: Future[int] = Future()
    ended.set_running_or_notify_cancel()
    threading.Thread(target=lambda: ended.set_result(process.wait()), name="wait", daemon=True).start()
    return process, asyncio.wrap_future(ended)


@cache
def _load_what_popen_needs() -> None:
    """A lazy import on the watched thread would wait for the tripwire, while holding a lock that the tripwire needs."""
    subprocess.run(["/bin/sh", "-c", ""], input=b"", stdout=subprocess.PIPE, cwd="/", env={}, check=False)


def signal_all(process: subprocess.Popen[bytes], number: int) -> None:
    """The program and all that it started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)


def _has_ended(watch: int, milliseconds: int | None) -> bool:
    poller = select.poll()
    poller.register(watch, select.POLLHUP)
    return bool(poller.poll(milliseconds))


def _interpreter(program: str, pid: int) -> list[str]:
    """The kernel starts the program on a script's first line with no call that could be watched."""
    real = Path(os.path.realpath(program))
    named = re.match(rb"#!\s*(\S+)", read_start(real.parent, real.name, 256) or b"")
    return [os.path.join(f"/proc/{pid}/cwd", os.fsdecode(named[1]))] if named else []


def _is_privileged(program: str) -> bool:
    with suppress(OSError):
        is_setuid = os.stat(program).st_mode & stat.S_ISUID
        return bool(is_setuid) or (sys.platform == "linux" and "security.capability" in os.listxattr(program))
    return False


if __name__ == "__main__":  # takes over a watch, given as stdin, and lets every call through
    listener.start(lambda call: call.answer(proceed=True))(os.dup(0))
    _has_ended(0, None)
