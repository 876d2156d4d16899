"""`ask_user`: the model's own questions, put to the person who is there."""

from itertools import starmap
from typing import Annotated

from treadle.core.frontend import Option, Question
from treadle.core.hooks import AgentState, Hook
from treadle_tools.context import Context
from treadle_tools.output import Output, ToolError
from treadle_tools.tool import Tool, tool

MAX_OPTIONS = 20
UNANSWERED = "The user gave no answer. If you can't go on without one, end your turn with the question."
OTHER = Option("option-other", "Something else…")


class AskUser(Hook):
    """Offers the `ask_user` tool where a person can answer."""

    def __init__(self) -> None:
        self.tools = [tool(self.ask_user)]
        self._can_ask = False

    def offers(self, tool: Tool, wanted: bool) -> bool:
        return wanted and self._can_ask

    async def start(self, agent: AgentState) -> None:
        self._gate = agent.gate
        self._can_ask = agent.gate.frontend.can_ask

    async def ask_user(
        self, context: Context, question: str, options: Annotated[list[str] | None, "Best first"] = None
    ) -> Output:
        """Ask the user about a choice that is theirs and that the project can't settle."""
        options = list(dict.fromkeys(option.strip() for option in options or () if option.strip()))
        if not (question := question.strip()):
            raise ToolError("The question is empty.")
        if len(options) > MAX_OPTIONS:
            raise ToolError(f"Give at most {MAX_OPTIONS} options.")
        answer = await self._ask(question, options)
        if not (answer := (answer or "").strip()):
            return Output(UNANSWERED, summary="no answer")
        return Output(f"The user answered: {answer}", summary=answer)

    async def _ask(self, question: str, options: list[str]) -> str | None:
        if options:
            labels = {f"option-{number}": label for number, label in enumerate(options)}
            listed = [*starmap(Option, labels.items()), OTHER]
            answer = await self._gate.question(Question(question, listed, by_model=True))
            if answer != OTHER.key:
                return answer and labels.get(answer, answer)  # a program answers in words at once
        return await self._gate.question(Question(question, by_model=True))
