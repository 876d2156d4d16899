"""Tells the model when it can't write. The mode can change at any time, so this stays out of the system prompt."""

from treadle.config.modes import Mode
from treadle.core.hooks import AgentState, Hook, TurnState

READ_ONLY = 'This session is read-only: nothing can be changed, and commands need access "read".'
PLANNING = (
    "This session is in plan mode: change nothing. Explore, and run tests; commands write only to a "
    "throwaway copy. Then give your plan, through propose_plan if you have it. Just answer a mere question."
)
WRITABLE = "This session is no longer read-only."
_NOTES: dict[Mode, str] = {"read-only": READ_ONLY, "plan": PLANNING}


class ModeNotes(Hook):
    """Makes a note whenever the mode differs from what the model last heard."""

    async def start(self, agent: AgentState) -> None:
        self._told = agent.transcript.last_said(*_NOTES.values(), WRITABLE) or WRITABLE

    async def before_turn(self, turn: TurnState) -> None:
        self._tell(turn.agent)

    async def before_step(self, turn: TurnState) -> None:
        self._tell(turn.agent)

    async def after_compaction(self, agent: AgentState) -> None:
        await self.start(agent)
        self._tell(agent)

    def _tell(self, agent: AgentState) -> None:
        if (note := _NOTES.get(agent.gate.mode, WRITABLE)) != self._told:
            self._told = note
            agent.inbox.note(note)
