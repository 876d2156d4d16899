"""Parses a stranger's document in a process of its own, where it can be stopped and can't use up the memory.

A few kilobytes of HTML or PDF can be made to take gigabytes, inside one call of a library.
"""

import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pkgutil import resolve_name
from typing import IO, Any, TypeVar

from treadle_tools.output import ToolError

MAX_MEMORY = 1 << 30
_MAX_CPU_SECONDS = 60  # in case the parent is killed first
T = TypeVar("T")


def parse_isolated(
    parse: Callable[..., T], file: IO[bytes] | bytes, *arguments: object, check: Callable[[], None]
) -> T:
    """Returns `parse(file, *arguments)`, or raises its ToolError. All else travels as JSON. Blocks."""
    if isinstance(file, bytes):
        with tempfile.TemporaryFile() as saved:
            saved.write(file)
            saved.flush()
            return parse_isolated(parse, saved, *arguments, check=check)
    job = json.dumps([MAX_MEMORY, f"{parse.__module__}:{parse.__name__}", *arguments])
    argv = [sys.executable, "-P", "-m", __name__, job]
    with subprocess.Popen(argv, stdin=file, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        try:
            while True:
                check()
                with suppress(subprocess.TimeoutExpired):
                    printed, _ = child.communicate(timeout=0.1)
                    break
        finally:
            child.kill()
    if child.returncode:
        raise ToolError(f"That could not be converted to text within {MAX_MEMORY >> 20} MB of memory.")
    reply: dict[str, Any] = json.loads(printed)
    if "error" in reply:
        raise ToolError(reply["error"])
    value: T = reply["value"]
    return value


def _serve(memory: int, name: str, *arguments: object) -> None:
    limits = {resource.RLIMIT_AS: memory, resource.RLIMIT_CPU: _MAX_CPU_SECONDS, resource.RLIMIT_CORE: 0}
    for kind, limit in limits.items():
        with suppress(ValueError, OSError):  # it is lower already, or macOS doesn't take it
            resource.setrlimit(kind, (limit, limit))
    sys.stdin.buffer.seek(0)
    try:
        reply = {"value": resolve_name(name)(sys.stdin.buffer, *arguments)}
    except ToolError as error:
        reply = {"error": str(error)}
    json.dump(reply, sys.stdout)


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))
