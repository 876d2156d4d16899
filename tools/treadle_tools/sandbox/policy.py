"""Which paths a command may read and write, in a form that every back end can enforce."""

from __future__ import annotations

import asyncio
import os
import stat
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

from treadle_tools.disk.safe_path import open_parent
from treadle_tools.git.index import repository_of
from treadle_tools.grants import Grants
from treadle_tools.sandbox.git_settings import keep_from_git, stand_in_folder
from treadle_tools.sandbox.home import Home
from treadle_tools.sandbox.protected import ProtectedPaths
from treadle_tools.secrets.names import private_dot_files
from treadle_tools.secrets.secrets import Secrets

# A "secret" is a hidden file in the workspace, where a tier may be unable to hide it.
Level = Literal["hidden", "secret", "read", "write"]

TMP = Path("/tmp").resolve()
_SHARED = ("/tmp", "/var/tmp", "/run", "/var/run", "/var/folders", "/mnt/wsl", "/mnt/wslg")  # others' files and sockets
_PEOPLE = ("/home", "/root", "/Users", "/Volumes", "/mnt/c/Users")
_ROOT_SECRETS = ("/etc/shadow", "/etc/shadow-", "/etc/ssl/private")
_UNSEARCHED = (".git", "node_modules", ".venv")
_MAX_LINKS = 200
COVER = "hidden"  # the file in the scratch folder that stands in for each hidden one


@dataclass(frozen=True)
class Policy:
    """What one command may reach. Paths are those that the command uses; the last three need a mount namespace."""

    root: Path
    scratch: Path
    writes: bool  # if not, the command has a throwaway /tmp and no network
    rules: dict[Path, Level]  # parents come first, and the deepest rule over a path decides
    pinned: tuple[Path, ...]  # writable folders that keep their names, or a rule beneath them could be shaken off
    twins: dict[Path, Path] = field(default_factory=dict)  # what is read in place of a secret file
    logins: tuple[Path, ...] = ()  # git's configs that hold one. They are readable only as their twins
    # Treadle itself refuses writes to these, as a tier may not: secret files, what the user's rules deny, and names in
    # the private home that the user's has too.
    reserved: tuple[Path, ...] = ()
    # For a job, which may outlast the mounts: what it is to read in place of a file saved since it began, if not that.
    late_twin: Callable[[Path], Path | None] | None = None
    sources: dict[Path, Path] = field(default_factory=dict)  # where a rule's path really is, if it is somewhere else
    private: dict[Path, Path] = field(default_factory=dict)  # the session's own folder, shown over a rule's path
    links: dict[Path, str] = field(default_factory=dict)  # symbolic links to make again in hidden folders

    @property
    def lasting(self) -> bool:
        return self.late_twin is not None

    @property
    def cover(self) -> Path:
        return self.scratch / COVER

    def level(self, path: Path) -> Level:
        """Of the user's own file at this path."""
        return _level(self.rules, path)

    def rule_over(self, path: Path) -> Path:
        return next(above for above in (path, *path.parents) if above in self.rules)

    def is_private(self, path: Path) -> bool:
        """Whether a command finds a folder of the session's own here, such as its home."""
        return self.rule_over(path) in self.private

    def real(self, path: Path) -> Path:
        """Where Treadle finds the file that a command has at this path, unless that is private."""
        rule = self.rule_over(path) if self.sources else path
        return self.sources[rule] / path.relative_to(rule) if rule in self.sources else path

    @cached_property
    def fresh_folders(self) -> frozenset[Path]:
        """The folders in /tmp and the home folder that lead to a mount. They stand for the user's, so are read-only.

        Dot-folders in the home folder are left out, as tools write there.
        """
        fresh = set()
        for top in (top for top in (TMP, *self.private) if self.rules.get(top) == "hidden"):
            for path in (path for path in self.rules if _under(path.parent, [top])):
                first, *rest = path.relative_to(top).parts
                if rest and (top == TMP or (path not in self.private and not first.startswith("."))):
                    fresh.add(top / first)
        return frozenset(fresh)

    @cached_property
    def mount_points(self) -> dict[Path, Level]:
        """The rules and the fresh folders, parents first."""
        fresh: dict[Path, Level] = dict.fromkeys(self.fresh_folders, "hidden")
        return dict(sorted((fresh | self.rules).items()))

    @cached_property
    def links_under(self) -> dict[str, list[tuple[str, str]]]:
        """The links and their targets, by the mount point that each lies under."""
        found: dict[str, list[tuple[str, str]]] = {}
        for path, target in self.links.items():
            above = next(above for above in path.parents if above in self.mount_points)
            found.setdefault(str(above), []).append((str(path), target))
        return found

    def session_files(self) -> list[str]:
        """What a throwaway temporary folder links to, so that a command that reads finds what an earlier one left."""
        return sorted(os.listdir(self.scratch / "tmp"))[:_MAX_LINKS]


