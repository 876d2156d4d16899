"""Answers a command that opens a secret file with its twin, where no mount covers the file.

That is always so without namespaces, and with them once the file is made or replaced under a running job. It stops
accidents and plain attempts: a thread that changed the path after Treadle had read it would get by.
"""

import ctypes
import errno
import os
import stat
import time
from contextlib import suppress
from pathlib import Path

from treadle_tools.sandbox.backends import seccomp
from treadle_tools.sandbox.backends.listener import AT_FDCWD, Handler, Syscall
from treadle_tools.sandbox.backends.write_calls import proceed
from treadle_tools.sandbox.launcher import kernel
from treadle_tools.sandbox.policy import Policy
from treadle_tools.sandbox.writes import WriteLog

_STATS = {"fstat": 1, "newfstatat": 2}  # with the position of the result
_STAT_BYTES = 128 if kernel.MACHINE == "aarch64" else 144
_CLOCK_SLACK_NS = 2 * 10**9  # some disks keep coarse times


def needed(policy: Policy) -> bool:
    return policy.lasting or bool(policy.twins) or "secret" in policy.rules.values()


def for_job(policy: Policy, log: WriteLog) -> Handler:
    """For a tier with mounts, whose own set-up must see the real files."""
    if not policy.lasting:
        return proceed
    serve = serving_twins(log, proceed)
    return lambda call: serve(call) if log.recording else proceed(call)


def serving_twins(log: WriteLog, then: Handler) -> Handler:
    policy = log.policy
    began = time.time_ns() - _CLOCK_SLACK_NS
    served: dict[str, os.stat_result] = {}  # for each twin, the file that it last stood for
    secret = {path for path, level in policy.rules.items() if level == "secret"} | policy.twins.keys()
    by_path = {str(path): str(policy.twins.get(path, policy.cover)) for path in secret}
    folders = tuple(f"{path}/" for path in secret if os.path.isdir(policy.real(path)))
    by_inode = {}  # for one that has since been moved or linked
    for path in secret:
        with suppress(OSError):
            status = os.stat(policy.real(path))
            by_inode[status.st_dev, status.st_ino, status.st_mtime_ns] = by_path[str(path)]

    def handle(call: Syscall) -> None:
        if call.name in _STATS:
            return _stat_as_original(call, served)
        if call.name not in seccomp.OPENS:
            return then(call)
        at = seccomp.OPENS[call.name] - 1
        try:
            flags = call.arguments[at + 1]
            path, status = _target(call, call.integer(0) if at else AT_FDCWD, at)
        except (OSError, OverflowError):  # the kernel will refuse the call too
            return call.answer(proceed=True)
        twin = by_path.get(path) or by_inode.get((status.st_dev, status.st_ino, status.st_mtime_ns))
        if path.startswith(folders) and policy.level(Path(path)) == "secret":
            closed = next(filter(path.startswith, folders))
            twin = f"{os.path.realpath(by_path[closed[:-1]])}/{path.removeprefix(closed)}"  # a tracked file has one
            if not os.path.isfile(twin) or os.path.realpath(twin) != twin:
                return call.answer(errno.EACCES)
        if not twin and policy.late_twin and status.st_ctime_ns > began and stat.S_ISREG(status.st_mode):
            late = None if log.wrote(path) else policy.late_twin(policy.real(Path(path)))
            twin = str(late) if late else None
        if not twin or flags & (os.O_PATH | os.O_DIRECTORY) or f"{path}/" in folders:
            return then(call)
        if flags & seccomp.WRITING_FLAGS:
            return call.answer(errno.EROFS)
        served[twin] = status
        with open(twin, "rb", buffering=0) as file:
            with suppress(OSError):  # its limit on descriptors may be lower
                return call.answer_with(file.fileno(), flags, _free_number(call))
            return call.answer_with(file.fileno(), flags)

    return handle


def _free_number(call: Syscall) -> int:
    """0 if the caller has so many files open that one of its threads might take the same number meanwhile."""
    taken = {*map(int, os.listdir(f"/proc/{call.pid}/fd"))}
    free = [number for number in seccomp.TWIN_DESCRIPTORS if number not in taken]
    return free[-1] if free and len(taken) < seccomp.TWIN_DESCRIPTORS.start // 2 else 0


def _stat_as_original(call: Syscall, served: dict[str, os.stat_result]) -> None:
    """Give an open twin the device and inode of its original, or `cp` would think that the file had been replaced."""
    with suppress(OSError, KeyError):
        twin = os.readlink(f"/proc/{call.pid}/fd/{call.integer(0)}")
        original = served[twin]
        result = ctypes.create_string_buffer(_STAT_BYTES)
        with open(twin, "rb") as file, open(f"/proc/{call.pid}/mem", "r+b", buffering=0) as memory:
            kernel.call("fstat", file.fileno(), result)
            identity = kernel.words(original.st_dev, original.st_ino)
            os.pwrite(memory.fileno(), identity + result.raw[len(identity) :], call.arguments[_STATS[call.name]])
        return call.answer()
    return call.answer(proceed=True)


def _target(call: Syscall, folder: int, position: int) -> tuple[str, os.stat_result]:
    name = call.given_path(position)
    if name.startswith(b"/proc/self/") or not name.startswith(b"/"):
        named = call.path(name, folder)
    else:
        named = f"/proc/{call.pid}/root{os.fsdecode(name)}"
    found = os.open(named, os.O_PATH)
    try:
        return os.readlink(f"/proc/self/fd/{found}"), os.fstat(found)
    finally:
        os.close(found)
