"""Puts Landlock and the seccomp filter on this process, for good."""

import ctypes
import errno
import os
import stat

from treadle_tools.sandbox.launcher.kernel import (
    PR_SET_NO_NEW_PRIVS,
    ROOT_KEEPS,
    call,
    capabilities,
    keep_capabilities,
    prctl,
    words,
)

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _MAKE_CHAR, _MAKE_BLOCK = 1, 2, 4, 8, 1 << 6, 1 << 11
_TRUNCATE, _RESOLVE_UNIX = 1 << 14, 1 << 16
_FILES = (1 << 15) - 1  # every right up to ABI 3
_ON_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _RESOLVE_UNIX
_RIGHTS = {
    "list": _READ_DIR,
    "read": _EXECUTE | _READ_FILE | _READ_DIR,
    "write": _FILES & ~(_MAKE_CHAR | _MAKE_BLOCK) | _RESOLVE_UNIX,
}
_NEW_LISTENER = 8
_WAIT_KILLABLE = 32  # a call that Treadle has begun to answer is not restarted by a signal: it may have taken effect
OLDEST_ABI, SCOPES_ABI, UNIX_ABI = 3, 6, 9

PathRule = tuple[str, str, int]  # a path, a level of access, and the inode that must be there, or 0 for any


def abi() -> int:
    try:
        return call("landlock_create_ruleset", 0, 0, 1)
    except OSError:
        return 0


def apply(version: int, rules: list[PathRule], program: bytes, *, notify: bool) -> int:
    """With `notify`, returns the descriptor on which the filter reports calls."""
    with open("/proc/self/oom_score_adj", "wb", buffering=0) as score:  # the shell will not be allowed to
        score.write(b"1000")
    ruleset = _ruleset(version, rules) if version >= OLDEST_ABI else None  # only namespaces come here without one
    prctl(PR_SET_NO_NEW_PRIVS, 1)  # which also stops root from regaining capabilities at exec
    keep_capabilities(capabilities() & sum(1 << number for number in ROOT_KEEPS) if os.geteuid() == 0 else 0)
    if ruleset is not None:
        call("landlock_restrict_self", ruleset, 0)
    return install_filter(program, notify=notify)


def _ruleset(version: int, rules: list[PathRule]) -> int:
    handled = _FILES | (_RESOLVE_UNIX if version >= UNIX_ABI else 0)
    scopes = 3 if version >= SCOPES_ABI else 0  # abstract sockets, and signals
    ruleset = call("landlock_create_ruleset", words(handled, 0, scopes), 24, 0)
    for path, level, inode in rules:
        try:
            target = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue
        mode, found, *_ = os.fstat(target)
        rights = _RIGHTS[level] & (handled if stat.S_ISDIR(mode) else handled & _ON_A_FILE)
        if rights and not stat.S_ISLNK(mode) and inode in (0, found):
            call("landlock_add_rule", ruleset, 1, words(rights, target), 0)
        os.close(target)
    return ruleset


def install_filter(program: bytes, *, notify: bool) -> int:
    """On the calling thread alone, and what it starts. Fails with EBUSY if `notify` is taken, as under some WSL2."""
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    code = ctypes.create_string_buffer(program)
    header = words(len(program) // 8, ctypes.addressof(code))
    try:
        return call("seccomp", 1, _NEW_LISTENER | _WAIT_KILLABLE if notify else 0, header)
    except OSError as error:
        if not notify or error.errno != errno.EINVAL:
            raise
        return call("seccomp", 1, _NEW_LISTENER, header)  # before Linux 5.19
