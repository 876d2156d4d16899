"""Runs one hook's command with its input, in the sandbox or outside it."""

import asyncio
import json
import os
import shlex
import shutil
import signal
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from treadle_tools.sandbox import environment, tripwire
from treadle_tools.sandbox.capture import Capture
from treadle_tools.sandbox.shell import ShellAccess
from treadle_tools.workspace import Workspace

MAX_OUTPUT = 4 << 20  # bytes
_MAX_INLINE = 100_000  # characters of input in the script itself, which is quicker than a file


@dataclass(frozen=True)
class Ran:
    exit_code: int | None  # None after a time-out
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Launch:
    command: str
    folder: Path
    input: bytes
    timeout: float

    def moved(self, old: Path, new: Path) -> "Launch":
        """Outside the sandbox, a private copy is not at the project's own path."""
        before, after = (json.dumps(str(path)).encode()[:-1] for path in (old, new))
        given = self.input.replace(before + b"/", after + b"/").replace(before + b'"', after + b'"')
        return replace(self, folder=new / self.folder.relative_to(old), input=given)

    async def in_sandbox(self, workspace: Workspace, access: ShellAccess) -> Ran:
        """A sandboxed command has no stdin and one output. So the script feeds it, and NULs enclose its stdout."""
        await workspace.shell.start()
        with ExitStack() as stack:
            feed = f"printf %s {shlex.quote(self.input.decode())}"
            if len(feed) > _MAX_INLINE:
                given = stack.enter_context(tempfile.NamedTemporaryFile(dir=workspace.scratch / "output"))
                given.write(self.input)
                given.flush()
                feed = f"cat {shlex.quote(given.name)}"
            folder, command = shlex.quote(str(self.folder)), shlex.quote(self.command)
            script = (
                f"cd {folder} || exit 1; export CLAUDE_PROJECT_DIR={folder}; "
                f"_said=$({feed} 2>&- | bash -c {command} | head -c {MAX_OUTPUT}; exit ${{PIPESTATUS[1]}}); _code=$?; "
                "printf '\\0%s\\0' \"$_said\"; exit $_code"
            )
            capture = _Whole(workspace.scratch)
            done = await workspace.shell.run(script, access=access, timeout=self.timeout, capture=capture)
        stderr, stdout, _ = parts if len(parts := done.output.rsplit("\0", 2)) == 3 else (done.output, "", "")
        return Ran(done.exit_code, stdout, stderr)

    async def outside(self, workspace: Workspace, wire: tripwire.Tripwire | None) -> Ran:
        """With the user's environment, less the model's keys."""
        env = environment.outside(workspace.secrets.variables) | {"CLAUDE_PROJECT_DIR": str(self.folder)}
        # Files, not pipes: a program that the hook leaves running, such as a sound, must not hold up the turn.
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            given.write(self.input)
            given.seek(0)
            argv = [shutil.which("bash", path=os.defpath) or "bash", "-c", self.command]
            process, ended = tripwire.start(argv, wire, stdin=given, stdout=out, stderr=err, cwd=self.folder, env=env)
            try:
                async with asyncio.timeout(self.timeout) as limit:
                    while not ended.done() and all(os.fstat(f.fileno()).st_size <= MAX_OUTPUT for f in (out, err)):
                        await asyncio.wait([ended], timeout=0.1)
            except TimeoutError:
                pass
            finally:
                if not ended.done():  # it takes too long, floods its output, or was interrupted
                    tripwire.signal_all(process, signal.SIGKILL)
                code = await ended
            stdout, stderr = (os.pread(file.fileno(), MAX_OUTPUT, 0).decode(errors="replace") for file in (out, err))
        return Ran(None if limit.expired() else code, stdout, stderr)


class _Whole(Capture):
    """Keeps the end of the output as it was written, for a program to read."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._data = bytearray()

    def add(self, chunk: bytes) -> None:
        self._data += chunk
        del self._data[: -2 * MAX_OUTPUT]

    def take(self) -> str:
        return self._data.decode(errors="replace")
