"""Tells the model of the mode and of new grants. Both can change at any time, so they stay out of the system prompt."""

from treadle.config.modes import Mode
from treadle.core.hooks import AgentState, Hook, TurnState
from treadle.events import Decided, Event
from treadle_tools.grants import Grant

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


class GrantNotes(Hook):
    """Makes a note of new grants, other than those that answered a question: that call has gone ahead already."""

    async def start(self, agent: AgentState) -> None:
        self._grants = agent.gate.grants
        self._known: list[Grant] = list(self._grants)

    def on_event(self, event: Event) -> None:
        if isinstance(event, Decided) and event.verdict == "always":
            self._known += list(self._grants)[-1:]

    async def before_turn(self, turn: TurnState) -> None:
        turn.agent.workspace.look_again()
        await self.before_step(turn)

    async def before_step(self, turn: TurnState) -> None:
        new = [grant.words for grant in self._grants if grant.by_user and grant not in self._known]
        self._known = list(self._grants)
        if new and turn.agent.transcript.messages:
            allowed = "; ".join(new)
            turn.agent.inbox.note(f"The user now allows {allowed}. Try again whatever was refused for lack of it.")
