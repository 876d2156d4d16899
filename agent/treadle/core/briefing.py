"""Keeps the model's standing orders in its history: the system prompt, the tools, and whether it may write."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from treadle.core import system_prompt
from treadle.core.inbox import Inbox
from treadle.events import Emit, Framed
from treadle.features.submit import HOW
from treadle.session.transcript import Transcript
from treadle_tools.tool import Tool


@dataclass(frozen=True)
class Briefing:
    transcript: Transcript
    inbox: Inbox
    emit: Emit
    system_prompt: Callable[[], str]

    def frame(self, tools: Mapping[str, Tool]) -> None:
        """A session keeps its system prompt and tools, word for word, until other tools are wanted."""
        framed = self.transcript.tools
        same_names = [tool["name"] for tool in framed] == list(tools)
        same_answer = "submit" not in tools or tools["submit"].declaration in framed
        if not (self.transcript.system and same_names and same_answer):
            self.emit(Framed(self.system_prompt(), [tool.declaration for tool in tools.values()]))

    def mention_mode(self, read_only: bool) -> None:
        """The mode can change at any time, so it is told in a message and never in the system prompt."""
        if read_only:
            self.inbox.note(system_prompt.READ_ONLY)
        elif self.transcript.last_said(system_prompt.READ_ONLY, system_prompt.WRITABLE) == system_prompt.READ_ONLY:
            self.inbox.note(system_prompt.WRITABLE)

    def restate(self, read_only: bool) -> None:
        """Say again what compaction took out. The cache is lost anyway, so a changed AGENTS.md is taken in too."""
        self.emit(Framed(self.system_prompt(), self.transcript.tools))
        self.mention_mode(read_only)
        if any(tool["name"] == "submit" for tool in self.transcript.tools):
            self.inbox.note(HOW)
        self.inbox.deliver_notes()
