"""A real shell on each Linux tier, in a throwaway workspace and home."""

import asyncio
import os
import shlex
import shutil
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from unittest import mock

import pytest

from support.context import call_tool
from treadle_tools.context import Context
from treadle_tools.grants import Denied, Grants
from treadle_tools.sandbox import tiers
from treadle_tools.sandbox.launcher import confine
from treadle_tools.sandbox.protected import ProtectedPaths
from treadle_tools.sandbox.shell import SandboxError, Shell
from treadle_tools.secrets.secrets import Secrets
from treadle_tools.workspace import Workspace, WorkspaceOptions

# "namespaces" is Landlock where it can make them, and "landlock" is Landlock where it can't.
TIERS = ("bubblewrap", "namespaces", "landlock")
# The same on older kernels: a tier, and the Landlock ABI that it is held to.
OLDER = {"namespaces-alone": ("namespaces", 0), "landlock-abi3": ("landlock", 3)}
_kernel_abi = confine.abi
_TIERS_REQUIRED = bool(os.environ.get("REQUIRE_SANDBOX_TIERS"))
_NEWEST_ABI = int(os.environ.get("LANDLOCK_ABI", 99))  # to hold a whole run to an older one
every_tier = pytest.mark.parametrize("tier", TIERS)


def lacks_tier(why):
    """Skips the test. CI sets REQUIRE_SANDBOX_TIERS, and there it fails."""
    (pytest.fail if _TIERS_REQUIRED else pytest.skip)(why)


def landlock_abi(tier):
    return min(_kernel_abi(), _NEWEST_ABI, OLDER.get(tier, (tier, 99))[1]) if sys.platform == "linux" else 0


def _backend(tier):
    return OLDER.get(tier, [tier or "auto"])[0]


def python(code):
    """A command that runs this Python code."""
    return f"{shlex.quote(sys.executable)} -I -S -u -c {shlex.quote(code)}"


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def alive(marker):
    """The processes whose command line holds this marker."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if marker.encode() in (process / "cmdline").read_bytes():
                found.append(int(process.name))
        except OSError:
            continue
    return found


async def until(condition, seconds=10):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.01)


class Machine:
    """A home folder with a workspace in it, and an environment that holds nothing of the real one."""

    def __init__(self, folder):
        self.folder = folder.resolve()
        self.home = self.folder / "home"
        self.root = self.home / "my project"
        self.root.mkdir(parents=True)
        write(self.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
        self.env = {"HOME": str(self.home), "PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
        self.guards = ProtectedPaths()
        self.grants = Grants()
        self.asked, self.shown = [], []
        self.allow = self.unattended = False

    async def ask(self, proposal):
        if not self.grants.cover(proposal.widest):
            self.asked.append(proposal)
            if not self.allow:
                raise Denied(f"Not done ({proposal.title})")

    def would_refuse(self, proposal):
        return self.unattended and not self.grants.cover(proposal.widest)

    async def current_guards(self):
        return self.guards

    @asynccontextmanager
    async def shell(self, tier=None, **options):
        """A started shell, on the given tier or the best one."""
        options = {"protected": self.current_guards, "ask": self.ask, "backend": _backend(tier)} | options
        folders = {"scratch": self.folder / "scratch", "cache": self.folder / "cache"}
        shell = Shell(self.root, self.grants, Secrets(self.root, self.grants), **folders, **options)
        async with self._started(shell, tier, shell.close):
            yield shell

    @asynccontextmanager
    async def _started(self, shell, tier, close):
        abi, tier, every = landlock_abi(tier), _backend(tier), tiers.candidates
        if tier in TIERS and (sys.platform != "linux" or (tier == "landlock" and abi < confine.OLDEST_ABI)):
            await close()
            pytest.skip(f"this kernel has no {tier} tier")
        only = (lambda _: [entry for entry in every("auto") if entry[0] == tier]) if tier in TIERS else every
        with (
            mock.patch.dict(os.environ, self.env, clear=True),
            mock.patch.object(tiers, "candidates", only),
            mock.patch.object(confine, "abi", lambda: abi),
        ):
            try:
                try:
                    await shell.start()
                except SandboxError as error:
                    if tier in shell.failures and "trial" not in str(error):
                        lacks_tier(str(error))
                    raise
                yield
            finally:
                await close()

    def new_session(self):
        shutil.rmtree(self.folder / "scratch")

    def run(self, tier, *commands, **options):
        """Run the commands in one session, and return how the last one ended."""

        async def session():
            async with self.shell(tier) as shell:
                return [await shell.run(command, **options) for command in commands][-1]

        return asyncio.run(session())

    @asynccontextmanager
    async def tools(self, tier=None, **more):
        """Yields `call(tool, **arguments)`, with a real shell and real checkpoints."""
        options = WorkspaceOptions(
            self.folder / "store", self.folder / "cache", sandbox=_backend(tier), **{"tmp": self.folder} | more
        )
        workspace = self.workspace = Workspace(self.root, options, self.grants, self.ask)
        async with self._started(workspace.shell, tier, workspace.close):
            context = Context(workspace, workspace.files, self.ask, self.shown.append, would_refuse=self.would_refuse)
            yield lambda tool, **arguments: call_tool(tool, arguments, context)
