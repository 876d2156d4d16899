"""`/save-task`: turns the session into a task that replays with no key."""

import asyncio
import json
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from treadle.config.settings import Settings
from treadle.core.harness import Harness
from treadle.errors import UsageError
from treadle.evals import dependencies
from treadle.evals.hiding import VAULT, temporary
from treadle.evals.portable import portable, rewritten
from treadle.evals.save import graders
from treadle.evals.save.retell import instruction_of, retell, turns_of
from treadle.evals.task import GRADER, HOMES, INSTRUCTION, OPTIONS, RECORDING, WORKSPACE, Task, is_task, repository_line
from treadle.evals.trial import TrialSpec, run_trial
from treadle.model.recording import Recording
from treadle.session.timeline import TurnView
from treadle_tools.grants import Grants
from treadle_tools.secrets.secrets import Secrets

_NAME = re.compile(r"\w[\w .-]{0,99}")
_USES_GIT = re.compile(r"\bgit\b")


async def save_task(harness: Harness, name: str) -> Path:
    """Raises UsageError. The folder appears only once it is whole."""
    root = harness.workspace.cwd
    if not _NAME.fullmatch(name):
        raise UsageError(f"{name!r} can't name a task: use up to 100 letters, digits, spaces, dots and dashes")
    folder = root / (HOMES[0] if (root / HOMES[0]).is_dir() else HOMES[1]) / name
    if os.path.lexists(folder):
        raise UsageError(f"{folder} exists already. Pick another name, or remove it")
    plan = await harness.workspace.checkpoints.plan_undo(harness.session.id, back_to=0)
    turns = turns_of(harness.session.events(), {entry.number for entry in plan.entries} if plan else ())
    if not turns:
        raise UsageError("this session has no turn to save")
    async with temporary(VAULT) as drafts:
        await _TaskWriter(harness, drafts / name, turns).write(folder)
        await asyncio.to_thread(_publish, drafts / name, folder)
    return folder


class _TaskWriter:
    """Writes a session into a folder as a task."""

    def __init__(self, harness: Harness, folder: Path, turns: Sequence[TurnView]) -> None:
        self._harness = harness
        self._root = harness.workspace.cwd
        self._folder = folder
        self._turns = turns
        self._borrows = False  # whether trials need the workspace's installed dependencies
        self._calls = [call for turn in turns for call in turn.calls]

    async def write(self, destination: Path) -> None:
        """`destination` is where the folder will be moved to."""
        harness = self._harness
        start = self._folder / WORKSPACE
        verify = harness.settings.verify
        final = await self._final_state()
        if not (final.changed or final.git_state):
            raise UsageError("this session has changed no file, so a task would have nothing to check")
        start.mkdir(parents=True)
        await harness.workspace.checkpoints.export_start(harness.session.id, start)
        await asyncio.to_thread(self._write_files, final, await self._all_secrets())
        ran_commands = verify or any(call.result and call.result.kind == "execute" for call in self._calls)
        self._borrows = bool(ran_commands and await asyncio.to_thread(dependencies.installed, self._root))
        if not (verify and await self._grade_by(verify, final)):
            verify = None
            await asyncio.to_thread(graders.write_comparing_grader, self._folder, final)
        self._write_options(destination, verify)
        if any(call.name.startswith("mcp__") or call.arguments.get("access") == "unconfined" for call in self._calls):
            harness.warn("MCP calls and commands outside the sandbox are refused in a replay, unless granted.")

    def _write_files(self, final: graders.FinalState, secrets: Secrets) -> None:
        folder = self._folder
        model = self._harness.model.name
        for home in HOMES:
            for earlier in filter(is_task, list((folder / WORKSPACE / home).glob("*"))):
                earlier.unlink() if earlier.is_symlink() else shutil.rmtree(earlier)
        commands = [str(call.arguments.get("command")) for call in self._calls] + [self._harness.settings.verify or ""]
        graders.pack_repositories(folder, keep=bool(final.git_dirs) or any(map(_USES_GIT.search, commands)))
        graders.write_solution(folder, final)
        recording = Recording.of(model, retell(self._turns, model))
        (folder / RECORDING).write_text(rewritten(portable(recording, self._root), secrets.redact).dumps())
        instruction = secrets.redact(instruction_of(self._turns)).replace(f"{self._root}/", "")
        (folder / INSTRUCTION).write_text(f"{instruction}\n", encoding="utf-8")

    def _write_options(self, place: Path, verify: str | None) -> None:
        lines = ['tags = ["saved"]']
        if self._borrows:
            lines.append(repository_line(self._root, place))
        if verify:
            lines.append(f"verify = {json.dumps(verify, ensure_ascii=False)}")
            if self._harness.settings.allow_test_changes:
                lines.append("allow-test-changes = true")
        (self._folder / OPTIONS).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")

    async def _grade_by(self, verify: str, final: graders.FinalState) -> bool:
        """Make the user's check the grader, if it tells the starting files from the final ones."""
        graders.write_verifying_grader(self._folder, final, verify)
        task = replace(Task.load(self._folder), repository=self._root if self._borrows else None)
        settings = Settings(sandbox=self._harness.settings.sandbox)
        trial = (await run_trial(TrialSpec(task, "check", settings, hidden=()))).trial
        if trial.outcome != "pass":
            shutil.rmtree((self._folder / GRADER).parent)
            self._harness.warn(f"`{verify}` can't grade the task ({trial.reason}), so the final diff will.")
            return False
        return True

    async def _final_state(self) -> graders.FinalState:
        harness = self._harness
        root = self._root
        paths = [
            path
            for path in await harness.workspace.checkpoints.changed(harness.session.id)
            if not path.startswith("../")
        ]
        git_dirs = [path for path in paths if Path(path).name == ".git" and (root / path).is_dir()]
        changed = [
            path for path in paths if Path(path).name != ".git" and not harness.workspace.secrets.is_secret(root, path)
        ]
        state = ""
        if ".git" in git_dirs and harness.workspace.shell.name != "unavailable":
            done = await harness.workspace.shell.run(f"{graders.GIT_STATE} 2>/dev/null", access="read")
            state = done.output if done.exit_code == 0 else ""
        unchanged = await asyncio.to_thread(lambda: list(set(harness.workspace.files.names()).difference(paths)))
        return graders.FinalState(root, changed, git_dirs, state, unchanged)

    async def _all_secrets(self) -> Secrets:
        """A task gets shared, so it holds no secret, not even one that the model was allowed to see."""
        workspace = self._harness.workspace
        granted = filter(workspace.files.guard.is_secret, map(Path, workspace.grants.values("read")))
        secrets = Secrets(self._root, Grants())
        secrets.learn([*(await workspace.checkpoints.protected_paths()).hidden, *granted])
        return secrets


def _publish(draft: Path, folder: Path) -> None:
    folder.mkdir(parents=True)
    try:
        shutil.copytree(draft, folder, symlinks=True, dirs_exist_ok=True)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
