"""Linux system calls that Python does not wrap."""

import ctypes
import os

PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 36, 38

# What root keeps, so that it can work in a folder that someone else owns, and unpack archives: CAP_CHOWN,
# CAP_DAC_OVERRIDE and CAP_FOWNER. None of them gets past a read-only mount or Landlock.
ROOT_KEEPS = (0, 1, 3)

MACHINE = os.uname().machine
_TABLE: "dict[str, tuple[int, int | None]]" = {  # on x86-64, and on arm64, which lacks some
    "add_key": (248, 217),
    "capget": (125, 90),
    "capset": (126, 91),
    "chmod": (90, None),
    "chown": (92, None),
    "clone": (56, 220),
    "connect": (42, 203),
    "creat": (85, None),
    "execve": (59, 221),
    "execveat": (322, 281),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "fremovexattr": (199, 16),
    "fsetxattr": (190, 7),
    "fstat": (5, 80),
    "futimesat": (261, None),
    "io_uring_setup": (425, 425),
    "ioctl": (16, 29),
    "keyctl": (250, 219),
    "landlock_add_rule": (445, 445),
    "landlock_create_ruleset": (444, 444),
    "landlock_restrict_self": (446, 446),
    "lchown": (94, None),
    "link": (86, None),
    "linkat": (265, 37),
    "listen": (50, 201),
    "lremovexattr": (198, 15),
    "lsetxattr": (189, 6),
    "memfd_create": (319, 279),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "mount": (165, 40),
    "mount_setattr": (442, 442),
    "move_mount": (429, 429),
    "newfstatat": (262, 79),
    "open": (2, None),
    "open_tree": (428, 428),
    "openat": (257, 56),
    "openat2": (437, 437),
    "pidfd_getfd": (438, 438),
    "pidfd_open": (434, 434),
    "prctl": (157, 167),
    "removexattr": (197, 14),
    "removexattrat": (466, 466),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "request_key": (249, 218),
    "rmdir": (84, None),
    "seccomp": (317, 277),
    "sendmmsg": (307, 269),
    "sendmsg": (46, 211),
    "sendto": (44, 206),
    "setxattr": (188, 5),
    "setxattrat": (463, 463),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "truncate": (76, 45),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "unshare": (272, 97),
    "utime": (132, None),
    "utimensat": (280, 88),
    "utimes": (235, None),
}
NUMBERS = {name: number for name, row in _TABLE.items() if (number := row[MACHINE == "aarch64"]) is not None}
_syscall = ctypes.CDLL(None, use_errno=True).syscall


def call(name: str, *arguments: object) -> int:
    values = [ctypes.c_long(value) if isinstance(value, int) else value for value in (NUMBERS[name], *arguments)]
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
