"""Skills and commands: prompts that `/name` starts, in every front end. The model may pick up a skill by itself."""

from __future__ import annotations

import os
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from treadle.config.trust import is_trusted
from treadle.core.command_line import split_command
from treadle.core.hooks import Adjust, AgentState, Deny, PromptCommand, TurnState
from treadle.events import CallStarted, Notice
from treadle.features.from_files import FromFiles
from treadle.features.named_models import chosen_model
from treadle.features.rules import judge
from treadle.model.client import Model
from treadle.result import Result
from treadle.setup.instructions import mentioned_files
from treadle.setup.places import Places
from treadle.setup.rules import Rule, deciding_rule
from treadle.setup.skills import Invocation, Skill, find_skills, listing
from treadle_tools.grants import Grant, Grants, Proposal
from treadle_tools.output import ToolError
from treadle_tools.tool import Tool


class Skills(FromFiles):
    """Lists the skills in the system prompt, and turns `/name arguments` into the prompt that it stands for."""

    def __init__(self, places: Places, rules: list[Rule]) -> None:
        super().__init__(places)
        self.skills: dict[str, Skill] = {}
        self._rules = rules
        self._running: Skill | None = None
        self._usual_model: Model | None = None

    async def start(self, agent: AgentState) -> None:
        reader = self.reader(agent)
        self.skills = find_skills(reader, lambda path, text: bool(self.places.home) and is_trusted(path, text.encode()))
        self.found = reader.findings
        self.warn(agent, self.found)
        for folder in {self._readable_folder(skill) for skill in self.skills.values() if skill.kind == "skill"}:
            if not folder.is_relative_to(agent.workspace.root) and not Path.home().is_relative_to(folder):
                agent.workspace.grants.add(Grant("read", str(folder), by_user=False))

    def system_prompt(self, agent: AgentState) -> str:
        def is_allowed(name: str) -> bool:
            rule = deciding_rule(self._rules, "skill", {"name": name}, self.places.root)
            return not rule or rule.effect == "allow"

        return listing((skill for name, skill in self.skills.items() if is_allowed(name)), agent.files.guard)

    def may_allow(self, tool: Tool) -> bool:
        return any(rule.may_allow(tool.name) for skill in self.skills.values() for rule in skill.rules)

    def commands(self) -> dict[str, PromptCommand]:
        skills = self._by_command().items()
        return {name: PromptCommand(skill.description, skill.front.text("argument-hint")) for name, skill in skills}

    async def before_turn(self, turn: TurnState) -> None:
        agent = turn.agent
        name, typed = split_command(turn.prompt)
        if not (skill := self._by_command().get(name)):
            return
        turn.prompt = agent.workspace.secrets.redact(await self._expand(skill, typed, agent))
        self._running = skill
        self.warn(agent, [replace(one, is_fault=True) for one in self.found if one.source == skill.path and one.unused])
        if skill.front.among(["model", "effort"]):
            self._usual_model = agent.model.derive()
            model = await chosen_model(agent, skill.front.text("model"), skill.front.text("effort"), skill.path)
            await _become(agent.model, model)

    async def before_call(self, turn: TurnState, call: CallStarted) -> Deny | Adjust | None:
        return judge(self._running.rules, call, self.places) if self._running else None

    async def after_turn(self, turn: TurnState, result: Result) -> Result:
        self._running = None
        if usual := self._usual_model:
            self._usual_model = None
            await _become(turn.agent.model, usual)
        return result

    def _by_command(self) -> dict[str, Skill]:
        """A skill goes by its folder's name too, as it does in Claude Code."""
        skills = {name: skill for name, skill in self.skills.items() if skill.front.flag("user-invocable", True)}
        folders = {skill.path.parent.name: skill for skill in skills.values() if skill.kind == "skill"}
        return {name: skill for name, skill in folders.items() if split_command(f"/{name}") == (name, "")} | skills

    def _readable_folder(self, skill: Skill) -> Path:
        """One grant for a whole folder of skills, since each is a mount. A skill that is linked in needs its own."""
        collection = Path(os.path.realpath(skill.path.parent.parent))
        return collection if skill.folder.parent == collection and collection.name == "skills" else skill.folder

    async def _expand(self, skill: Skill, typed: str, agent: AgentState) -> str:
        root, shown_at = agent.workspace.root, agent.workspace.shown_at

        def as_seen(path: Path) -> Path:  # a private copy is shown at the project's own path
            return shown_at / path.relative_to(root) if path.is_relative_to(root) else path

        skill = replace(skill, folder=as_seen(skill.folder), project=as_seen(skill.project))
        call = Invocation(skill, typed, agent.session)
        body = ""
        for text, command in skill.pieces():
            body += call.fill(text) + (await self._inline(skill, call, command, agent) if command else "")
        parts = [f"Follow the command /{skill.name}:", body]
        if skill.kind == "skill":
            parts[0] = f"Follow the skill {skill.name}, whose files are in {skill.folder}:"
        if typed and not call.takes_arguments:
            parts.append(f"ARGUMENTS: {typed}")
        if skill.front.text("context") == "fork":
            helper = f" to the agent {name}" if (name := skill.front.text("agent")) else ""
            parts.insert(0, f"Delegate all of the following{helper}, and report what comes back.")
        guard = agent.files.guard
        attached = set(mentioned_files(typed, skill.project))  # by the front end
        named = (path for path in mentioned_files(call.fill(skill.front.body), skill.project) if path not in attached)
        blocks, _ = await agent.inbox.attach([str(path) for path in named if guard.may_read(guard.locate(str(path)))])
        return "\n\n".join([*parts, *(block["text"] for block in blocks if "text" in block)])

    async def _inline(self, skill: Skill, call: Invocation, command: str, agent: AgentState) -> str:
        """It can do what the model's own command could do with no question, and so needs no trust."""
        workspace = agent.workspace
        rule = deciding_rule([*self._rules, *skill.rules], "run_shell", {"command": command}, self.places.root)
        if rule and rule.effect != "allow":
            raise ToolError(f"/{skill.name} runs `{command}`, which the rule {rule.text} doesn't let run unasked")
        proposal = Proposal("run_shell", "write", "Run", Grant("command", command), command, "bash")
        writes = agent.gate.allows(proposal, Grants([proposal.grant]) if rule else agent.gate.grants)
        await workspace.shell.start()
        if not workspace.shell.confined and not writes:  # nothing would hold it to reading
            await agent.gate.ask(proposal)
            writes = True
        await workspace.find_secrets()
        async with workspace.checkpoints.track() if writes else nullcontext():
            done = await workspace.shell.run(call.script(command), access="write" if writes else "read")
        if done.exit_code == 0:
            return done.output.strip()
        ending = "timed out" if done.exit_code is None else f"ended with exit {done.exit_code}"
        agent.emit(Notice(f"In /{skill.name}, `{command}` {ending}{'' if writes else ', with no writes or network'}."))
        return f"{done.output.strip()}\n[`{command}` {ending}]"


async def _become(model: Model, other: Model) -> None:
    model.effort = other.effort
    if model.label != other.label:
        await model.switch(other.label)
