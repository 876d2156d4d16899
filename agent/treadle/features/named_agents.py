"""Named agents: the model is told of them, and `delegate` runs one with its own prompt, tools and model."""

from __future__ import annotations

from typing import TYPE_CHECKING

from treadle.core.hooks import AgentState, Ending, Hook, TurnState
from treadle.features.delegate import Brief
from treadle.features.from_files import FromFiles
from treadle.features.named_models import chosen_model
from treadle.setup.agents import NamedAgent, find_agents
from treadle.setup.places import Places
from treadle.setup.skills import MAX_LISTING
from treadle_tools.output import ToolError

if TYPE_CHECKING:
    from treadle.features.mcp import McpServers
    from treadle.features.skills import Skills


class NamedAgents(FromFiles):
    """Lists the named agents in the system prompt, and briefs one."""

    def __init__(self, places: Places, skills: Skills | None, servers: McpServers | None) -> None:
        super().__init__(places)
        self._skills = skills
        self._servers = servers
        self._agents: dict[str, NamedAgent] = {}

    async def start(self, agent: AgentState) -> None:
        reader = self.reader(agent)
        self._agents = find_agents(reader)
        self.found = reader.findings
        self.warn(agent, self.found)

    def system_prompt(self, agent: AgentState) -> str:
        if not self._agents or "delegate" not in agent.tools:
            return ""
        share = MAX_LISTING // len(self._agents)
        rows = []
        for named in self._agents.values():
            edits = named.tools and not named.read_only and any(map(named.may_use, ("write_file", "edit_file")))
            rows.append(f"- {named.name}{' (set write)' if edits else ''}: {named.description[:share]}")
        return "\n".join(["Agents. When one fits a task, give its name to delegate:", *rows])

    def names(self) -> list[str]:
        return list(self._agents)

    async def adapt(self, brief: Brief, name: str, parent: AgentState, *, write: bool) -> None:
        named = self._agents[name]
        if write and named.read_only:
            raise ToolError(f"The agent {name} only reads. Leave out write.")
        skills = [skill for wanted in named.skills if self._skills and (skill := self._skills.skills.get(wanted))]
        loaded = (f"The skill {skill.name}, from {skill.folder}:\n\n{skill.front.body}" for skill in skills)
        brief.role = "\n\n".join([named.prompt, *loaded, brief.role])
        brief.tools = {tool: offered for tool, offered in brief.tools.items() if named.may_use(tool)}
        brief.model = await chosen_model(parent, named.model, named.effort, named.path)
        brief.hooks = [_StepLimit(named.max_steps)] if named.max_steps else []
        if self._servers and not named.read_only:
            lent = self._servers.lend(parent, named.may_use)
            brief.hooks = [lent, *brief.hooks]
            brief.tools |= {tool.name: tool for tool in lent.tools}


class _StepLimit(Hook):
    """Ends a sub-agent that is still making calls at its last step."""

    def __init__(self, steps: int) -> None:
        self._left = steps

    async def before_step(self, turn: TurnState) -> None:
        self._left -= 1
        if self._left <= 0:
            turn.proposed = Ending("limit", "steps")
