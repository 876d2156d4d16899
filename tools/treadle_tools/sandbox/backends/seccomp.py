"""Builds the seccomp filter: the system calls that a command is refused, and those that Treadle answers for it."""

import errno
import os
import socket
import struct
from collections.abc import Iterable
from functools import cache

from treadle_tools.sandbox.backend import SandboxError
from treadle_tools.sandbox.launcher.kernel import MACHINE, NUMBERS

_MACHINES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
NAMES = {number: name for name, number in NUMBERS.items()}
_LOAD = 0x20
_AND = 0x54
_IF_EQUAL = 0x15
_IF_AT_LEAST = 0x35
_RETURN = 0x06
_ALLOW = 0x7FFF0000
_NOTIFY = 0x7FC00000
_FAIL = 0x00050000
_DENY = _FAIL | errno.EACCES
_ABSENT = _FAIL | errno.ENOSYS
_ALL = 0xFFFFFFFF
_AF_NETLINK = 16
_AF_VSOCK = 40
_MSG_FASTOPEN = 0x20000000
_TIOCSTI = 0x5412
_TIOCLINUX = 0x541C
_TIOCGPTPEER = 0x5441
AT_FDCWD = -100
OPENS = {"open": 1, "openat": 2}  # with the position of their flags. The path comes just before
TWIN_DESCRIPTORS = range(960, 1024)  # a twin is opened with one of these numbers, so that a filter can tell
UTIMENSAT_BY_NAME = "utimensat by name"  # among the calls to pass up: not those on a descriptor
WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

Test = tuple[int, int, int]  # an argument's position, a mask, and the value that it must then have
FilterRule = tuple[str, list[Test], int]  # the first that matches decides


def numbers() -> dict[str, int]:
    if MACHINE not in _MACHINES:
        raise SandboxError(f"there is no system call filter for {MACHINE} processors")
    return NUMBERS


@cache
def build(*, brokered: bool, datagrams: bool = True, watched: tuple[str, ...] = (), reads: bool = False) -> bytes:
    """`brokered` is for a command on the host's network. `watched` names further calls for Treadle to answer.

    With `reads`, it also answers those that open a file only to read it.
    """
    # io_uring would carry calls past this filter, the keyrings hold credentials, and vsock leads to a VM's host.
    absent = ("io_uring_setup", "add_key", "keyctl", "request_key")
    rules: list[FilterRule] = [(name, [], _ABSENT) for name in absent]
    rules.append(("socket", [(0, _ALL, _AF_VSOCK)], _DENY))
    rules += [("ioctl", [(1, _ALL, request)], _DENY) for request in (_TIOCSTI, _TIOCLINUX)]
    if not datagrams:  # each one names its own address, which no filter can read
        kinds = (socket.SOCK_DGRAM, socket.SOCK_RAW)
        local: list[list[Test]] = [[(0, _ALL, socket.AF_UNIX), (1, 0xF, kind)] for kind in kinds]
        rules += [(name, tests, _DENY) for name in ("socket", "socketpair") for tests in local]
    if brokered:
        rules += [
            ("socket", [(0, _ALL, socket.AF_UNIX)], _ALLOW),
            ("socket", [(0, _ALL, _AF_NETLINK), (2, _ALL, 0)], _ALLOW),  # lists the interfaces
            ("ioctl", [(1, _ALL, _TIOCGPTPEER)], _ABSENT),  # so a new terminal is opened by its path
        ]
        # A folder that is opened by its path may be /tmp. Those that a walk opens from their parent need not wait.
        folder = (os.O_DIRECTORY | os.O_PATH, os.O_DIRECTORY)
        rules += [("open", [(1, *folder)], _NOTIFY), ("openat", [(0, _ALL, _ALL & AT_FDCWD), (2, *folder)], _NOTIFY)]
        # TCP Fast Open connects without calling connect.
        flags = {"sendto": 3, "sendmsg": 2, "sendmmsg": 3}
        rules += [(name, [(position, _MSG_FASTOPEN, _MSG_FASTOPEN)], _DENY) for name, position in flags.items()]
        watched += ("socket", "listen", "connect")
    if reads:
        is_twin = (0, _ALL & -len(TWIN_DESCRIPTORS), TWIN_DESCRIPTORS.start)
        rules += [("fstat", [is_twin], _NOTIFY), ("newfstatat", [is_twin], _NOTIFY)]
    return _assemble([*rules, *_passing_up(watched, reads)])


@cache
def passing_up(names: tuple[str, ...], *, reads: bool = False) -> bytes:
    """A filter that refuses nothing, and only has Treadle answer these calls."""
    return _assemble(_passing_up(names, reads))


def _passing_up(names: tuple[str, ...], reads: bool) -> list[FilterRule]:
    unwatched = os.O_DIRECTORY if reads else 0
    reading: list[FilterRule] = [
        (name, [(at, WRITING_FLAGS | unwatched, unwatched)], _ALLOW) for name, at in OPENS.items()
    ]
    by_name: list[FilterRule] = [("utimensat", [(1, _ALL, 0)], _ALLOW), ("utimensat", [], _NOTIFY)]
    passed: list[FilterRule] = [(name, [], _NOTIFY) for name in dict.fromkeys(names)]
    return [*reading, *passed, *(by_name if UTIMENSAT_BY_NAME in names else ())]


def _assemble(rules: Iterable[FilterRule]) -> bytes:
    known = numbers()
    # Another instruction set (i386, x32) numbers its calls differently, so it gets none.
    code = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 0, 2, _MACHINES[MACHINE]), (_LOAD, 0, 0, 0)]
    code += [(_IF_AT_LEAST, 0, 1, 0x40000000), (_RETURN, 0, 0, _ABSENT)]
    for name, tests, action in rules:
        if name in known:
            code += [(_LOAD, 0, 0, 0), (_IF_EQUAL, 0, 3 * len(tests) + 1, known[name])]
            for done, (position, mask, value) in enumerate(tests, 1):
                code += [(_LOAD, 0, 0, 16 + 8 * position), (_AND, 0, 0, mask)]
                code.append((_IF_EQUAL, 0, 3 * (len(tests) - done) + 1, value))
            code.append((_RETURN, 0, 0, action))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in [*code, (_RETURN, 0, 0, _ALLOW)])
