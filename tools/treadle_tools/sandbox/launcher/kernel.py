"""Linux system calls that Python does not wrap."""

import ctypes
import os

PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 36, 38

# What root keeps, so that it can work in a folder that someone else owns, and unpack archives: CAP_CHOWN,
# CAP_DAC_OVERRIDE and CAP_FOWNER. None of them gets past a read-only mount or Landlock.
ROOT_KEEPS = (0, 1, 3)

_ARM = os.uname().machine == "aarch64"
_NUMBERS = {
    "capget": 90 if _ARM else 125,
    "capset": 91 if _ARM else 126,
    "clone": 220 if _ARM else 56,
    "fstat": 80 if _ARM else 5,
    "memfd_create": 279 if _ARM else 319,
    "mount": 40 if _ARM else 165,
    "prctl": 167 if _ARM else 157,
    "renameat2": 276 if _ARM else 316,
    "seccomp": 277 if _ARM else 317,
    "unshare": 97 if _ARM else 272,
    "connect": 203 if _ARM else 42,
    "open_tree": 428,
    "move_mount": 429,
    "pidfd_open": 434,
    "pidfd_getfd": 438,
    "mount_setattr": 442,
    "landlock_create_ruleset": 444,
    "landlock_add_rule": 445,
    "landlock_restrict_self": 446,
}
_syscall = ctypes.CDLL(None, use_errno=True).syscall


def call(name: str, *arguments: object) -> int:
    values = [ctypes.c_long(value) if isinstance(value, int) else value for value in (_NUMBERS[name], *arguments)]
    result: int = _syscall(*values, *[None] * (7 - len(values)))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def prctl(option: int, value: int) -> None:
    call("prctl", option, value)


def words(*values: int) -> bytes:
    """A C structure of 64-bit fields."""
    return b"".join(value.to_bytes(8, "little") for value in values)


def capabilities() -> int:
    sets = ctypes.create_string_buffer(24)
    call("capget", words(0x20080522), sets)
    return int.from_bytes(sets.raw[:4], "little")


def keep_capabilities(mask: int) -> None:
    call("capset", words(0x20080522), words(mask | mask << 32, 0, 0))


def is_administrator() -> bool:
    """Whether namespaces can be made without a user namespace, in which others' files would be out of reach."""
    return os.geteuid() == 0 and bool(capabilities() & 1 << 21)
