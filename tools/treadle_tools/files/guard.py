"""Decides what a path names and whether using it needs approval."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

from treadle_tools.disk import safe_path
from treadle_tools.disk.spelling import as_listed
from treadle_tools.frozen import frozen
from treadle_tools.grants import Ask, Grant, Grants, Proposal
from treadle_tools.output import ToolError
from treadle_tools.secrets.names import private_dot_files
from treadle_tools.secrets.patterns import PathPatterns
from treadle_tools.secrets.secrets import Secrets
from treadle_tools.text import escape_newlines
from treadle_tools.view import View

Restriction = Literal["a secret file", "a hidden path", "outside the workspace"]
_MAX_PATH = 4096


@frozen
class ResolvedPath:
    """A path with every link resolved."""

    path: Path
    base: Path  # where the walk that opens it starts: the workspace, an added folder, or else the system's root
    restriction: Restriction | None
    open_to_read: bool = False  # outside or hidden, but in a folder that is there for the model to read
    cwd: Path | None = None  # what its name is relative to, if it is in the workspace

    @property
    def relative(self) -> str:
        return str(self.path.relative_to(self.base))

    @property
    def name(self) -> str:
        """What the model and the person call it."""
        return escape_newlines(os.path.relpath(self.path, self.cwd) if self.cwd else str(self.path))

    def open(self) -> BinaryIO:
        return safe_path.open_file(self.base, self.relative)

    @contextmanager
    def explaining(self, verb: str) -> Iterator[None]:
        """Turn the system's errors into ones for the model."""
        try:
            yield
        except FileNotFoundError:
            raise ToolError(f"{self.name} does not exist. Find the right path with list_files.") from None
        except IsADirectoryError:
            raise ToolError(f"{self.name} is a folder. Give a file's path; list_files shows what it holds.") from None
        except OSError as error:
            raise ToolError(f"Can't {verb} {self.name}: {error.strerror}.") from None


