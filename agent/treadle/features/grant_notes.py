"""Tells the model of each grant that the user makes in the middle of a session, so that it tries again."""

from treadle.core.hooks import AgentState, Hook, TurnState
from treadle.events import Decided, Event
from treadle_tools.grants import Grant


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
            turn.agent.inbox.note(
                f"The user now allows {'; '.join(new)}. Try again whatever was refused for lack of it."
            )
