"""Reads what hooks said, by their exit codes and their output."""

import json
from dataclasses import dataclass, field
from typing import Any

from treadle.features.shell_hooks.running import Ran
from treadle.setup.hooks import ShellHook
from treadle_tools.text import clip, strip_escapes

MAX_TEXT = 10_000  # characters
_HEARD = ("SessionStart", "UserPromptSubmit")  # the events whose plain output is for the model


@dataclass
class Verdict:
    """What all the hooks of one event said."""

    objections: list[str] = field(default_factory=list)
    context: list[str] = field(default_factory=list)  # for the model
    notices: list[str] = field(default_factory=list)  # for the user
    stop: str | None = None  # the turn is to end, for this reason
    ask: str | None = None  # the call is to be put to the user, for this reason
    allow: bool = False
    new_input: dict[str, Any] | None = None

    def add(self, hook: ShellHook, ran: Ran) -> None:
        stdout = ran.stdout.strip()
        if ran.exit_code is None:
            self.notices.append(f"The hook {hook.name} was stopped after {hook.timeout:g} s.")
            return
        objected = len(self.objections)
        said = None
        if stdout.startswith("{"):
            try:
                said = json.loads(stdout)
            except (ValueError, RecursionError):
                self.notices.append(f"The hook {hook.name} printed broken JSON: {_text(stdout, 200)}")
            else:
                self._take(said)
        elif ran.exit_code == 0 and stdout and hook.event in _HEARD:
            self.context.append(_text(stdout))
        if ran.exit_code == 2 and (ran.stderr.strip() or len(self.objections) == objected):
            self.objections.append(_text(ran.stderr) or f"The hook {hook.name} gave no reason.")
        elif ran.exit_code not in (0, 2) and said is None:
            where = " in the sandbox" if hook.project else ""
            self.notices.append(f"The hook {hook.name} failed{where} (exit {ran.exit_code}). {_text(ran.stderr, 500)}")

    def _take(self, said: dict[str, Any]) -> None:
        specific = said["hookSpecificOutput"] if isinstance(said.get("hookSpecificOutput"), dict) else {}
        decision = specific.get("permissionDecision") or said.get("decision")
        reason = _text(specific.get("permissionDecisionReason") or said.get("reason"))
        if decision in ("deny", "block"):
            self.objections.append(reason or "A hook blocked it, and gave no reason.")
        elif decision == "ask":
            self.ask = reason
        self.allow |= decision in ("allow", "approve")
        if said.get("continue") is False:
            self.stop = _text(said.get("stopReason")) or "a hook ended the turn"
        if isinstance(specific.get("updatedInput"), dict):
            self.new_input = specific["updatedInput"]
        self.context += filter(None, [_text(specific.get("additionalContext"))])
        self.notices += filter(None, [_text(said.get("systemMessage"))])


def _text(value: object, limit: int = MAX_TEXT) -> str:
    return strip_escapes(clip(value, limit)).strip() if isinstance(value, str) else ""
