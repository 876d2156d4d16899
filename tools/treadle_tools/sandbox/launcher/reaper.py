"""Runs one command, then ends all that it started: when it exits, when Treadle says so, or when Treadle dies."""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import select
import sys

from treadle_tools.sandbox.launcher import wire

if sys.platform == "linux":
    from treadle_tools.sandbox.launcher import confine, kernel, namespaces

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def start(control: _socket.socket, stdin: int, output: int, *, isolated: bool) -> None:
    if namespaces.fork() if isolated else os.fork():
        return
    try:
        header = control.recv(4, _socket.MSG_WAITALL)
        request = marshal.loads(control.recv(int.from_bytes(header), _socket.MSG_WAITALL))
        for descriptor, place in ((stdin, 0), (output, 1), (output, 2)):
            os.dup2(descriptor, place)
        os.close(stdin)
        os.close(output)
        control.send(bytes([_supervise(control, request, isolated)]))
    except BaseException as error:
        os.write(2, f"{error}\n".encode(errors="replace"))
    finally:
        os._exit(0)


def _supervise(control: _socket.socket, request: "dict[str, Any]", isolated: bool) -> int:
    if isolated:
        namespaces.furnish(request["mounts"], network=request["writes"])
    elif sys.platform == "linux":
        kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    _signal.signal(_signal.SIGCHLD, lambda *_: None)
    if not (shell := os.fork()):
        _become_shell(control, request)
    os.close(0)
    try:
        while control.fileno() not in select.select([control.fileno(), woken], [], [])[0]:
            os.read(woken, 4096)
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == shell:
                    code = os.waitstatus_to_exitcode(child[1])
                    return code if code >= 0 else 128 - code
        return 128 + int(_signal.SIGKILL)
    finally:
        if not isolated:  # the first process of a PID namespace takes the rest with it
            _end_descendants(shell)


def _become_shell(control: _socket.socket, request: "dict[str, Any]") -> None:
    os.setsid()
    os.chdir(request["cwd"])
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores these, and the shell would inherit that
        _signal.signal(number, _signal.SIG_DFL)
    if "rules" in request:
        listener = confine.apply(request["abi"], request["rules"], request["filter"], notify=request["notify"])
        if request["notify"]:
            wire.send(control, b".", [listener])
    os.execve(request["argv"][0], request["argv"], request["env"])


def _end_descendants(shell: int) -> None:
    """Freeze them all before killing any, or a command that forks without end would fill each place as it came free."""
    _send(-shell, _signal.SIGSTOP)
    while True:
        frozen: set[int] = set()
        while _freeze(frozen):
            pass
        _send(-shell, _signal.SIGKILL)
        if not sum(_send(process, _signal.SIGKILL) for process in frozen):
            return
        try:
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return


def _freeze(frozen: set[int]) -> bool:
    """Returns whether it found any more."""
    known, pending = len(frozen), _children(os.getpid())
    while pending:
        if _send(process := pending.pop(), _signal.SIGSTOP):
            frozen.add(process)
            pending += _children(process)
    return len(frozen) > known


def _send(target: int, signal: int) -> bool:
    try:
        os.kill(target, signal)
    except OSError:
        return False
    return True


def _children(process: int) -> list[int]:
    children: list[int] = []
    try:
        for thread in os.listdir(f"/proc/{process}/task"):
            with open(f"/proc/{process}/task/{thread}/children", "rb") as listing:
                children += map(int, listing.read().split())
    except OSError:
        pass  # it has just ended, or this is not Linux
    return children