@dataclass
class HomeView:
    """What commands get of the user's home folder, and in its place."""

    user: Home
    read: list[Path]
    hidden: list[Path] = field(default_factory=list)
    reserved: list[Path] = field(default_factory=list)
    plain_settings: list[Path] = field(default_factory=list)  # they hold no credential
    private: dict[Path, Path] = field(default_factory=dict)
    moved: dict[Path, Path] = field(default_factory=dict)  # folders to read at another path
    twins: dict[Path, Path] = field(default_factory=dict)  # settings with credentials, and their copies without
    links: dict[Path, str] = field(default_factory=dict)


class Policies:
    """Makes the policy for each command, from what is fixed for the session and what can change in it."""

    def __init__(
        self,
        root: Path,
        scratch: Path,
        cache: Path,
        home: HomeView,
        grants: Grants,
        secrets: Secrets,
        *,
        hidden: Sequence[Path] = (),
        shown_at: Path | None = None,
    ) -> None:
        """With `shown_at`, commands find the workspace at that path."""
        self._secrets = secrets
        self._root = root
        self._shown_at = shown_at or root
        self._scratch = scratch
        self._cache = cache
        self._home = home
        self._grants = grants
        self._shared = _resolved(_SHARED)
        self._people = [*_resolved(_PEOPLE), *home.user.folders]
        self._hidden = [*(path.resolve() for path in hidden), *home.user.credentials, scratch]
        if os.geteuid() == 0:
            self._hidden += _resolved(_ROOT_SECRETS)
        self._latest: dict[bool, tuple[object, Policy]] = {}

    async def current(self, protected: ProtectedPaths, *, writes: bool) -> Policy:
        inputs = (protected, list(self._grants), self._secrets.git_configs)
        if writes not in self._latest or self._latest[writes][0] != inputs:
            # Grants are not resolved again: a command could have put a link where one points.
            readable, writable = ([*map(Path, self._grants.values(kind))] for kind in ("read", "write"))
            self._latest[writes] = inputs, await asyncio.to_thread(self._make, protected, readable, writable, writes)
        return self._latest[writes][1]

    def for_job(self, policy: Policy, added: Sequence[Path]) -> Policy:
        return replace(policy, late_twin=partial(self._late_twin, [self._root, *added]))

    def _late_twin(self, folders: Sequence[Path], path: Path) -> Path | None:
        if not (top := next(filter(path.is_relative_to, folders), None)):
            return None
        relative = path.relative_to(top)
        is_searched = set(_UNSEARCHED).isdisjoint(relative.parts)
        if not is_searched or not self._secrets.is_secret(top, str(relative)) or self._secrets.is_granted(path):
            return None
        self._secrets.learn([path])
        return self._secrets.twin(path) or self._scratch / COVER

    def for_self_test(self) -> Policy:
        """Needs no look at the workspace, so that the self-test need not wait for one."""
        rules: dict[Path, Level] = {Path("/"): "read", self._scratch: "hidden"}
        rules |= {self._scratch / "home": "write", self._scratch / "output": "read"}
        return Policy(self._scratch / "home", self._scratch, True, rules, ())

    def _make(self, protected: ProtectedPaths, readable: list[Path], writable: list[Path], writes: bool) -> Policy:
        rules = self._rules(protected, readable, writable, "write" if writes else "read")
        secret = [path for path, level in rules.items() if level == "secret"]
        keep_from_git(self._scratch, {*secret, *protected.hidden})
        logins = [path for path in self._secrets.git_configs if path in protected.read_only]
        logins = [path for path in logins if _level(rules, path) == "read" and not self._secrets.is_granted(path)]
        rules |= dict.fromkeys(logins, "read")
        twins = {self._place(path): twin for path in (*secret, *logins) if (twin := self._secrets.twin(path))}
        twins |= {self._place(path): twin for path in secret if (twin := stand_in_folder(self._scratch, path))}
        twins |= self._home.twins
        sources = dict(self._home.moved)
        if self._shown_at != self._root:
            sources |= {self._place(path): path for path in rules if path.is_relative_to(self._root)}
            rules = {self._place(path): level for path, level in rules.items() if not _under(path, [self._shown_at])}
        private = {
            place: folder
            for place, folder in self._home.private.items()
            if not _under(place, [self._shown_at, *writable])
            and (_level(rules, place) == "hidden" or place != self._home.user.path)
        }
        rules |= {place: _level(rules, place) for place in private}

        needed: dict[Path, Level] = {}
        apart = {*private, self._shown_at, *self._home.moved, *map(self._place, logins)}  # each has a mount of its own
        for path in sorted(rules):
            if not needed or path in apart or rules[path] != _level(needed, path):
                needed[path] = rules[path]
        pinned = {path for path in map(self._place, protected.git_dirs) if _level(needed, path) == "write"}
        for path in [*pinned, *needed]:
            pinned.update(parent for parent in path.parents if _level(needed, parent) == "write")
        links = {path: to for path, to in self._home.user.links.items() if not _under(path, [self._root])}
        links |= self._home.links
        links = {path: to for path, to in links.items() if _level(needed, path) == "hidden" and path not in needed}
        reserved = (
            *(path for path in self._home.reserved if path not in needed),
            *map(self._place, [*protected.hidden, *protected.denied]),
        )
        policy = Policy(
            self._shown_at, self._scratch, writes, needed, (), twins, tuple(map(self._place, logins)), reserved
        )
        policy = replace(policy, sources=sources, private=private, links=links)
        on_disk = {*map(policy.real, pinned - set(needed)), *_make_mount_points(policy)}
        return replace(policy, pinned=tuple(sorted(on_disk, reverse=True)))

    def _rules(
        self, protected: ProtectedPaths, readable: list[Path], writable: list[Path], write: Level
    ) -> dict[Path, Level]:
        home = self._home
        hidden = [*self._hidden, *home.hidden]
        own = [self._root, *(path for path in (*protected.git_dirs, *protected.added) if not _under(path, hidden))]
        rules: dict[Path, Level] = {Path("/"): "read"}
        rules |= {path: "hidden" for path in self._people if not _under(path, [*readable, *writable])}
        rules |= dict.fromkeys(self._shared, "hidden")
        for folder in home.user.folders:
            if _under(folder, [*own, *readable, *writable]):
                rules |= dict.fromkeys(private_dot_files(folder), "hidden")
        shown = [*home.read, *(() if home.private else home.plain_settings)]
        rules |= {path: "read" for path in shown if not _under(path, hidden)}
        rules = {path: level for path, level in rules.items() if not _is_within_open(rules, path, [*own, *writable])}
        if any(not path.is_relative_to(self._root) for path in own):
            rules |= self._rest_of_repository
        rules |= dict.fromkeys(hidden, "hidden")
        private = (self._cache / "home", self._scratch / "home", self._scratch / "tmp")
        rules |= dict.fromkeys([*own, *writable, *private], write)
        rules |= dict.fromkeys(home.moved, "read")
        rules |= {path: "read" for path in protected.read_only if _level(rules, path) == "write"}
        for path in sorted(protected.hidden):  # parents first
            if _level(rules, path) not in ("hidden", "secret") or _under(path.parent, readable):
                rules[path] = "secret" if path.is_relative_to(self._root) or path.is_file() else "hidden"
            if rules.get(path) and os.path.isdir(path):
                rules = {other: level for other, level in rules.items() if path not in other.parents}
        for path in readable:  # a read grant lifts the cover from a path, and takes no right away
            if rules.get(path) in ("hidden", "secret") and path not in self._shared:
                del rules[path]
            if _level(rules, path) in ("hidden", "secret"):
                rules[path] = "read"
        for path in map(Path, filter(os.path.isabs, self._grants.values("secret"))):
            if _level(rules, path) in ("hidden", "secret"):
                rules[path] = "read"
            rules |= {inner: "read" for inner, level in rules.items() if level == "secret" and path in inner.parents}
        rules[self._scratch / "output"] = "read"
        return rules

    def _place(self, path: Path) -> Path:
        moved = self._shown_at != self._root and path.is_relative_to(self._root)
        return self._shown_at / path.relative_to(self._root) if moved else path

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


