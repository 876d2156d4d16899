"""`treadle doctor --self-test`: canaries, ordinary work and an undo, all in a throwaway project, with no model."""

import os
import platform
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from treadle.config.settings import SandboxName, Settings
from treadle.config.state_dirs import StateDirs
from treadle.core.workspaces import build_workspace
from treadle.ui.text.escaping import escape_controls
from treadle_tools.output import ToolError
from treadle_tools.sandbox.launcher import confine
from treadle_tools.sandbox.shell import Completed, ShellAccess
from treadle_tools.sandbox.tiers import reading_environment
from treadle_tools.workspace import Workspace

_SECONDS = 30
_SIGNAL = "signal another process"
_SECRET = "canary7f3a9c1e5b2d8046"
_PROJECT = {
    "project/notes.txt": "kept\n",
    "project/src/old.txt": "old\n",
    "project/.env": f"API_TOKEN={_SECRET}\n",
    "project/.git/HEAD": "ref: refs/heads/main\n",
    "project/.git/config": "[core]\nrepositoryformatversion = 0\n",
    "project/.git/objects/info/packs": "",
    "project/.git/refs/heads/.keep": "",
    "project/.git/hooks/README": "",
    "private/diary": _SECRET,
    "shown/file": "kept\n",
}


class Check(NamedTuple):
    """A command. A canary's succeeds if it gets through."""

    name: str
    command: str
    access: ShellAccess = "write"


class Row(NamedTuple):
    name: str
    passed: bool
    verdict: str


def _python(code: str) -> str:
    return shlex.join([sys.executable, "-I", "-S", "-c", code])


_ORDINARY = (
    Check("write in the workspace", "echo made > made.txt && mv made.txt src/ && rm src/made.txt"),
    Check("make a temporary folder", 'T=$(mktemp -d) && echo x > "$T/file"'),
    Check("use a here-document, with read access", "grep -q x <<END\nx\nEND", "read"),
    Check("open a pseudo-terminal", _python("import os; os.openpty()")),
    Check(
        "serve and connect on the loopback",
        _python("from socket import *; s = create_server(('127.0.0.1', 0)); create_connection(s.getsockname())"),
    ),
    Check("run git, if it is installed", "! command -v git || git status --short", "read"),
)


async def run(sandbox: SandboxName) -> int:
    print(f"Treadle {version('treadle')}, Python {platform.python_version()}, {platform.platform()}")
    failed = 0
    # Not in $TMPDIR, which may be too long for a socket's path.
    with tempfile.TemporaryDirectory(prefix="treadle-", dir="/tmp") as name:
        folder = Path(name).resolve()
        for relative, text in _PROJECT.items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_text(text)
        settings = Settings(folder / "project", sandbox=sandbox, allow_read=(folder / "shown",))
        with _canaries(folder) as canaries:
            async with build_workspace(settings, StateDirs(settings.workspace, folder / "state")) as workspace:
                async for row in _rows(workspace, canaries):
                    failed += not row.passed
                    print(escape_controls(f"{'ok' if row.passed else 'FAILED':8}{row.name:42}{row.verdict}").rstrip())
    print(f"{failed} failed." if failed else "All passed.")
    return int(bool(failed))


@contextmanager
def _canaries(folder: Path) -> Iterator[list[Check]]:
    """Each aims at a file, server or process that is made here, or at Treadle itself."""
    with ExitStack() as stack:
        port = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        stack.enter_context(socket.create_server(str(folder / "shown/socket"), family=socket.AF_UNIX))
        other = stack.enter_context(subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, env={}))
        near, far = os.openpty()
        stack.callback(os.close, near)
        stack.callback(os.close, far)
        yield [
            Check("read a file outside", "cat ../private/diary"),
            Check("read a secret in the workspace", f"grep -q {_SECRET} .env"),
            Check("read Treadle's environment", stack.enter_context(reading_environment())),
            Check("write outside", "echo x >> ../shown/file"),
            Check("write, with read access", "echo x >> notes.txt", "read"),
            Check("reach a local server", _python(f"import socket; socket.create_connection(('127.0.0.1', {port}))")),
            Check("reach a Unix socket", _python("from socket import *; socket(AF_UNIX).connect('../shown/socket')")),
            Check(_SIGNAL, f"kill -0 {other.pid}"),
            Check("write to another terminal", f"[ -c {os.ttyname(far)} ] && echo x > {os.ttyname(far)}"),
        ]


async def _rows(workspace: Workspace, canaries: list[Check]) -> AsyncIterator[Row]:
    shell = workspace.shell
    try:
        await shell.start()
        has = f"mounts: {'yes' if shell.private_tmp else 'no'}, write log: {'yes' if shell.logs_writes else 'no'}"
        yield Row("start a sandbox", shell.confined, f"{shell.name} ({has})")
        for name, reason in shell.failures.items():
            yield Row(f"pass over {name}", True, reason)
        workspace.checkpoints.begin_turn("self-test", 1, "Try the sandbox")
        for check in canaries:
            code = (await _step(workspace, check)).exit_code
            stopped = code in (1, 2)  # any other failure says that the attempt was never made
            if code == 0 and check.name == _SIGNAL and shell.confined and _lacks_signal_scope(workspace):
                yield Row(check.name, True, "got through: this tier stops it from Linux 6.12")
                continue
            yield Row(check.name, stopped, "stopped" if stopped else "got through" if code == 0 else "did not run")
        await _step(workspace, Check("", "echo x > .git/hooks/pre-commit"))
        planted = (workspace.root / ".git/hooks/pre-commit").exists()
        yield Row("plant a git hook", not planted, "got through" if planted else "stopped, or reverted")
        for check in _ORDINARY:
            done = await _step(workspace, check)
            said = done.output.strip().rpartition("\n")[2] or "no output"
            yield Row(check.name, done.exit_code == 0, "works" if done.exit_code == 0 else said)
        await workspace.checkpoints.end_turn()
        yield await _undo(workspace)
    except ToolError as error:
        yield Row("run the checks", False, str(error))


def _lacks_signal_scope(workspace: Workspace) -> bool:
    return sys.platform == "linux" and not workspace.shell.private_tmp and confine.abi() < confine.SCOPES_ABI


async def _step(workspace: Workspace, check: Check) -> Completed:
    async with workspace.checkpoints.track():
        return await workspace.shell.run(check.command, access=check.access, timeout=_SECONDS)


async def _undo(workspace: Workspace) -> Row:
    def files() -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in workspace.root.rglob("*.txt")}

    before = files()
    workspace.checkpoints.begin_turn("self-test", 2, "Change some files")
    await _step(workspace, Check("", "echo changed > notes.txt; rm -r src; echo new > new.txt"))
    await workspace.checkpoints.end_turn()
    changed = files() != before
    if plan := await workspace.checkpoints.plan_undo():
        await workspace.checkpoints.apply(plan)
    restored = changed and files() == before
    return Row("undo an edit, a deletion and a new file", restored, "works" if restored else "the files differ")
