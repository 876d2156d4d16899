"""One try at a turn."""

from dataclasses import replace

from treadle.core.hooks import Ending, TurnState
from treadle.core.subagent import run_fork
from treadle.events import AttemptChanged, Delegated, Event, Replied
from treadle.model.client import Model
from treadle.result import Attempt, Check, add_cost
from treadle_tools.output import ToolError
from treadle_tools.workspace import Workspace


class Trying:
    """Runs one attempt, and keeps its record up to date."""

    def __init__(self, turn: TurnState, number: int, model: Model) -> None:
        self.number = number
        self.record = Attempt(model.label, model.effort, "running", 0.0)
        self.ending = Ending("interrupted")
        self.check: Check | None = None
        self._turn = turn
        self._model = model
        self._id = f"attempt-{number}"

    @property
    def passed(self) -> bool:
        return self.ending.status == "done" and bool(self.check and self.check.passed)

    def announce(self) -> None:
        self._turn.agent.emit(AttemptChanged(self._id, self.number, self.record))

    async def run(self, workspace: Workspace) -> None:
        """A failure of this attempt alone becomes its ending."""
        try:
            self.ending, self.check = await run_fork(self._turn, self._id, workspace, self._model, self._count)
        except (ToolError, OSError) as error:
            self.ending = Ending("error", str(error))

    def finish(self) -> None:
        self.record = replace(self.record, status=self.ending.status, reason=self.ending.reason)
        self.announce()

    def _count(self, event: Event) -> None:
        while isinstance(event, Delegated):
            event = event.event
        if isinstance(event, Replied):
            cost = add_cost(self.record.cost_usd, event.cost_usd)
            self.record = replace(self.record, cost_usd=cost and round(cost, 6))