def _make_mount_points(policy: Policy) -> Iterable[Path]:
    """Make what is needed in the private folders, where a command may have left links. Yields the folders to pin."""
    for path in [*policy.rules, *policy.links] if policy.private else ():
        if path.name and (above := policy.rule_over(path.parent)) in policy.private:
            folder = policy.private[above]
            relative = path.relative_to(above)
            if path not in policy.links and not (path in policy.private or os.path.lexists(policy.real(path))):
                continue
            if path not in policy.links:
                _clear_the_way(folder, relative)
            with (
                suppress(FileExistsError, NotADirectoryError),
                open_parent(folder, str(relative), create=True) as (parent, name),
            ):
                if path in policy.links:
                    os.symlink(policy.links[path], name, dir_fd=parent)
                    continue
                yield from (folder / inner for inner in relative.parents[:-1])
                if path in policy.private or os.path.isdir(policy.real(path)):
                    os.mkdir(name, dir_fd=parent)
                else:
                    os.mknod(name, dir_fd=parent)


def _clear_the_way(folder: Path, relative: Path) -> None:
    """Remove a link that stands where a mount point must, or on the way to it."""
    for step in (*reversed(relative.parents[:-1]), relative):
        with suppress(FileNotFoundError), open_parent(folder, str(step)) as (parent, name):
            mode = os.lstat(name, dir_fd=parent).st_mode
            if stat.S_ISLNK(mode) or (step != relative and not stat.S_ISDIR(mode)):
                os.unlink(name, dir_fd=parent)


def _is_within_open(rules: dict[Path, Level], path: Path, folders: list[Path]) -> bool:
    """Whether a rule to read this path would only take away the right to write it."""
    if rules[path] != "read" or not path.name or not _under(path, folders):
        return False
    return not any(rules.get(above) == "hidden" and _under(above.parent, folders) for above in (path, *path.parents))


def _level(rules: dict[Path, Level], path: Path) -> Level:
    return rules.get(path) or next(rules[parent] for parent in path.parents if parent in rules)


def _under(path: Path, folders: Iterable[Path]) -> bool:
    # As text, which is many times faster than asking pathlib.
    return f"{path}/".startswith(tuple(os.path.join(folder, "") for folder in folders))


def _resolved(paths: Iterable[str]) -> list[Path]:
    return [Path(os.path.realpath(path)) for path in paths]
