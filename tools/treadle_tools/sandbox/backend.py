"""What the shell needs of a back end."""

import asyncio
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from treadle_tools.output import ToolError
from treadle_tools.sandbox.policy import Policy
from treadle_tools.sandbox.writes import WriteLog


class SandboxError(ToolError):
    """The sandbox could not be set up."""


@dataclass(frozen=True)
class ProcessTree:
    """A process and everything that it starts."""

    exited: asyncio.Future[int]
    kill: Callable[[], None]
    writes: WriteLog | None = None  # where the back end keeps one
    begin: Callable[[str], None] = lambda command: None  # told just before the process gets its command


class Backend(ABC):
    """One way to have the kernel hold a process to a `Policy`."""

    name: str
    weaker = ""
    protects = True  # whether it can keep a path inside the workspace read-only
    namespaces = False  # whether the session has mounts and a loopback of its own
    logs_writes = False  # whether the kernel tells it which paths a command changes
    variant: object = None  # part of the cache key for this back end's self-test
    join: Sequence[str] = ()  # a command that runs its arguments on that loopback, if there is one

    @abstractmethod
    async def start(self, root: Path) -> None: ...

    @abstractmethod
    def spawn(self, policy: Policy, argv: list[str], env: dict[str, str], stdin: int, output: int) -> ProcessTree: ...

    @abstractmethod
    async def close(self) -> None: ...

    def surroundings(self, policy: Policy) -> object:
        """Part of the cache key for a spare sandbox, beside its policy. The spare is dropped if this changes."""
        return policy.writes or policy.session_files()

    def has_in_tmp(self, path: Path) -> bool:
        """Whether this path in the machine's real /tmp is, for now, the session's own."""
        return False

    async def new_socket(self, family: int) -> socket.socket:
        """A new TCP socket on the loopback that commands use."""
        return socket.socket(family)

    async def overlay(self, lower: Path, upper: Path, work: Path, place: Path, *between: Path) -> int:
        """Mount an overlay that only this session's commands see, and return it, open. Call it before `settle`."""
        raise OSError("an overlay needs namespaces")

    def refresh_overlays(self) -> None:  # noqa: B027
        """Have them forget what they have seen of their lower folders."""

    def admit(self, port: int) -> None:  # noqa: B027
        """Let commands reach this port, where they share the host's loopback."""

    def withdraw(self, port: int) -> None:  # noqa: B027
        """Take back what `admit` allowed."""

    def settle(self) -> None:  # noqa: B027
        """Start-up is over: let go of what only it needed."""
