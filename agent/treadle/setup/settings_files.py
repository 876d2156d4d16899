"""Which settings files there are, and what they add up to."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from treadle.setup.findings import Finding
from treadle.setup.hooks import ShellHook
from treadle.setup.places import Places
from treadle.setup.rules import Rule
from treadle.setup.servers import ServerEntry

TABLES = ("hooks", "permissions", "mcp_servers")  # of Treadle's own config

# Given a file, the bytes that the answer is about and what they want, says whether the user trusts them.
Trusts = Callable[[Path, bytes, str], bool]
Form = Literal["treadle", "claude", "claude account", "codex", "servers"]


class Setup:
    """What the settings files add up to."""

    def __init__(self, places: Places) -> None:
        self.places = places
        self.hooks: list[ShellHook] = []
        self.rules: list[Rule] = []
        self.servers: dict[str, ServerEntry] = {}
        self.unused: list[Finding] = []


class SettingsFile(NamedTuple):
    path: Path
    form: Form
    project: Path | None = None  # the folder that it was written for; None for the user's own


def settings_files(places: Places) -> list[SettingsFile]:
    """Those that exist, each once. A later one's server takes the place of an earlier one's."""
    files: dict[str, SettingsFile] = {}
    for file in _candidates(places):
        if os.path.isfile(file.path):
            files.setdefault(os.path.realpath(file.path), file)
    return list(files.values())


def _candidates(places: Places) -> Iterator[SettingsFile]:
    if places.codex:
        yield SettingsFile(places.codex / "config.toml", "codex")
        yield SettingsFile(places.codex / "hooks.json", "claude")
    if places.claude and places.home:
        moved = places.claude != places.home / ".claude"
        yield SettingsFile((places.claude if moved else places.home) / ".claude.json", "claude account")
        yield SettingsFile(places.claude / "settings.json", "claude")
    if places.config:
        yield SettingsFile(places.config / "config.toml", "treadle")
    for folder in places.folders:
        if places.other_agents:
            yield SettingsFile(folder / ".codex/config.toml", "codex", folder)
            for name in (".codex/hooks.json", ".claude/settings.json", ".claude/settings.local.json"):
                yield SettingsFile(folder / name, "claude", folder)
        yield SettingsFile(folder / ".mcp.json", "servers", folder)
        if folder in (places.root, places.start):
            yield SettingsFile(folder / ".treadle/config.toml", "treadle", folder)
