"""Runs a task's own scripts, each in a sandbox that shares only the workspace with the agent's."""

import asyncio
import codecs
import os
import shlex
import shutil
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from treadle.config.state_dirs import StateDirs
from treadle.core.workspaces import build_workspace
from treadle.evals.hiding import VAULT, temporary
from treadle.evals.stage import Stage
from treadle.evals.task import Task
from treadle_tools.sandbox.shell import Completed, SandboxError, Shell
from treadle_tools.tasks import finish_in_thread


@dataclass(frozen=True)
class Script:
    """A copy of the set-up, the grader or the reference, with the shell that is to run it."""

    shell: Shell
    path: Path
    timeout: float

    async def ready(self) -> None:
        """Raises SandboxError where no sandbox works."""
        await self.shell.start()
        if self.shell.name == "unavailable":
            raise SandboxError("no sandbox works here. See `treadle doctor`")

    async def run(self) -> Completed:
        await self.ready()
        command = shlex.join([*_interpreter(self.path), str(self.path)])
        return await self.shell.run(f"exec {command}", timeout=self.timeout)


@asynccontextmanager
async def script(stage: Stage, part: str) -> AsyncIterator[Script]:
    """Its /tmp, home and caches are new, and it can read a copy of its own folder but no other part of the task."""
    async with temporary(VAULT) as folder, AsyncExitStack() as stack:
        copy = folder / "task" / part
        await finish_in_thread(_copy, stage.task, part, copy)
        settings = replace(stage.settings, allow_read=(*stage.settings.allow_read, copy.parent), publish=())
        dirs = StateDirs(stage.root, folder / "home")

        def new_shell() -> Shell:
            # The workspace is a throwaway, and a set-up script must be free to make a repository in it.
            workspace = build_workspace(
                settings, dirs, hidden=stage.hidden, view=stage.view(part), tmp=VAULT, protect=False
            )
            stack.push_async_callback(workspace.close)
            return workspace.shell

        shell = new_shell()
        if stage.shown_at != stage.root:
            try:
                await shell.start()
            except SandboxError:  # no namespaces, or a file system that can't hold an overlay
                stage.at_real_path = False
                shell = new_shell()
        starting = asyncio.create_task(shell.start())  # beside whatever else is starting
        try:
            yield Script(shell, copy, stage.task.test_timeout)
        finally:
            starting.cancel()
            await asyncio.gather(starting, return_exceptions=True)


def _interpreter(path: Path) -> list[str]:
    """The program that the first line names, and its one argument. /tmp may forbid running the file itself."""
    with path.open("rb") as file:
        first = os.fsdecode(file.readline())
    return (first.startswith("#!") and first[2:].strip().split(maxsplit=1)) or ["sh"]


def _copy(task: Task, part: str, copy: Path) -> None:
    """Beside the script, links are followed and shell scripts made fit for sh. Subfolders are data, and stay as is."""
    folder = (task.folder / part).parent
    copy.parent.mkdir(parents=True)
    for source in [folder / part] if folder == task.folder else folder.iterdir():
        target = copy.parent / source.name
        if source.is_dir():
            shutil.copytree(source, target, symlinks=True)
        elif source.is_file() and source.suffix == ".sh":
            target.write_bytes(source.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n"))
            target.chmod(0o700)
        elif source.is_file():
            shutil.copy(source, target)
