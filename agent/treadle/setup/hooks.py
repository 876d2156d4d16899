"""Shell hooks as the settings files declare them."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from treadle.setup.findings import Finding, Unusable
from treadle.setup.rules import Rule, parse_rule

EVENTS = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop", "SessionEnd")
_SECONDS = {"UserPromptSubmit": 30, "SessionEnd": 5}  # a person is waiting for these
_DEFAULT_SECONDS = 600
_LIST_OF_NAMES = re.compile(r"[\w ,|-]+")


@dataclass(frozen=True)
class ShellHook:
    """One command that runs on an event."""

    event: str
    matcher: str
    command: str
    timeout: float
    source: Path
    project: Path | None  # the folder that it was written for; None for the user's own
    condition: Rule | None = None
    background: bool = False  # its verdict is not waited for
    unconfined: bool = False  # the user lets it run the project's code outside the sandbox

    @property
    def trigger(self) -> str:
        return f"{self.event}({self.matcher})" if self.matcher else self.event

    @property
    def name(self) -> str:
        command = " ".join(self.command.split())
        return f"{self.trigger} `{command[:60]}{'…' if command[60:] else ''}`"

    def fits(self, *names: str) -> bool:
        """Whether the matcher fits any of these. An event with no name to match fits all."""
        if self.matcher in ("", "*") or not names:
            return True
        if _LIST_OF_NAMES.fullmatch(self.matcher):
            return any(name.strip() in names for name in re.split("[|,]", self.matcher))
        return any(re.search(self.matcher, name) for name in names)


def parse_hooks(
    table: Any, source: Path, project: Path | None, working: Path, unused: list[Finding]
) -> Iterator[ShellHook]:
    """Each hook in the `hooks` table. One that can't be used is added to `unused`."""
    if not isinstance(table, dict):
        unused.append(Finding("setting", "hooks", source, "it must be a table of events", is_fault=True))
        return
    for event, groups in table.items():
        if event not in EVENTS:
            unused.append(Finding("hook", event, source, "Treadle has no such event"))
            continue
        for group in groups if isinstance(groups, list) else [groups]:
            if not isinstance(group, dict) or not isinstance(handlers := group.get("hooks"), list):
                unused.append(Finding("hook", event, source, 'each entry needs a list called "hooks"', is_fault=True))
                continue
            for handler in handlers:
                try:
                    yield _parse(event, group.get("matcher") or "", handler, source, project, working)
                except Unusable as why:
                    unused.append(Finding("hook", event, source, str(why), is_fault=True))


def _parse(event: str, matcher: Any, handler: Any, source: Path, project: Path | None, working: Path) -> ShellHook:
    if isinstance(handler, dict) and handler.get("type", "command") != "command":
        raise Unusable(f"its type is {handler['type']}, and Treadle runs only commands")
    if not isinstance(handler, dict) or not isinstance(command := handler.get("command"), str) or "\0" in command:
        raise Unusable("it has no command")
    if isinstance(arguments := handler.get("args"), list):
        words = (shlex.quote(str(word)) for word in (command, *arguments))
        command = " ".join(words).replace("${CLAUDE_PROJECT_DIR}", "'\"$CLAUDE_PROJECT_DIR\"'")
    timeout = handler.get("timeout", _SECONDS.get(event, _DEFAULT_SECONDS))
    if not isinstance(timeout, int | float) or not 0 < timeout < 10**9:
        raise Unusable("its timeout must be a number of seconds")
    try:
        re.compile("" if matcher == "*" else matcher)
    except (re.error, TypeError, RecursionError, OverflowError):
        raise Unusable(f"its matcher {matcher!r} is not a regular expression") from None
    condition = parse_rule("ask", handler["if"], source, project=working, working=working) if "if" in handler else None
    unconfined = handler.get("unconfined") is True and not project
    background = handler.get("async") is True
    return ShellHook(event, matcher, command, timeout, source, project, condition, background, unconfined)
