"""The user's and the project's instructions: in the system prompt, or for a subfolder when it is first touched."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from treadle.core.frontend import YES_OR_NO, Question
from treadle.core.hooks import AgentState, Hook, TurnState
from treadle.events import CallStarted, Event, Told, TurnStarted
from treadle.features.from_files import FromFiles
from treadle.setup.places import Places
from treadle_tools.text import counted

if TYPE_CHECKING:
    from treadle.setup.instructions import InstructionFiles

CHANGED = "The instruction files have changed since this session began. These take the place of the earlier ones."
# Instructions in a dependency are not the project's.
_OTHERS_CODE = {"node_modules", "bower_components", "site-packages", ".venv", "vendor", "third_party", ".git"}


class Instructions(FromFiles):
    """Hands the model each instruction file that applies to its work."""

    def __init__(self, places: Places) -> None:
        super().__init__(places)
        self._asked: set[Path] = set()
        self._files: InstructionFiles | None = None  # until there is a sign of any
        self._section = ""

    async def start(self, agent: AgentState) -> None:
        self._root = agent.workspace.root
        self._shown_at = agent.workspace.shown_at
        self._subfolder = agent.workspace.options.subfolder
        self._touched: dict[Path, None] = {}
        self._waiting: list[Path] = []
        self._told: set[str] = set()
        self._is_checked = False
        self._load(agent)

    def for_subagent(self) -> Hook:
        return Instructions(self.places)

    async def for_attempt(self, turn: TurnState) -> Hook:
        own = Instructions(self.places)
        await own.start(turn.agent)
        own._told = set(self._told)
        return own

    async def prepare(self, agent: AgentState) -> None:
        if await self._approve_more(agent):
            self._load(agent)
        self.warn(agent, self.found)
        # A resumed session keeps its system prompt, for the cache's sake.
        system = agent.transcript.system
        if system and not self._is_checked and agent.workspace.secrets.redact(self._section) not in system:
            note = agent.workspace.secrets.redact(f"{CHANGED}\n\n{self._section}")
            if not agent.transcript.last_said(note):
                agent.inbox.note(note)
        self._is_checked = True

    def system_prompt(self, agent: AgentState) -> str:
        self._load(agent)
        return self._section

    def on_event(self, event: Event) -> None:
        if isinstance(event, CallStarted) and event.path is not None:
            self._touch(event.path)
        elif isinstance(event, TurnStarted | Told):
            for path in event.paths:
                self._touch(path)

    async def before_step(self, turn: TurnState) -> None:
        if self._waiting:
            await self._hand_over(turn.agent)

    async def after_compaction(self, agent: AgentState) -> None:
        self._told.clear()
        self._waiting = list(self._touched)
        await self._hand_over(agent)

    def _load(self, agent: AgentState, folders: list[Path] | None = None) -> None:
        if not self._files and not self.places.moved(self._root).may_have_instructions(folders):
            return
        from treadle.setup.instructions import InstructionFiles

        self._files = InstructionFiles(reader := self.reader(agent))
        self.found = reader.findings
        text = "\n\n".join(found.worded(reader.places) for found in self._files.at_start())
        # With its length, the section can't be mistaken for the start of a longer one.
        self._section = text and f"Instructions ({counted(len(text), 'character')}).\n\n{text}"
        self._waiting = list(self._touched)

    def _touch(self, name: str) -> None:
        path = Path(os.path.normpath(self._shown_at / self._subfolder / name))
        path = self._root / path.relative_to(self._shown_at) if path.is_relative_to(self._shown_at) else path
        if path not in self._touched and path.is_relative_to(self._root):
            parts = path.relative_to(self._root).parts
            own = next((index for index, part in enumerate(parts) if part in _OTHERS_CODE), len(parts))
            self._touched[path := self._root.joinpath(*parts[:own])] = None
            self._waiting.append(path)

    async def _hand_over(self, agent: AgentState) -> None:
        if not self._files:
            folders = {folder for path in self._waiting for folder in (path, *path.parents)}
            self._waiting = []
            self._load(agent, [folder for folder in folders if self._root in folder.parents])
        while self._waiting and (files := self._files):
            waiting, self._waiting = self._waiting, []
            for instruction in (found for path in waiting for found in files.for_path(path)):
                if (note := instruction.worded(files.reader.places)) not in self._told:
                    self._told.add(note)
                    agent.inbox.note(note)
            if await self._approve_more(agent):
                self._load(agent)
        self.warn(agent, self.found)

    async def _approve_more(self, agent: AgentState) -> bool:
        unapproved = self._files.reader.unapproved if self._files else []
        wanted = [path for path in dict.fromkeys(unapproved) if path not in self._asked]
        if not wanted or not self.places.home:
            return False
        self._asked.update(wanted)
        text = f"The project's instructions bring in {', '.join(map(str, wanted))}, from outside it. Allow that?"
        if await agent.gate.question(Question(text, YES_OR_NO)) != "y":
            return False
        from treadle.config.trust import allow_reading_outside

        for path in wanted:
            allow_reading_outside(self.places, path)
        return True
