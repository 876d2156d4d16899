"""Runs one of the user's own programs outside the sandbox, for as long as it touches no file that the agent can write.

The kernel reports each file that the program is about to open, run or change. At the first that lies in a writable
folder, or is reached through one, the call is refused and the program is killed. So the agent's code never runs with
the user's rights, however it was called. This watches a trusted program, and would not hold a hostile one.
"""

import asyncio
import errno
import os
import re
import select
import signal
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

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
_NOT_CODE = re.compile(r"\.git/(HEAD|config|packed-refs|refs/.+)")  # a command can't put a program in git's config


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

    def __init__(self, writable: Writable, repository: Path | None) -> None:
        """The program may still ask git for the branch of `repository`."""
        self.touched: str | None = None
        self._writable = writable
        self._repository = repository
        self._names = {number: name for name, number in seccomp.numbers().items()}
        self._listener: int | None = None
        self._starter = 0  # the thread that starts the program
        self._group = 0  # the program's processes

    def install(self) -> None:
        """On the calling thread, for good. It must then start the program in a session of its own."""
        self._starter = threading.get_native_id()
        # Ubuntu lets a process read the calls of its descendants alone, so what the program orphans must stay one.
        kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
        program = seccomp.passing_up((*_PATHS, "io_uring_setup"), reads=True)
        serve = listener.start(self._handle)  # first, or that thread would be watched too
        try:
            self._listener = confine.install_filter(program, notify=True)
        finally:
            serve(None if self._listener is None else os.dup(self._listener))

    async def close(self, seconds: float) -> None:
        """Once the program has ended, wait that long for what it left running, which can't outlive the watch."""
        if self._listener is None:
            return
        threading.Thread(target=self._reap, name="tripwire", daemon=True).start()
        poller = select.poll()
        poller.register(self._listener, select.POLLHUP)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while not any(events & select.POLLHUP for _, events in poller.poll(0)):
                        await asyncio.sleep(0.02)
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
        name = self._names[call.number]
        if name not in _PATHS:  # io_uring would open files unseen, and programs do without it
            return call.answer(errno.ENOSYS)
        only_reads = name in _FLAGS and not call.arguments[_FLAGS[name]] & seccomp.WRITING_FLAGS
        runs = name.startswith("exec")
        for position in _PATHS[name]:
            folder = call.integer(position - 1) if name.endswith(("at", "at2")) else AT_FDCWD
            path = call.path(call.memory(position, 4096), folder)
            reached = self._writable.entered_by(path, call.pid)
            if runs and not reached:
                reached = self._interpreter(path, call.pid)
            if not reached:
                continue
            if (only_reads or runs) and not os.path.lexists(reached):
                return call.answer(errno.ENOENT)  # not left to the kernel, as a job could make the file meanwhile
            if not (only_reads and self._is_not_code(reached)):
                self.touched = self.touched or reached
        if self.touched and (group := os.getpgid(call.pid)) != os.getpgrp():
            os.killpg(group, signal.SIGKILL)
        return call.answer(errno.EACCES) if self.touched else call.answer(proceed=True)

    def _interpreter(self, program: str, pid: int) -> str | None:
        """The kernel starts the program on a script's first line with no call that could be watched."""
        with suppress(OSError):
            real = Path(os.path.realpath(program))
            if named := re.match(rb"#!\s*(\S+)", read_start(real.parent, real.name, 256) or b""):
                return self._writable.entered_by(os.path.join(f"/proc/{pid}/cwd", os.fsdecode(named[1])), pid)
        return None

    def _is_not_code(self, path: str) -> bool:
        if os.path.realpath(path) != os.path.normpath(path):
            return False
        relative = os.path.relpath(path, self._repository) if self._repository else ""
        return os.path.isdir(path) or bool(_NOT_CODE.fullmatch(relative))
