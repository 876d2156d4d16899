"""What the features that read the user's and the project's set-up have in common."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from treadle.config.trust import may_read_outside
from treadle.core.hooks import AgentState, Hook
from treadle.events import Notice
from treadle.setup.findings import Finding
from treadle.setup.places import Places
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
        places = self.places.moved(agent.workspace.root)
        return Reader(places, agent.files.guard, lambda path: may_read_outside(self.places, path))

    def warn(self, agent: AgentState, findings: Iterable[Finding]) -> None:
        for finding in findings:
            if finding.is_fault and finding not in self._warned and not agent.call_id:
                self._warned.add(finding)
                agent.emit(Notice(finding.warning))
