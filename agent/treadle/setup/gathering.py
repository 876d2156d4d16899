"""Gathers hooks, permission rules and MCP servers from every settings file, and asks for trust where they need it."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from treadle.setup import guards
from treadle.setup.findings import Finding, Kind, Malformed, Unusable
from treadle.setup.hooks import ShellHook, parse_hooks
from treadle.setup.places import Places, Setup, Trusts
from treadle.setup.rules import EFFECTS, Rule, parse_rule
from treadle.setup.servers import ServerEntry, from_codex, masked

MAX_SETTINGS = 64 << 20  # bytes; Claude Code keeps its history beside its servers

_REMOVAL = "the removal of rules or hooks"
_MEANINGLESS = ("$schema", "description", "enableAllProjectMcpServers", "enabledMcpjsonServers")
_WHY_UNUSED = {
    "additionalDirectories": "it would open the sandbox. Use --add-dir",
    "defaultMode": "use --mode",
    "model": "use --model",
    "sandbox": "Treadle's sandbox has settings of its own",
    "enabledPlugins": "plugins are not read",
}


class SettingsFile(NamedTuple):
    path: Path
    form: str  # as `Places.settings_files` gives it
    project: Path | None  # the folder that it was written for; None for the user's own


@dataclass
class _Content:
    """What one file declares."""

    hooks: list[ShellHook] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    servers: dict[str, Any] = field(default_factory=dict)
    local_servers: dict[str, Any] = field(default_factory=dict)  # the user's own for this project; these win
    servers_off: list[Any] = field(default_factory=list)
    hooks_off: bool = False
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def allowances(self) -> list[Rule]:
        return [rule for rule in self.rules if rule.effect == "allow"]

    @property
    def wants(self) -> str:
        parts = {
            "hooks": self.hooks or self.hooks_off,
            "allow rules": self.allowances,
            "variables": self.variables,
            "MCP servers": self.servers or self.local_servers,
        }
        return ", ".join(name for name, present in parts.items() if present)

    def digest(self) -> bytes:
        """The parts of a user's file that need trust. Its agent keeps rewriting the rest, which may hold keys."""
        parts = {
            "hooks": [f"{hook.trigger}: {hook.command}" for hook in self.hooks],
            "unconfined": [hook.command for hook in self.hooks if hook.unconfined],
            "disableAllHooks": self.hooks_off,
            **masked({"env": self.variables}),
            "allow": [rule.text for rule in self.allowances],
            "mcpServers": {name: masked(entry) for name, entry in (self.servers | self.local_servers).items()},
        }
        return json.dumps({name: part for name, part in parts.items() if part}, indent=2, default=str).encode()


