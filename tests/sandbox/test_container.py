"""Treadle in a container, whose seccomp profile withholds namespaces, mounts and other processes' descriptors."""

import errno
import os
import struct
import subprocess
import sys

import pytest

from support.command import COMMAND
from support.shells import landlock_abi
from treadle_tools.sandbox.launcher import confine

pytestmark = [pytest.mark.linux, pytest.mark.skipif(landlock_abi(None) < confine.OLDEST_ABI, reason="needs Landlock")]

_ARM = os.uname().machine == "aarch64"
UNSHARE, SETNS, MOUNT, CLONE = (97, 268, 40, 220) if _ARM else (272, 308, 165, 56)
OPEN_TREE, CLONE3, PIDFD_GETFD = 428, 435, 438
NEW_NAMESPACES = 0x7E020000
LOAD, IF_EQUAL, IF_ANY_BIT, RETURN, FAIL, ALLOW = 0x20, 0x15, 0x45, 0x06, 0x50000, 0x7FFF0000


def as_in_a_container():
    refused = dict.fromkeys((UNSHARE, SETNS, MOUNT, OPEN_TREE, PIDFD_GETFD), errno.EPERM) | {CLONE3: errno.ENOSYS}
    code = [(LOAD, 0, 0, 0)]
    for number, error in refused.items():
        code += [(IF_EQUAL, 0, 1, number), (RETURN, 0, 0, FAIL | error)]
    code += [(IF_EQUAL, 0, 3, CLONE), (LOAD, 0, 0, 16), (IF_ANY_BIT, 0, 1, NEW_NAMESPACES)]
    code += [(RETURN, 0, 0, FAIL | errno.EPERM), (RETURN, 0, 0, ALLOW)]
    confine.install_filter(b"".join(struct.pack("HBBI", *step) for step in code), notify=False)


def run(machine, *argv):
    done = subprocess.run(argv, env=machine.env, preexec_fn=as_in_a_container, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_self_test_passes_on_landlock_without_namespaces(machine):
    assert "landlock (mounts: no, write log: yes)" in run(machine, COMMAND, "doctor", "--self-test")


def test_the_canaries_and_ordinary_work_pass(machine):
    files = [f"{os.path.dirname(__file__)}/test_{name}.py" for name in ("canaries", "ordinary_work", "tmp")]
    options = ["-p", "no:cacheprovider", f"--basetemp={machine.folder}/t", "-k", "landlock and not abi3"]
    machine.env["REQUIRE_SANDBOX_TIERS"] = "1"
    assert " passed" in run(machine, sys.executable, "-m", "pytest", "-q", *options, *files)
