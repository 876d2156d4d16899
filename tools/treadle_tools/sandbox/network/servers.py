"""Finds the TCP servers that run on this host, or among one command's processes."""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress

from treadle_tools.disk.open_files import descendants, descriptors
from treadle_tools.sandbox.backend import SandboxError

_NETSTAT = "/usr/sbin/netstat"


def host_ports() -> set[int]:
    return ports_from_netstat() if sys.platform == "darwin" else {port for port, _ in listeners()}


def ports_from_netstat() -> set[int]:
    table = subprocess.run([_NETSTAT, "-an", "-p", "tcp"], capture_output=True, text=True)
    if table.returncode:
        raise SandboxError(f"netstat could not list this machine's servers: {table.stderr.strip()}")
    return {int(port) for port in re.findall(r"\.(\d+)\s+\S+\s+LISTEN", table.stdout)}


def listeners(process: int | str = "self") -> Iterator[tuple[int, int]]:
    """The port and inode of each socket that listens in a process's network namespace."""
    for table in ("tcp", "tcp6"):
        with suppress(FileNotFoundError), open(f"/proc/{process}/net/{table}", "rb") as rows:
            next(rows, None)
            for fields in map(bytes.split, rows):
                if fields[3] != b"0A":  # listeners come first
                    break
                yield int(fields[1][-4:], 16), int(fields[9])


def ports_of(shell: int) -> list[int]:
    """Those that a command's shell and all that it started listen on. Its parent adopts whatever detaches itself."""
    try:
        ports = {f"socket:[{inode}]": port for port, inode in listeners(shell)}
        with open(f"/proc/{shell}/stat", "rb") as stat:
            parent = int(stat.read().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return []  # it has just ended, or this is not Linux
    held = (name for process in descendants(parent) for _, name in descriptors(process)) if ports else ()
    return sorted({ports[name] for name in held if name in ports})
