"""Finds named agents: Claude Code's Markdown files, and Codex's TOML ones."""

import re
from dataclasses import dataclass
from pathlib import Path

from treadle.setup.findings import Finding, Unusable
from treadle.setup.front_matter import FrontMatter
from treadle.setup.gathering import parse_table
from treadle.setup.reader import Reader
from treadle.setup.skills import MAX_DESCRIPTION
from treadle.setup.tool_names import is_known, is_named

_UNUSED_KEYS = ("mcpServers", "hooks", "memory", "background")


@dataclass(frozen=True)
class NamedAgent:
    """A sub-agent with a prompt of its own, and perhaps its own tools and model."""

    name: str
    description: str
    prompt: str
    path: Path
    tools: tuple[str, ...] = ()  # none means all
    disallowed: tuple[str, ...] = ()
    model: str = ""
    effort: str = ""
    max_steps: int | None = None
    skills: tuple[str, ...] = ()
    read_only: bool = False

    def may_use(self, tool: str) -> bool:
        def among(names: tuple[str, ...]) -> bool:
            return any(is_named(tool, name.partition("(")[0]) for name in names)

        return (not self.tools or among(self.tools)) and not among(self.disallowed)


def find_agents(reader: Reader) -> dict[str, NamedAgent]:
    """By name. The project's take the place of the user's."""
    agents: dict[str, NamedAgent] = {}
    for folder, personal in reader.places.collections("agents"):
        for path in reader.files("agent", folder, ".md", ".toml"):
            try:
                text = reader.text(path, personal=personal)
                agent = _from_toml(path, text) if path.suffix == ".toml" else _from_markdown(path, text, reader)
            except Unusable as why:
                reader.refuse("agent", path, why)
                continue
            if not agent.name or not agent.description:  # most likely notes that lie beside the agents
                reader.findings.append(Finding("agent", "", path, "an agent needs a name and a description"))
                continue
            if hidden := agents.get(agent.name):
                reader.pass_over("agent", hidden.name, hidden.path, path)
            agents[agent.name] = agent
    reader.findings += [Finding("agent", agent.name, agent.path) for agent in agents.values()]
    return agents


def _from_markdown(path: Path, text: str, reader: Reader) -> NamedAgent:
    front = FrontMatter(text)
    for key in front.among(_UNUSED_KEYS):
        reader.findings.append(Finding("setting", key, path, "Treadle's named agents have no such setting"))
    tools = tuple(front.items("tools", spaces=True))
    for name in tools:
        if not is_known(name.partition("(")[0]) and name != "*":
            reader.findings.append(Finding("setting", f"tool {name}", path, "a delegate has no such tool"))
    return NamedAgent(
        front.text("name"),
        front.text("description")[:MAX_DESCRIPTION],
        front.body,
        path,
        tools=tools,
        disallowed=tuple(front.items("disallowedTools", spaces=True)),
        model=front.text("model"),
        effort=front.text("effort"),
        max_steps=int(steps) if re.fullmatch(r"[1-9][0-9]{0,8}", steps := front.text("maxTurns")) else None,
        skills=tuple(front.items("skills", spaces=True)),
        read_only=front.text("permissionMode") == "plan",
    )


def _from_toml(path: Path, text: str) -> NamedAgent:
    values = {key: value for key, value in parse_table(text.encode(), toml=True).items() if isinstance(value, str)}
    return NamedAgent(
        values.get("name", ""),
        " ".join(values.get("description", "").split())[:MAX_DESCRIPTION],
        values.get("developer_instructions", ""),
        path,
        model=values.get("model", ""),
        effort=values.get("model_reasoning_effort", ""),
        read_only=values.get("sandbox_mode") == "read-only",
    )