class PathGuard:
    """Turns the paths that the model gives into resolved ones, each marked with what restricts it."""

    def __init__(
        self, root: Path, grants: Grants, secrets: Secrets, readable: Sequence[Path], hidden: Sequence[Path]
    ) -> None:
        self.root = _real(root)
        self.cwd = self.root
        self._added: list[Path] = []
        self._added_read_only = False
        self.grants = grants
        self.readable = [_real(folder) for folder in readable]
        # Beyond the workspace everything is restricted anyway, so a hidden folder that holds it is left out.
        self.hidden = [folder for folder in map(_real, hidden) if not self.root.is_relative_to(folder)]
        self.read_only = PathPatterns()  # the user's own choice of paths that no tool may change
        self.unlisted = PathPatterns()  # and of those that listings and searches pass over
        self.view: View | None = None  # set for a private copy
        self.tmp: Path | None = None  # the folder that commands have for /tmp
        self.is_lent: Callable[[Path], bool] = lambda path: False  # from there to the real /tmp, while a job runs
        self._secrets = secrets
        if (home := _real(Path.home())).is_relative_to(self.root):
            self.hidden += private_dot_files(home)

    def work_in(self, subfolder: Path, added: Sequence[Path], *, read_only: bool = False) -> None:
        """Start relative paths from this subfolder, and treat the added folders as the workspace."""
        self.cwd = self.root / subfolder
        self._added = [_real(folder) for folder in added]
        self._added_read_only = read_only
        if _holders(home := _real(Path.home()), self._added):
            self.hidden += private_dot_files(home)

    def locate(self, path: str) -> ResolvedPath:
        try:
            if len(os.fsencode(path)) > _MAX_PATH:
                raise ValueError
            named = self.cwd / os.path.expanduser(path)
            named = self._in_shared_tmp(named)
            real = _real(named)
            if view := self.view:  # twice, as a link among the dependencies may lead back to the source
                named = view.locate(self.root, Path(os.path.normpath(named)))
                real = _real(view.locate(self.root, _real(named)))
            real = as_listed(real, _holders(real, [self.root, *self._added, Path("/")])[0])
        except (ValueError, OSError):
            raise ToolError("That is not a valid path. Give one relative to the workspace, like src/app.py.") from None
        if self.tmp and (real.is_relative_to(self.tmp) or self.is_lent(real)):
            return ResolvedPath(real, Path("/"), None)
        tops = _holders(real, [self.root, *self._added])
        inside = bool(tops)
        base = tops[0] if tops else Path("/")
        cwd = self.cwd if real.is_relative_to(self.root) else None
        is_new = inside and not os.path.lexists(real) and not self._secrets.hidden.match(real)  # so the agent's own
        names = [real, Path(os.path.normpath(named))] if named.name != real.name else [real]
        if not is_new and any(map(self.is_secret, names)):
            return ResolvedPath(real, base, "a secret file", cwd=cwd)
        restriction: Restriction | None = "a hidden path" if _holders(real, self.hidden) else None
        restriction = restriction or (None if inside else "outside the workspace")
        nearest = max(_holders(real, [*self.hidden, *self.readable]), key=lambda top: len(top.parts), default=None)
        return ResolvedPath(real, base, restriction, open_to_read=nearest in self.readable, cwd=cwd)

    def is_read_only(self, place: ResolvedPath) -> bool:
        is_added = place.base != self.root and place.base in self._added
        closed = self.read_only.match(place.path) or (is_added and self._added_read_only)
        return bool(closed) and not self.grants.cover(Grant("write", str(place.path)))

    def is_secret(self, path: Path) -> bool:
        base = next(iter(_holders(path, [self.root, *self._added])), Path(path.anchor))
        return self._secrets.is_secret(base, str(path.relative_to(base)))

    def may_read(self, place: ResolvedPath) -> bool:
        return not place.restriction or place.open_to_read or self.grants.cover(Grant("read", str(place.path)))

    async def resolve_for_read(self, path: str, tool: str, ask: Ask) -> ResolvedPath:
        """Locate a path to read, asking first if it is guarded."""
        place = self.locate(path)
        if place.restriction and not place.open_to_read:
            grant = self.grant_for(place, "read")
            if not self.grants.cover(grant):
                await ask(Proposal(tool, "irreversible", f"Read {place.name} ({place.restriction})", grant))
        return place

    def grant_for(self, place: ResolvedPath, kind: Literal["read", "write"]) -> Grant:
        """The grant that a restricted path needs. Raises ToolError where asking for it would be wrong."""
        wanted = Grant(kind, str(place.path))
        if kind == "write" and self.view and place.base != self.root and self.view.is_shared(place.path):
            raise ToolError(
                f"{place.name} is shared with the user's workspace. Only run_shell can change your copy of it."
            )
        covering = [Path(grant.value) for grant in self.grants if grant.covers(wanted)]
        hiding = sorted(_holders(place.path, self.hidden))[-1:]  # the deepest decides
        if covering and hiding and not any(_holders(granted, hiding) for granted in covering):
            raise ToolError(f"{place.name} is hidden, even though a folder above it is granted. Do without it.")
        return self.grants.needed_for(wanted)

    def _in_shared_tmp(self, path: Path) -> Path:
        """A path under /tmp is the commands' own, unless only the user has it, or a folder on the way to it."""
        plain = Path(os.path.normpath(path))
        if not self.tmp or not plain.is_relative_to("/tmp") or plain.is_relative_to(self.root):
            return path
        relative = plain.relative_to("/tmp")
        own = self.tmp / relative
        theirs = relative.parts and os.path.lexists(Path("/tmp", relative.parts[0]))
        granted = self.grants.cover(Grant("read", str(_real(path))))
        return path if granted or (theirs and not (own.is_file() or (own.is_dir() and any(own.iterdir())))) else own


def _real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))


def _holders(path: Path, folders: Sequence[Path]) -> list[Path]:
    return [folder for folder in folders if path.is_relative_to(folder)]
