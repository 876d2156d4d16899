"""What the shell needs of a back end."""

import shutil
import socket
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

from treadle_tools.sandbox.launch import Launcher, ProcessTree, SandboxError
from treadle_tools.sandbox.policy import Policy

__all__ = ["Backend", "ProcessTree", "SandboxError", "with_tmpdir"]


class Backend(ABC):
    """One way to have the kernel hold a process to a `Policy`."""

    name: str
    weaker = ""
    protects = True  # whether it can keep a path inside the workspace read-only
    namespaces = False  # whether the session has mounts and a loopback of its own
    logs_writes = False  # whether the kernel tells it which paths a command changes
    variant: object = None  # part of the cache key for this back end's self-test
    join: Sequence[str] = ()  # a command that runs its arguments on that loopback, if there is one

    def __init__(self) -> None:
        self.admitted: set[int] = set()  # the host's ports that commands may reach, where they share its loopback
        self._launcher = Launcher()

    async def start(self, root: Path) -> None:
        await self._launcher.start()

    @abstractmethod
    def spawn(self, policy: Policy, argv: list[str], env: dict[str, str], stdin: int, output: int) -> ProcessTree: ...

    async def close(self) -> None:
        await self._launcher.close()

    def surroundings(self, policy: Policy) -> object:
        """Part of the cache key for a spare sandbox, beside its policy. The spare is dropped if this changes."""
        return policy.writes or policy.session_files()

    def has_in_tmp(self, path: Path) -> bool:
        """Whether this path in the machine's real /tmp is, for now, the session's own."""
        return False

    async def new_socket(self, family: int) -> socket.socket:
        """A new TCP socket on the loopback that commands use."""
        return await self._launcher.new_socket(family) if self.namespaces else socket.socket(family)

    async def overlay(self, lower: Path, upper: Path, work: Path, place: Path, *between: Path) -> int:
        """Mount an overlay that only this session's commands see, and return it, open."""
        if not self.namespaces:
            raise OSError("an overlay needs namespaces")
        return await self._launcher.overlay(lower, upper, work, place, *between)

    def look_again(self) -> None:
        """Forget what was seen of the machine, which the user may have changed: here, the overlays' lower folders."""
        self._launcher.refresh_overlays()


def with_tmpdir(policy: Policy, launch: Callable[[Path], ProcessTree]) -> ProcessTree:
    """For a tier with no mounts: launch with the session's temporary folder, or a throwaway one if it only reads."""
    if policy.writes:
        return launch(policy.scratch / "tmp")
    folder = Path(tempfile.mkdtemp(prefix="tmp", dir=policy.scratch))
    for name in policy.session_files():
        (folder / name).symlink_to(policy.scratch / "tmp" / name)
    tree = launch(folder)
    tree.exited.add_done_callback(lambda _: shutil.rmtree(folder, ignore_errors=True))
    return tree
