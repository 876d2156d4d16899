"""Tells the model when it can't write. The mode can change at any time, so this stays out of the system prompt."""

from treadle.core.hooks import AgentState, Hook, TurnState

READ_ONLY = 'This session is read-only: nothing can be changed, and commands need access "read".'
WRITABLE = "This session is no longer read-only."


class ModeNotes(Hook):
    """Makes a note whenever the mode differs from what the model last heard."""

    async def start(self, agent: AgentState) -> None:
        self._told_read_only = agent.transcript.last_said(READ_ONLY, WRITABLE) == READ_ONLY

    async def before_turn(self, turn: TurnState) -> None:
        self._tell(turn.agent)

    async def before_step(self, turn: TurnState) -> None:
        self._tell(turn.agent)

    async def after_compaction(self, agent: AgentState) -> None:
        await self.start(agent)
        self._tell(agent)

    def _tell(self, agent: AgentState) -> None:
        if agent.gate.read_only != self._told_read_only:
            self._told_read_only = agent.gate.read_only
            agent.inbox.note(READ_ONLY if agent.gate.read_only else WRITABLE)
