"""Which paths a command may read and write, in a form that every back end can enforce."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from treadle_tools.git.index import repository_of
from treadle_tools.grants import Grants
from treadle_tools.sandbox.home import credentials, home_folders, toolchains
from treadle_tools.sandbox.private_home import ignore_in_git
from treadle_tools.sandbox.protected import ProtectedPaths
from treadle_tools.secrets.secrets import Secrets

# A "secret" is a hidden file in the workspace, where a tier may be unable to hide it.
Level = Literal["hidden", "secret", "read", "write"]

TMP = Path("/tmp").resolve()
_SHARED = ("/tmp", "/var/tmp", "/run", "/var/run", "/var/folders", "/mnt/wsl", "/mnt/wslg")  # others' files and sockets
_PEOPLE = ("/home", "/root", "/Users", "/mnt/c/Users")
_ROOT_SECRETS = ("/etc/shadow", "/etc/shadow-", "/etc/ssl/private")
_UNSEARCHED = (".git", "node_modules", ".venv")
_MAX_LINKS = 200


@dataclass(frozen=True)
class Policy:
    """What one command may reach."""

    root: Path
    scratch: Path
    writes: bool  # if not, the command has a throwaway /tmp and no network
    rules: dict[Path, Level]  # parents come first, and the deepest rule over a path decides
    pinned: tuple[Path, ...]  # writable folders that keep their names, or a rule beneath them could be shaken off

    def level(self, path: Path) -> Level:
        return _level(self.rules, path)

    def session_files(self) -> list[str]:
        """What a throwaway temporary folder links to, so that a command that reads finds what an earlier one left."""
        return sorted(os.listdir(self.scratch / "tmp"))[:_MAX_LINKS]


class Policies:
    """Makes the policy for each command, from what is fixed for the session and what can change in it."""

    def __init__(
        self, root: Path, scratch: Path, cache: Path, hidden: Sequence[Path], grants: Grants, secrets: Secrets
    ) -> None:
        self._secrets = secrets
        self._root = root
        self._scratch = scratch
        self._cache = cache
        self._grants = grants
        self._shared = _resolved(_SHARED)
        self._people = [*_resolved(_PEOPLE), *home_folders()]
        self._hidden = [*(path.resolve() for path in hidden), *credentials(), scratch]
        if os.geteuid() == 0:
            self._hidden += _resolved(_ROOT_SECRETS)
        self.toolchains = [path for path in toolchains(root) if not _under(path, self._hidden)]
        self._latest: dict[bool, tuple[object, Policy]] = {}

    async def current(self, protected: ProtectedPaths, *, writes: bool) -> Policy:
        readable = self._grants.values("read")
        writable = self._grants.values("write")
        inputs = (protected, readable, writable)
        if writes not in self._latest or self._latest[writes][0] != inputs:
            # Grants are not resolved again: a command could have put a link where one points.
            policy = await asyncio.to_thread(
                self._make, protected, [*map(Path, readable)], [*map(Path, writable)], writes
            )
            self._latest[writes] = inputs, policy
        return self._latest[writes][1]

    def hides(self, path: Path) -> bool:
        if path.is_relative_to(self._scratch / "home"):
            return True
        return path.parent != TMP and any(policy.level(path) == "hidden" for _, policy in self._latest.values())

    def for_self_test(self) -> Policy:
        """Needs no look at the workspace, so that the self-test need not wait for one."""
        rules: dict[Path, Level] = {Path("/"): "read", self._scratch: "hidden"}
        rules |= {self._scratch / "home": "write", self._scratch / "output": "read"}
        return Policy(self._scratch / "home", self._scratch, True, rules, ())

    def _make(self, protected: ProtectedPaths, readable: list[Path], writable: list[Path], writes: bool) -> Policy:
        write: Level = "write" if writes else "read"
        rules: dict[Path, Level] = {Path("/"): "read"}
        rules |= {path: "hidden" for path in self._people if not _under(path, [*readable, *writable])}
        rules |= dict.fromkeys(self._shared, "hidden")
        own = [self._root, *(path for path in protected.git_dirs if not _under(path, self._hidden))]
        rules |= {path: "read" for path in self.toolchains if not _under(path, [*own, *writable])}
        if any(not path.is_relative_to(self._root) for path in own):
            rules |= self._rest_of_repository
        rules |= dict.fromkeys(self._hidden, "hidden")
        rules |= dict.fromkeys([*own, *writable, self._cache, self._scratch / "home", self._scratch / "tmp"], write)
        rules |= {path: "read" for path in protected.read_only if _level(rules, path) == "write"}
        rules |= {path: "secret" for path in protected.hidden if _level(rules, path) != "hidden"}
        for path in readable:  # a read grant lifts the cover from a path, and takes no right away
            if rules.get(path) in ("hidden", "secret") and path not in self._shared:
                del rules[path]
            if _level(rules, path) == "hidden":
                rules[path] = "read"
        rules[self._scratch / "output"] = "read"
        if writes:
            ignore_in_git(self._scratch, [path for path, level in rules.items() if level == "secret"])

        needed: dict[Path, Level] = {}
        for path in sorted(rules):
            if not needed or rules[path] != _level(needed, path):
                needed[path] = rules[path]
        pinned = {path for path in protected.git_dirs if _level(needed, path) == "write"}
        for path in [*pinned, *needed]:
            pinned.update(parent for parent in path.parents if _level(needed, parent) == "write")
        return Policy(self._root, self._scratch, writes, needed, tuple(sorted(pinned - set(needed), reverse=True)))

    @cached_property
    def _rest_of_repository(self) -> dict[Path, Level]:
        """Git takes a file that it can't see for a deleted one, so a workspace in a subfolder can read the rest."""
        top = repository_of(self._root)
        if top is None or top in (self._root, *self._people, *self._shared) or _under(top, self._hidden):
            return {}
        rules: dict[Path, Level] = {top: "read"}
        for folder, folders, names in os.walk(top):
            folders[:] = [name for name in folders if name not in _UNSEARCHED and Path(folder, name) != self._root]
            paths = (os.path.join(folder, name)[len(str(top)) :].lstrip("/") for name in names)
            rules |= {top / path: "secret" for path in paths if self._secrets.is_secret(top, path)}
        return rules


def _level(rules: dict[Path, Level], path: Path) -> Level:
    return rules.get(path) or next(rules[parent] for parent in path.parents if parent in rules)


def _under(path: Path, folders: Iterable[Path]) -> bool:
    # As text, which is many times faster than asking pathlib.
    return f"{path}/".startswith(tuple(os.path.join(folder, "") for folder in folders))


def _resolved(paths: Iterable[str]) -> list[Path]:
    return [Path(os.path.realpath(path)) for path in paths]
