"""Named agents: the model is told of them, and `delegate` runs one with its own prompt, tools and model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from treadle.core.hooks import AgentState, Ending, Hook, TurnState
from treadle.errors import suggestion
from treadle.features.from_files import FromFiles
from treadle.features.named_models import chosen_model
from treadle.features.skills import MAX_LISTING, Skills
from treadle.model.client import Model
from treadle.setup.agents import NamedAgent, find_agents
from treadle.setup.places import Places
from treadle_tools.output import ToolError
from treadle_tools.tool import Tool

# Claude Code's own agents, which commands and skills often ask for. The usual delegate stands in for them.
_USUAL = ("", "general-purpose", "Explore", "Plan")


class Brief(NamedTuple):
    """What a sub-agent is started with."""

    role: str
    tools: Mapping[str, Tool]
    model: Model | None = None
    hooks: Sequence[Hook] = ()


class NamedAgents(FromFiles):
    """Lists the named agents in the system prompt, and briefs one."""

    def __init__(self, places: Places, skills: Skills) -> None:
        super().__init__(places)
        self._skills = skills
        self._agents: dict[str, NamedAgent] = {}

    async def start(self, agent: AgentState) -> None:
        self._agents, self.found = {}, ()
        if not self.places.moved(agent.workspace.root).collections("agents"):
            return
        reader = self.reader(agent)
        self._agents = find_agents(reader)
        self.found = reader.findings
        self.warn(agent, self.found)

    def system_prompt(self, agent: AgentState) -> str:
        if not self._agents or "delegate" not in agent.tools:
            return ""
        share = MAX_LISTING // len(self._agents)
        rows = (f"- {named.name}: {named.description[:share]}" for named in self._agents.values())
        return "\n".join(["Agents. When one fits a task, give its name to delegate:", *rows])

    async def brief(self, name: str, parent: AgentState, usual: Brief, *, write: bool) -> Brief:
        """The `usual` one, narrowed by the agent of this name. Raises ToolError."""
        if not (named := self._agents.get(name)):
            if name in _USUAL:
                return usual
            raise ToolError(f"There is no agent {name!r}{suggestion(name, list(self._agents)) or '. Leave it out.'}")
        if write and named.read_only:
            raise ToolError(f"The agent {name} only reads. Leave out write.")
        skills = [skill for wanted in named.skills if (skill := self._skills.skills.get(wanted))]
        loaded = (f"The skill {skill.name}, from {skill.folder}:\n\n{skill.front.body}" for skill in skills)
        return Brief(
            "\n\n".join([named.prompt, *loaded, usual.role]),
            {tool: offered for tool, offered in usual.tools.items() if named.may_use(tool)},
            await chosen_model(parent, named.model, named.effort, named.path),
            [_StepLimit(named.max_steps)] if named.max_steps else [],
        )


class _StepLimit(Hook):
    """Ends a sub-agent that is still making calls at its last step."""

    def __init__(self, steps: int) -> None:
        self._left = steps

    async def before_step(self, turn: TurnState) -> None:
        self._left -= 1
        if self._left <= 0:
            turn.proposed = Ending("limit", "steps")