class Gathering:
    """One pass over the files. With no `trusts`, only what tightens is taken: the `deny` and `ask` rules."""

    def __init__(self, places: Places, trusts: Trusts | None, kept: Path) -> None:
        """`kept` is the folder of the copies that `guards` makes."""
        self._kept = kept
        self._places = places
        self._trusts = trusts
        self._setup = Setup(places)
        self._unused = self._setup.unused

    def run(self) -> Setup:
        setup = self._setup
        files: dict[str, SettingsFile] = {}
        for path, form, project in self._places.settings_files():
            if any(guards.copies(self._kept, Path(path))):  # even if it is gone, or now a link to another
                files[f"kept {path}"] = SettingsFile(Path(path), form, project)
            elif os.path.isfile(path):
                files.setdefault(os.path.realpath(path), SettingsFile(Path(path), form, project))
        contents = [(file, self._with_kept(file, self._read(file))) for file in files.values()]
        for file, content in contents:
            setup.rules += content.rules
            setup.hooks += content.hooks
            setup.variables |= content.variables
            self._add_servers(content.servers, file)
        for file, content in contents:
            self._add_servers(content.local_servers, file)
        for file, content in contents:
            why = f"{self._places.shown(file.path)} turns it off"
            for name in [name for name in setup.servers if name in content.servers_off]:
                self._unused.append(Finding("MCP server", name, setup.servers.pop(name).source, why))
            if content.hooks_off:
                self._unused += [Finding("hook", hook.name, hook.source, why) for hook in setup.hooks]
                setup.hooks = []
        if not self._places.other_agents:
            self._unused.append(Finding("setting", "Claude Code's and Codex's files", None, "--ignore-other-agents"))
        return setup

    def _with_kept(self, file: SettingsFile, content: _Content) -> _Content:
        """Add the rules and hooks that the file lost during a session, unless the user agrees that they go."""
        for copy in guards.copies(self._kept, file.path):
            with suppress(Unusable):
                old = Gathering(self._places, None, self._kept)._parse(file, read_table(copy, toml=False)[1])
                rules = [rule for rule in old.rules if rule not in content.rules]
                hooks = [hook for hook in old.hooks if hook not in content.hooks]
                lost = "\n".join([*(f"- {r.effect} {r.text}" for r in rules), *(f"- {hook.name}" for hook in hooks)])
                if not lost or (self._trusts and self._trusts(file.path, lost.encode(errors="replace"), _REMOVAL)):
                    guards.drop(copy)
                else:
                    content.rules += rules
                    content.hooks += hooks if self._trusts else []
                    self._unused.append(Finding("setting", "file", file.path, f"{_REMOVAL} needs `treadle trust`"))
        return content

    def _read(self, file: SettingsFile) -> _Content:
        """A file's content, less what needs trust and has none."""
        if not os.path.isfile(file.path):
            return _Content()
        try:
            data, values = read_table(file.path, toml=file.form in ("treadle", "codex"))
        except Unusable as why:
            self._unused.append(Finding("setting", "file", file.path, str(why), is_fault=True))
            return _Content()
        content = self._trusted(file, data, self._parse(file, dict(values)))
        lists = {effect: [rule.text for rule in content.rules if rule.effect == effect] for effect in ("deny", "ask")}
        if file.path.is_relative_to(self._places.root) and (content.hooks or any(lists.values())):
            tables = {"permissions": lists, "hooks": values["hooks"] if content.hooks else {}}
            self._setup.guards.append(guards.Guards(self._kept, file.path, data, tables))
        return content

    def _trusted(self, file: SettingsFile, data: bytes, content: _Content) -> _Content:
        if not content.wants:
            return content
        own = file.form == "treadle" and not file.project
        if self._trusts and (own or self._trusts(file.path, data if file.project else content.digest(), content.wants)):
            return content
        why_not = "it needs `treadle trust`" if self._trusts else "only the command takes this from files"
        names: dict[Kind, Iterable[str]] = {
            "hook": (hook.name for hook in content.hooks),
            "rule": (f"allow {rule.text}" for rule in content.allowances),
            "MCP server": content.servers | content.local_servers,
            "setting": (f"variable {name}" for name in content.variables),
        }
        self._unused += [Finding(kind, name, file.path, why_not) for kind in names for name in names[kind]]
        tightening = [rule for rule in content.rules if rule.effect != "allow"]
        return _Content(rules=tightening, servers_off=content.servers_off)

    def _parse(self, file: SettingsFile, values: dict[str, Any]) -> _Content:
        """Takes each key that it knows out of `values`, so that the rest can be reported."""
        content = _Content()
        if file.form == "servers":
            bare = all(isinstance(entry, dict) and {"command", "url"} & set(entry) for entry in values.values())
            content.servers = values if bare else self._typed(values, "mcpServers", file, {}, required=True)
        elif file.form == "claude account":  # its other keys are about the account, and are not reported
            content.servers = self._typed(values, "mcpServers", file, {})
            projects = self._typed(values, "projects", file, {})
            for folder in self._places.folders:
                project = self._typed(projects, str(folder), file, {})
                content.local_servers |= self._typed(project, "mcpServers", file, {})
                content.servers_off += self._typed(project, "disabledMcpServers", file, [])
                content.servers_off += self._typed(project, "disabledMcpjsonServers", file, [])
        else:
            working = file.project or self._places.start
            content.hooks = list(parse_hooks(values.pop("hooks", {}), file.path, file.project, working, self._unused))
            if file.form != "codex":
                content.rules = list(self._rules(self._typed(values, "permissions", file, {}), file))
            if file.form == "claude":
                content.hooks_off = values.pop("disableAllHooks", False) is True
                content.servers_off = self._typed(values, "disabledMcpjsonServers", file, [])
                content.variables = dict(self._variables(self._typed(values, "env", file, {}), file))
            else:
                servers = self._typed(values, "mcp_servers", file, {})
                content.servers = {name: from_codex(entry) for name, entry in servers.items()}
            if file.form != "treadle":
                self._pass_over(values, file)
        return content

    def _rules(self, table: dict[str, Any], file: SettingsFile) -> Iterator[Rule]:
        places = self._places
        top = file.project or file.path.parent
        working = [file.project] if file.project else [places.root, places.start]
        for effect in EFFECTS:
            for text in self._typed(table, effect, file, []):
                try:
                    rules = {parse_rule(effect, text, file.path, project=top, working=one): None for one in working}
                    if effect == "allow" and any(r.folder and not r.folder.is_relative_to(places.root) for r in rules):
                        raise Unusable("it would open the sandbox. Use --allow-read or --add-dir")
                    yield from rules
                except Unusable as why:
                    is_fault = effect != "allow" and isinstance(why, Malformed)
                    self._unused.append(Finding("rule", f"{effect} {text}", file.path, str(why), is_fault))
        self._pass_over(table, file)

    def _variables(self, table: dict[str, Any], file: SettingsFile) -> Iterator[tuple[str, str]]:
        for name, value in table.items():
            text = value if isinstance(value, str) else json.dumps(value)
            if name.startswith(("ANTHROPIC_", "CLAUDE_CODE_")):
                self._unused.append(Finding("setting", f"variable {name}", file.path, "it is for Claude Code itself"))
            elif name.isidentifier() and not re.search("[\0\ud800-\udfff]", text):
                yield name, text
            else:
                self._unused.append(Finding("setting", f"variable {name}", file.path, "no program could get it", True))

    def _add_servers(self, entries: dict[str, Any], file: SettingsFile) -> None:
        for name, entry in entries.items():
            if hidden := self._setup.servers.get(name):
                why = f"{self._places.shown(file.path)} has one of the same name"
                self._unused.append(Finding("MCP server", name, hidden.source, why))
            inherits = file.form in ("servers", "claude account")
            self._setup.servers[name] = ServerEntry(entry, file.path, file.project or self._places.start, inherits)

    def _typed(self, table: dict[str, Any], key: str, file: SettingsFile, empty: Any, *, required: bool = False) -> Any:
        """Take a key out of a table. One that is absent, or not of the type of `empty`, gives that."""
        value = table.pop(key, None)
        if isinstance(value, type(empty)):
            return value
        if value is not None or required:
            why = f"it must be a {'list' if isinstance(empty, list) else 'table'}" if value else "it is missing"
            self._unused.append(Finding("setting", key, file.path, why, is_fault=True))
        return empty

    def _pass_over(self, table: dict[str, Any], file: SettingsFile) -> None:
        for key in table:
            if key not in _MEANINGLESS:
                why = _WHY_UNUSED.get(key, "Treadle has no such setting")
                self._unused.append(Finding("setting", key, file.path, why))


def read_table(path: Path, *, toml: bool) -> tuple[bytes, dict[str, Any]]:
    """A JSON or TOML file's bytes, and its keys. Raises Unusable."""
    try:
        with path.open("rb") as file:
            data = file.read(min(MAX_SETTINGS + 1, os.fstat(file.fileno()).st_size or MAX_SETTINGS))
    except OSError as error:
        raise Unusable(f"it can't be read ({error.strerror})") from None
    if len(data) > MAX_SETTINGS:
        raise Unusable(f"it is over {MAX_SETTINGS >> 20} MB")
    return data, parse_table(data, toml=toml)


def parse_table(data: bytes, *, toml: bool) -> dict[str, Any]:
    import tomllib

    try:
        values = tomllib.loads(data.decode("utf-8-sig")) if toml else json.loads(data if data.strip() else "{}")
    except (ValueError, RecursionError) as error:
        raise Unusable(f"it is not valid {'TOML' if toml else 'JSON'} ({error})") from None
    if not isinstance(values, dict):
        raise Unusable("it must hold a JSON object")
    return values
