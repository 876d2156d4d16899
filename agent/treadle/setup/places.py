"""Where set-up is looked for."""

import os
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple


class Places(NamedTuple):
    """The folders of one run. `home` and `config` are None for a run that must not read the user's own files."""

    root: Path
    start: Path  # the root, or the folder in it where Treadle was started
    home: Path | None
    config: Path | None  # Treadle's own
    other_agents: bool = True  # whether Claude Code's and Codex's files count
    origin: Path | None = None  # the real workspace, where `root` is a copy

    @property
    def folders(self) -> list[Path]:
        """From the root down to where Treadle was started."""
        return list(accumulate(self.start.parts[len(self.root.parts) :], Path.joinpath, initial=self.root))

    @property
    def claude(self) -> Path | None:
        return self._of_other_agent("CLAUDE_CONFIG_DIR", ".claude")

    @property
    def codex(self) -> Path | None:
        return self._of_other_agent("CODEX_HOME", ".codex")

    def moved(self, root: Path) -> "Places":
        """The same places, in a copy of the workspace."""
        return self._replace(origin=self.origin or self.root, root=root, start=root / self.start.relative_to(self.root))

    def collections(self, name: str) -> list[tuple[Path, bool]]:
        """The folders called `name`, such as "skills", each with whether it is the user's own. Later ones win."""
        tops = (".codex", ".agents", ".claude", ".treadle") if self.other_agents else (".agents", ".treadle")
        own = [self.codex, self.home and self.home / ".agents", self.claude, self.config]
        found = {folder / name: True for folder in own if folder}
        for folder in self.folders:
            for top in tops:
                found.setdefault(folder / top / name, False)
        return [(folder, personal) for folder, personal in found.items() if os.path.isdir(folder)]

    def shown(self, path: Path) -> str:
        """A path as a person would write it."""
        if path.is_relative_to(self.root):
            return str(path.relative_to(self.root))
        return f"~/{path.relative_to(self.home)}" if self.home and path.is_relative_to(self.home) else str(path)

    def _of_other_agent(self, variable: str, name: str) -> Path | None:
        if not self.home or not self.other_agents:
            return None
        return Path(os.environ.get(variable) or self.home / name).absolute()
