"""What the features that read the user's and the project's set-up have in common."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from treadle.core.command_line import split_command
from treadle.core.hooks import AgentState, Hook, TurnState
from treadle.errors import suggestion
from treadle.events import Notice
from treadle.setup.places import Places

if TYPE_CHECKING:
    from treadle.setup.findings import Finding
    from treadle.setup.reader import Reader


class FromFiles(Hook):
    """A hook that loads files. It lists what it found, and warns of each fault once."""

    def __init__(self, places: Places) -> None:
        self.places = places
        self.found: Sequence[Finding] = ()
        self._warned: set[Finding] = set()

    def findings(self) -> Sequence[Finding]:
        return self.found

    def reader(self, agent: AgentState) -> Reader:
        from treadle.config.trust import may_read_outside
        from treadle.setup.reader import Reader

        places = self.places.moved(agent.workspace.root)
        return Reader(places, agent.files.guard, lambda path: may_read_outside(self.places, path))

    def warn(self, agent: AgentState, findings: Iterable[Finding]) -> None:
        for finding in findings:
            if finding.is_fault and finding not in self._warned and not agent.call_id:
                self._warned.add(finding)
                agent.emit(Notice(finding.warning))


class UnknownCommands(Hook):
    """Warns of a prompt that starts like a command which no file or feature defines."""

    async def before_turn(self, turn: TurnState) -> None:
        name, _ = split_command(turn.prompt)
        if name and name not in (known := [command for hook in turn.agent.hooks for command in hook.commands()]):
            turn.agent.emit(Notice(f"There is no command /{name}, so this is sent as it is{suggestion(name, known)}"))
