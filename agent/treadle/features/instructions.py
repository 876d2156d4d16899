"""The project's own instructions: the workspace's in the system prompt, and a subfolder's when it is first touched."""

import io
import os
from pathlib import Path

from treadle.core.hooks import AgentState, Hook, TurnState
from treadle.events import CallStarted, Event, Told, TurnStarted
from treadle_tools.files.files import Files

MAX_INSTRUCTIONS = 100_000  # bytes
# Instructions in a dependency are not the project's.
_OTHERS_CODE = {"node_modules", "bower_components", "site-packages", ".venv", "vendor", "third_party", ".git"}


class Instructions(Hook):
    """Hands the model each AGENTS.md or CLAUDE.md that applies to its work."""

    async def start(self, agent: AgentState) -> None:
        self._files = agent.files
        self._seen = {Path()}
        self._waiting: list[Path] = []

    def for_subagent(self) -> Hook:
        return Instructions()

    def system_prompt(self, agent: AgentState) -> str:
        return _instructions(agent.files, Path())

    def on_event(self, event: Event) -> None:
        if isinstance(event, CallStarted) and event.path is not None:
            self._touch(event.path)
        elif isinstance(event, TurnStarted | Told):
            for path in event.paths:
                self._touch(path)

    async def before_step(self, turn: TurnState) -> None:
        self._hand_over(turn.agent)

    async def after_compaction(self, agent: AgentState) -> None:
        self._waiting = sorted(self._seen - {Path()})
        self._hand_over(agent)

    def _touch(self, path: str) -> None:
        root = self._files.root
        folder = Path()
        full = Path(os.path.normpath(root / path))
        for name in full.relative_to(root).parts if full.is_relative_to(root) else ():
            if name in _OTHERS_CODE or not os.path.isdir(root / folder / name):
                break
            if (folder := folder / name) not in self._seen:
                self._seen.add(folder)
                self._waiting.append(folder)

    def _hand_over(self, agent: AgentState) -> None:
        waiting, self._waiting = self._waiting, []
        for folder in waiting:
            if text := _instructions(agent.files, folder):
                agent.inbox.note(text)


def text_of(data: bytes) -> str:
    """An instruction file's text, the same whichever editor saved it."""
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace").read().strip()


def _instructions(files: Files, folder: Path) -> str:
    """A folder's AGENTS.md, else its CLAUDE.md, with a heading. Empty if it has neither."""
    for name in ("AGENTS.md", "CLAUDE.md"):
        data = files.read_inside(str(folder / name), MAX_INSTRUCTIONS)
        if data and (text := text_of(data)):
            cut = "\n[Cut short here. Read the file for the rest.]" if len(data) >= MAX_INSTRUCTIONS else ""
            return f"The project's instructions, from {folder / name}:\n\n{text}{cut}"
    return ""
