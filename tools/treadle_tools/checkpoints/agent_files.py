"""The files from which Claude Code and Codex take hooks, servers and allowances. They run those outside the sandbox."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from treadle_tools.checkpoints.keys import key_of, lineage

_OBEYED = re.compile(
    r"""(?:^|/)(?:\.mcp\.json | \.(?:claude|codex)/(?:
        settings(?:\.local)?\.json | config\.toml | hooks\.json | rules/.+\.rules
        | hooks/.+\.(?:sh|bash|zsh|py|[cm]?[jt]s|rb|pl)  # hooks keep their logs and state beside these
        | (?:commands|agents)/.+\.(?:md|toml) | skills/.+/SKILL\.md  # front matter can hold hooks and allowances
    ))$""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_FOLDER = re.compile(r"(?:^|/)\.(?:claude|codex)(?:/(?:hooks|rules|commands|agents|skills)(?:/.+)?)?$", re.I | re.S)
AT_THE_TOP = (".mcp.json", ".claude", ".codex")
_LINK_DEPTH = 2  # as for .claude/skills/NAME


class AgentFiles:
    """Knows them by name, at any depth, and by where the links at the top of a workspace lead."""

    def __init__(self, root: Path, tops: Iterable[Path]) -> None:
        self.links: dict[str, list[str]] = {}  # their keys, by that of their target
        pending = [(top / name, 0) for top in tops for name in AT_THE_TOP]
        for path, depth in pending:
            if not self.may_hold(key := key_of(root, path)):
                continue
            if os.path.islink(path) and not root.is_relative_to(real := os.path.realpath(path)):
                self.links.setdefault(key_of(root, real), []).append(key)
            with suppress(OSError):
                pending += [(inner, depth + 1) for inner in path.iterdir()] if depth < _LINK_DEPTH else []

    def project_of(self, key: str, *, is_link: bool = False) -> str | None:
        """The folder that the file sets up, if it is one of them. A link in their folders could lead to any."""
        for name in self._names(key):
            if found := _OBEYED.search(name) or (is_link and _FOLDER.search(name)):
                return name[: found.start()]
        return None

    def may_hold(self, folder: str) -> bool:
        return self.project_of(folder, is_link=True) is not None

    def _names(self, key: str) -> list[str]:
        """The key, and its spellings through each link. Packages often ship such files, which no agent reads."""
        above = lineage(key) if self.links else ()
        names = [key, *(link + key[len(real) :] for real in above for link in self.links.get(real, ()))]
        return [name for name in names if "/node_modules/" not in f"/{name}"]
