"""Holds calls to the permission rules. Denied paths are also closed in the workspace itself, for commands too."""

import json
from collections.abc import Sequence

from treadle.core.hooks import Adjust, AgentState, Deny, Hook, TurnState
from treadle.events import CallStarted
from treadle.features.from_files import FromFiles
from treadle.setup.findings import Finding
from treadle.setup.places import Places, Setup
from treadle.setup.rules import Rule, deciding_rule, host_of
from treadle_tools.grants import Grant, Proposal
from treadle_tools.tool import Tool


class Rules(FromFiles):
    """Denies a call, asks about it, or spares it the question. It also reports on the settings files as a whole."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup.places)
        self._setup = setup
        variables = (Finding("setting", f"variable {name}", None) for name in setup.variables)
        self.found = [*map(_finding, setup.rules), *variables, *setup.unused]

    async def open(self, agent: AgentState) -> None:
        for guards in self._setup.guards:
            guards.keep()

    async def close(self) -> None:
        for guards in self._setup.guards:
            guards.drop_if_unchanged()

    async def start(self, agent: AgentState) -> None:
        self.warn(agent, self.found)

    def may_allow(self, tool: Tool) -> bool:
        return any(rule.may_allow(tool.name) for rule in self._setup.rules)

    def for_subagent(self) -> Hook:
        return self

    async def before_call(self, turn: TurnState, call: CallStarted) -> Deny | Adjust | None:
        return judge(self._setup.rules, call, self.places)


def judge(rules: Sequence[Rule], call: CallStarted, places: Places) -> Deny | Adjust | None:
    if not (rule := deciding_rule(rules, call.name, call.arguments, places.start)):
        return None
    if rule.effect == "deny":
        text = f"Not done: the rule {rule.text} in {places.shown(rule.source)} forbids it. Don't work around this."
        return Deny(f"{text} Builds and tests can still use that path." if rule.spares_builds else text)
    if rule.effect == "ask":
        name = rule.text if rule.pattern else f"{rule.tool}(*)"
        return Adjust(confirm=question(call, f"the rule {rule.text} asks", name))
    return unasked(call)


def question(call: CallStarted, why: str, grant: str) -> Proposal:
    """It is put in every mode. `grant` is what an answer of "always", or --allow-tool, then names."""
    if isinstance(command := call.arguments.get("command"), str) and call.kind == "execute":
        return Proposal(call.name, "irreversible", f"Run ({why})", Grant("tool", grant), command, "bash")
    detail = json.dumps(call.arguments, indent=2, ensure_ascii=False)
    return Proposal(call.name, "irreversible", f"Call {call.name} ({why})", Grant("tool", grant), detail, "json")


def unasked(call: CallStarted) -> Adjust:
    """As --allow-tool does, for one call: leaving the sandbox, or a guarded path, is still asked about."""
    host = [Grant("host", host_of(call.arguments))] if call.name == "web_fetch" else []
    return Adjust(grants=[Grant("tool", call.name), *(grant for grant in host if "*" not in grant.value)])


def _finding(rule: Rule) -> Finding:
    remark = ""
    if rule.spares_builds:
        remark = "for the model's file tools only, as builds need it"
    elif rule.effect == "deny" and rule.folder:
        remark = "held for commands too"
    elif rule.effect != "allow" and rule.on_commands:
        remark = "goes by the command's text, so it is no wall"
    return Finding("rule", f"{rule.effect} {rule.text}", rule.source, remark=remark)
