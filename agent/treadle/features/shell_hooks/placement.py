"""Where a hook runs. A project's runs in the sandbox, and so does the user's own once it touches the agent's files."""

import asyncio
import os
import re
import shlex
from collections.abc import Coroutine
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from treadle.core.hooks import AgentState
from treadle.events import Notice
from treadle.features.shell_hooks.running import Launch, Ran
from treadle.setup.hooks import ShellHook
from treadle.setup.places import Places
from treadle.setup.skills import split_arguments
from treadle_tools.disk.safe_path import read_start
from treadle_tools.grants import Grant
from treadle_tools.output import ToolError
from treadle_tools.sandbox import tripwire
from treadle_tools.sandbox.tripwire import Use, Verdict, Writable
from treadle_tools.secrets import values

_SCRIPT_ENDINGS = (".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")
_GITS_OWN = re.compile(r"\.git/(HEAD|config|packed-refs|refs/.+)")  # a command can't put a program in git's config
_MAX_SCRIPT = 1 << 20  # bytes
_LINGER_SECONDS = 2
_CLOSE_SECONDS = 5
_WAY_OUT = 'To reach outside, it needs a grant or "unconfined": true.'


def usual_place(hook: ShellHook) -> str:
    if hook.unconfined:
        return "outside the sandbox"
    if hook.project or not tripwire.is_available():
        return "in the sandbox"
    return "outside the sandbox, unless it touches the project's files"


class Placement:
    """Runs each hook where it belongs, and keeps hold of what goes on in the background."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._moved: set[ShellHook] = set()  # the user has been told that these run in the sandbox
        self._background: set[asyncio.Task[Any]] = set()

    async def run(self, agent: AgentState, hook: ShellHook, given: bytes, read_only: bool) -> Ran:
        running = self._run(agent, hook, given, read_only)
        if hook.project or not hook.background:
            return await running
        self._leave_running(running)
        return Ran(0, "", "")

    async def close(self) -> None:
        if self._background:
            await asyncio.wait(self._background, timeout=_CLOSE_SECONDS)
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)

    async def _run(self, agent: AgentState, hook: ShellHook, given: bytes, read_only: bool) -> Ran:
        workspace = agent.workspace
        relative = (hook.project or self._places.start).relative_to(self._places.root)
        launch = Launch(hook.command, workspace.shown_at / relative, given + b"\n", hook.timeout)
        track = workspace.checkpoints.track
        try:
            if not hook.project:
                outside = launch.moved(workspace.shown_at, workspace.root)
                if hook.unconfined or workspace.options.sandbox == "none":
                    async with nullcontext() if hook.background or read_only else track(opaque=True):
                        return await outside.outside(workspace, None)
                writable = Writable([self._places.root, *workspace.writable])
                why = "the kernel here can't keep it off the agent's files"
                if tripwire.is_available():
                    ran, touched = await self._watched(agent, hook, outside, writable)
                    if not touched:
                        return ran
                    why = f"it touches {self._places.shown(Path(touched))}"
                if hook not in self._moved:
                    self._moved.add(hook)
                    agent.emit(Notice(f"Your hook {hook.name} runs in the sandbox, as {why}. {_WAY_OUT}"))
                launch = replace(launch, command=_with_scripts_shown(hook.command, agent, writable))
            async with nullcontext() if read_only else track():
                return await launch.in_sandbox(workspace, "read" if read_only else "write")
        except (ToolError, OSError) as error:
            return Ran(1, "", str(error))

    async def _watched(
        self, agent: AgentState, hook: ShellHook, launch: Launch, writable: Writable
    ) -> tuple[Ran, str | None]:
        """Also returns the path at which it was stopped, if it was."""
        wire = tripwire.Tripwire(writable, partial(self._judge, agent.workspace.scratch.resolve() / "output"))

        async def see_out(reported: str | None) -> None:
            await wire.close(_LINGER_SECONDS)
            if wire.touched and not reported:
                agent.emit(Notice(f"What the hook {hook.name} left running was stopped, as it touched {wire.touched}."))

        try:
            return await launch.outside(agent.workspace, wire), wire.touched
        finally:
            self._leave_running(see_out(wire.touched))

    def _judge(self, output: Path, path: str, use: Use) -> Verdict:
        """A hook may list a folder, ask git for the branch, and read the transcript, which no command can write."""
        root = self._places.root
        if use != "read" or os.path.realpath(path) != os.path.normpath(path):
            return "stop"
        is_transcript = Path(path).parent == output and path.endswith(".jsonl")
        is_gits = _GITS_OWN.fullmatch(os.path.relpath(path, root)) and os.path.isfile(root / ".git/config")
        return "allow" if is_gits or is_transcript or os.path.isdir(path) else "stop"

    def _leave_running(self, work: Coroutine[Any, Any, Any]) -> None:
        self._background.add(task := asyncio.create_task(work))
        task.add_done_callback(self._background.discard)


def _with_scripts_shown(command: str, agent: AgentState, writable: Writable) -> str:
    """Let the sandbox read the user's scripts that a command names, and their neighbours in a folder called `hooks`."""
    for word in split_arguments(command.replace(";", " ")):
        named = os.path.expanduser(os.path.expandvars(word))
        if not os.path.isabs(named) or writable.entered_by(named) or not _is_script(real := Path(named).resolve()):
            continue
        for script in real.parent.rglob("*") if real.parent.name == "hooks" else [real]:
            if _is_script(script) and not agent.files.guard.is_secret(script):
                agent.workspace.grants.add(Grant("read", str(script), by_user=False))
        if shlex.quote(str(real)) == str(real):
            command = command.replace(word, str(real))  # a link in the home folder is not there in the sandbox
    return command


def _is_script(path: Path) -> bool:
    """One that holds a secret doesn't count."""
    text = (read_start(path.parent, path.name, _MAX_SCRIPT) or b"").decode(errors="replace")
    is_code = text.startswith("#!") or (bool(text) and path.suffix in _SCRIPT_ENDINGS)
    return is_code and not any(found.sure for found in values.in_settings(text))
