"""Where set-up is looked for, and which of it exists. With none, the rest of this package is never imported."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from treadle.setup.findings import Finding
    from treadle.setup.guards import Guards
    from treadle.setup.hooks import ShellHook
    from treadle.setup.rules import Rule
    from treadle.setup.servers import ServerEntry

    Form = Literal["treadle", "claude", "claude account", "codex", "servers"]  # of a settings file

TABLES = ("hooks", "permissions", "mcp_servers")  # of Treadle's own config
_SIGNS = ("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", ".claude", ".agents", ".codex", ".treadle")

# Given a file, the bytes that the answer is about and what they want, says whether the user trusts them.
Trusts = Callable[[Path, bytes, str], bool]


class Places:
    """The folders of one run. `home` and `config` are None for a run that must not read the user's own files."""

    def __init__(self, root: Path, start: Path, home: Path | None, config: Path | None, other_agents: bool) -> None:
        self.root = root
        self.origin = root  # the real workspace, where `root` is a copy
        self.start = start  # the root, or the folder in it where Treadle was started
        self.folders = list(accumulate(start.parts[len(root.parts) :], Path.joinpath, initial=root))  # down to there
        self.home = home
        self.config = config  # Treadle's own
        self.other_agents = other_agents  # whether Claude Code's and Codex's files count
        self.claude = self._of_other_agent("CLAUDE_CONFIG_DIR", ".claude")
        self.codex = self._of_other_agent("CODEX_HOME", ".codex")

    def moved(self, root: Path) -> Places:
        """The same places, in a copy of the workspace."""
        if root == self.root:
            return self
        moved = Places(root, root / self.start.relative_to(self.root), self.home, self.config, self.other_agents)
        moved.origin = self.origin
        return moved

    def from_the_top(self) -> list[Path]:
        """The folders whose instructions hold from the start: those above the workspace, then the project's."""
        return [*reversed(self.origin.parents if self.home else ()), *self.folders]

    def may_have_instructions(self, folders: Iterable[Path] | None = None) -> bool:
        """A quick look at these folders, or at those that are read at the start."""
        if folders is None:
            if any(map(os.path.isdir, filter(None, [self.config, self.claude, self.codex]))):
                return True
            folders = self.from_the_top()
        return any(os.path.lexists(f"{folder}/{name}") for folder in folders for name in _SIGNS)

    def collections(self, name: str, within: Path | None = None) -> list[tuple[Path, bool]]:
        """The folders called `name`, such as "skills", each with whether it is the user's own. Later ones win."""
        tops = (".codex", ".agents", ".claude", ".treadle") if self.other_agents else (".agents", ".treadle")
        own = [] if within else [self.codex, self.home and f"{self.home}/.agents", self.claude, self.config]
        found = {f"{folder}/{name}": True for folder in own if folder}
        for folder in [within] if within else self.folders:
            for top in tops:
                found.setdefault(f"{folder}/{top}/{name}", False)
        return [(Path(folder), personal) for folder, personal in found.items() if os.path.isdir(folder)]

    def settings_files(self) -> Iterator[tuple[str, Form, Path | None]]:
        """Each that could exist, with its form and the project folder that it is for. A later one's server wins."""
        if self.codex:
            yield f"{self.codex}/config.toml", "codex", None
            yield f"{self.codex}/hooks.json", "claude", None
        if self.claude and self.home:
            beside = self.home if self.claude == self.home / ".claude" else self.claude
            yield f"{beside}/.claude.json", "claude account", None
            yield f"{self.claude}/settings.json", "claude", None
        if self.config:
            yield f"{self.config}/config.toml", "treadle", None
        for folder in self.folders:
            if self.other_agents:
                yield f"{folder}/.codex/config.toml", "codex", folder
                for name in (".codex/hooks.json", ".claude/settings.json", ".claude/settings.local.json"):
                    yield f"{folder}/{name}", "claude", folder
            yield f"{folder}/.mcp.json", "servers", folder
            if folder in (self.root, self.start):
                yield f"{folder}/.treadle/config.toml", "treadle", folder

    def shown(self, path: Path) -> str:
        """A path as a person would write it."""
        if path.is_relative_to(self.root):
            return str(path.relative_to(self.root))
        return f"~/{path.relative_to(self.home)}" if self.home and path.is_relative_to(self.home) else str(path)

    def _of_other_agent(self, variable: str, name: str) -> Path | None:
        if not self.home or not self.other_agents:
            return None
        return Path(os.environ.get(variable) or self.home / name).absolute()


class Setup:
    """What the settings files add up to."""

    def __init__(self, places: Places) -> None:
        self.places = places
        self.hooks: list[ShellHook] = []
        self.rules: list[Rule] = []
        self.servers: dict[str, ServerEntry] = {}
        self.variables: dict[str, str] = {}
        self.guards: list[Guards] = []  # of the files that the agent could change
        self.unused: list[Finding] = []
