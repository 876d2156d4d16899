"""Treadle's end of a seccomp filter: a thread that takes each call that the filter passes up, and answers it."""

import ctypes
import errno
import fcntl
import os
import re
import select
import struct
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from queue import SimpleQueue

from treadle_tools.sandbox.backends import seccomp
from treadle_tools.sandbox.launcher import confine, kernel

AT_FDCWD = seccomp.AT_FDCWD
AT_SYMLINK_NOFOLLOW = 0x100
_RECEIVE = 0xC0502100
_REPLY = 0xC0182101
_STILL_WAITING = 0x40082102
_ADD_DESCRIPTOR = 0x40182103
_SET_FLAGS = 0x40082104
_SYNC_WAKE_UP = 1
_SEND = 2
_NOTIFICATION = struct.Struct("QI4xi12x6Q")
_RESPONSE = struct.Struct("QqiI")
_BLANK = bytes(_NOTIFICATION.size)
_PATH_MAX = 4096
_USUAL_PATH = 256


class Memory:
    """Reads the memory of other processes, into one buffer. Each thread needs its own."""

    def __init__(self) -> None:
        self._read = ctypes.CDLL(None, use_errno=True).process_vm_readv
        self._buffer = ctypes.create_string_buffer(_PATH_MAX)
        self._view = memoryview(self._buffer)
        self._here = (ctypes.c_ulong * 2)(ctypes.addressof(self._buffer), _PATH_MAX)
        self._there = (ctypes.c_ulong * 2)()

    def read(self, pid: int, address: int, size: int) -> bytes:
        """Fewer bytes come back if the mapping ends first."""
        self._there[0] = address
        self._there[1] = size
        if (count := self._read(pid, self._here, 1, self._there, 1, 0)) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return self._view[:count].tobytes()


class Syscall:
    """A system call that waits for its answer."""

    __slots__ = ("_memory", "arguments", "id", "listener", "name", "number", "pid", "real_path")

    def __init__(self, listener: int, memory: Memory) -> None:
        self.listener = listener
        self._memory = memory
        self.real_path: bytes | None = None  # stands in for the path in the caller's memory
        self.id, self.pid, self.number, *self.arguments = _NOTIFICATION.unpack(fcntl.ioctl(listener, _RECEIVE, _BLANK))
        self.name = seccomp.NAMES[self.number]

    def integer(self, position: int) -> int:
        return int((self.arguments[position] + 2**31) % 2**32 - 2**31)

    def memory(self, position: int, size: int) -> bytes:
        return self._memory.read(self.pid, self.arguments[position], size)

    def given_path(self, position: int) -> bytes:
        """The path that an argument points to, as it was given."""
        if self.real_path is not None:
            return self.real_path
        name, ended, _ = self._memory.read(self.pid, self.arguments[position], _USUAL_PATH).partition(b"\0")
        return name if ended else self.memory(position, _PATH_MAX).partition(b"\0")[0]

    def path(self, name: bytes, folder: int = AT_FDCWD) -> str:
        """The path as the caller would resolve it."""
        start = f"/proc/{self.pid}/{'cwd' if folder == AT_FDCWD else f'fd/{folder}'}"
        path = os.path.join(start, os.fsdecode(name.partition(b"\0")[0])).removesuffix("/")
        return path.replace("self", str(self.pid), 1) if path.startswith("/proc/self/") else path or "/"

    def status(self, field: str) -> bytes:
        """One of the caller's values in /proc/PID/status."""
        with open(f"/proc/{self.pid}/status", "rb") as status:
            return status.read().partition(f"\n{field}:".encode())[2].split()[0]

    def borrow(self, position: int) -> int:
        """A copy of one of the caller's descriptors."""
        with ExitStack() as stack:
            process = kernel.call("pidfd_open", int(self.status("Tgid")))
            stack.callback(os.close, process)
            fcntl.ioctl(self.listener, _STILL_WAITING, struct.pack("Q", self.id))  # so the number is still its own
            return kernel.call("pidfd_getfd", process, self.integer(position))

    def answer(self, error: int = 0, *, proceed: bool = False) -> None:
        try:
            fcntl.ioctl(self.listener, _REPLY, _RESPONSE.pack(self.id, 0, -error, proceed))
        except OSError:
            return  # it was killed meanwhile

    def answer_with(self, descriptor: int, flags: int, number: int = 0) -> None:
        """Give the caller a copy of this descriptor, with the lowest free number unless one is given."""
        request = struct.pack("Q4I", self.id, _SEND | bool(number), descriptor, number, flags & os.O_CLOEXEC)
        fcntl.ioctl(self.listener, _ADD_DESCRIPTOR, request)


Handler = Callable[[Syscall], None]


def can_listen() -> bool:
    """A process can be under only one listener, and some containers and WSL2 set-ups have taken it."""
    listeners = []

    def trial() -> None:
        with suppress(OSError):
            listeners.append(confine.install_filter(seccomp.passing_up(()), notify=True))

    thread = threading.Thread(target=trial)
    thread.start()
    thread.join()
    for listener in listeners:
        os.close(listener)
    return bool(listeners) and _kernel() >= (5, 8)  # which says when the last caller has gone


def _kernel() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


def start(handle: Handler, stop: "threading.Lock | None" = None) -> Callable[[int | None], None]:
    """Start the thread. Give the result a listener, which is served until the last process under its filter ends.

    Whoever takes the lock `stop` ends that early, with no call left unanswered.
    """
    given: SimpleQueue[int | None] = SimpleQueue()
    threading.Thread(target=lambda: _serve(given.get(), handle, stop), name="seccomp", daemon=True).start()
    return given.put


def attempt(handle: Handler, call: Syscall) -> None:
    """A handler's error becomes the call's."""
    try:
        handle(call)
    except OSError as error:
        call.answer(error.errno or errno.EIO)
    except (ValueError, OverflowError):
        call.answer(errno.EINVAL)


def _serve(listener: int | None, handle: Handler, stop: "threading.Lock | None") -> None:
    if listener is None:
        return
    with suppress(OSError):  # Linux 6.6 can switch straight between the caller and this thread
        fcntl.ioctl(listener, _SET_FLAGS, _SYNC_WAKE_UP)
    poller = select.poll()
    poller.register(listener, select.POLLIN)
    # From Linux 6.11 the wait for a call ends with the last caller, so it needs no poll before it.
    polls_first = stop or _kernel() < (6, 11)
    memory = Memory()
    try:
        while not polls_first or poller.poll()[0][1] & select.POLLIN:
            if stop and not stop.acquire(blocking=False):
                return
            try:
                attempt(handle, Syscall(listener, memory))
            except (FileNotFoundError, InterruptedError):  # the caller was interrupted first, or has gone
                if not polls_first and not poller.poll()[0][1] & select.POLLIN:
                    return
            finally:
                if stop:
                    stop.release()
    finally:
        os.close(listener)
