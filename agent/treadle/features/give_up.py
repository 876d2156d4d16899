"""`give_up`: with nobody to read its prose, the model needs a way to say that it failed which a script can see."""

from treadle.core.hooks import AgentState, Ending, Hook, TurnState
from treadle_tools.context import Context
from treadle_tools.output import Output, ToolError
from treadle_tools.tool import Tool, tool

NAME = "give_up"
ADVICE = "Nobody can answer you. Ending in prose reports success, so if you can't do the task, call give_up."


class GiveUp(Hook):
    """Offers the `give_up` tool where no person is there."""

    def __init__(self) -> None:
        self.tools = [tool(self.give_up)]
        self._alone = False

    def offers(self, tool: Tool, wanted: bool) -> bool:
        return wanted and self._alone

    def system_prompt(self, agent: AgentState) -> str:
        return ADVICE if NAME in agent.tools else ""

    async def start(self, agent: AgentState) -> None:
        self._alone = not (agent.gate.frontend.can_approve or agent.gate.frontend.can_ask)

    async def for_attempt(self, turn: TurnState) -> Hook:
        own = GiveUp()
        await own.before_turn(turn)
        return own

    async def before_turn(self, turn: TurnState) -> None:
        self._turn = turn

    async def give_up(self, reason: str, context: Context) -> Output:
        """End the task as failed, and say why."""
        if not reason.strip():
            raise ToolError("Say why the task can't be done.")
        self._turn.proposed = Ending("gave_up", reason.strip())
        return Output("Noted.", summary="gave up")
