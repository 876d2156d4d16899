"""A folder, with everything that guards it."""

import asyncio
import copy
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from treadle_tools.checkpoints.checkpoints import Checkpoints
from treadle_tools.checkpoints.effect import Effect, some
from treadle_tools.checkpoints.git_dirs import outer_git_dirs
from treadle_tools.disk.scratch import Scratch
from treadle_tools.files.files import Files
from treadle_tools.grants import Ask, Grant, Grants
from treadle_tools.sandbox.overlays import Overlay
from treadle_tools.sandbox.protected import ProtectedPaths
from treadle_tools.sandbox.shell import Shell
from treadle_tools.secrets.secrets import Secrets
from treadle_tools.tasks import finish, finish_in_thread
from treadle_tools.view import CopyGrants, IsolatedGrants, View

_MAX_TMP_LENGTH = 30  # a socket's whole path must fit in about 100 bytes


@dataclass(frozen=True)
class WorkspaceOptions:
    """Where a workspace keeps its things, and how its sandbox is set up."""

    store: Path  # for checkpoints
    cache: Path  # for the packages that commands download
    tmp: Path | None = None  # where the scratch folder goes, if not in $TMPDIR
    subfolder: Path = Path()  # where commands and relative paths start
    added: Sequence[Path] = ()  # other folders to work in
    isolated: bool = False  # its work may be thrown away, so it changes nothing else, added folders included
    hidden: Sequence[Path] = ()
    protected_config: Sequence[Path] = ()  # files such as --mcp-config, which commands must not change
    sandbox: str = "auto"
    publish: Sequence[int] = ()
    hide: Sequence[str] = ()  # patterns, as for `Workspace.hide`
    view: View | None = None  # for a private copy
    variables: Mapping[str, str] | None = None  # added to the user's environment, for commands, hooks and servers
    protect: bool = True  # False leaves secret files and git's config open to commands, as a task's scripts need


class Workspace:
    """A folder with its file access, sandboxed shell, secrets and checkpoints. Nothing is shared between two of these.

    The parts start when they are first used. Close it, or use it with `async with`.
    """

    def __init__(
        self,
        root: Path,
        options: WorkspaceOptions,
        grants: Grants,
        ask: Ask,
        progress: Callable[[str], None] = lambda text: None,
    ) -> None:
        """`ask` is for the hosts that background commands connect to. `progress` hears of a slow first snapshot."""
        tmp = options.tmp or (None if len(tempfile.gettempdir()) <= _MAX_TMP_LENGTH else "/tmp")
        self._scratch = Scratch(tmp)
        self.options = options
        self._ask = ask
        self._protect = options.protect
        self._has_looked = False
        self.root = root
        self.cwd = root / options.subfolder
        if options.isolated and not isinstance(grants, IsolatedGrants | CopyGrants):
            grants = IsolatedGrants(grants, options.view.origin if options.view else root.resolve())
        self.grants = grants = CopyGrants(grants, root, options.view) if options.view else grants
        self.scratch = self._scratch.path
        self.secrets = Secrets(root, grants, options.store, self.scratch / "twins")
        self.secrets.add_variables(options.variables or {})
        self.files = Files(root, grants, self.secrets, readable=[self.scratch / "output"], hidden=options.hidden)
        self.files.guard.work_in(options.subfolder, options.added, read_only=options.isolated)
        self.checkpoints = Checkpoints(
            root,
            options.store,
            grants,
            self.secrets,
            subfolder=options.subfolder,
            added=options.added,
            skip=[*options.hidden, self.scratch],
            protected_config=options.protected_config,
            progress=progress,
        )
        self.shell = self._new_shell(options)
        if options.sandbox != "none":
            self.files.guard.tmp = self.scratch / "tmp"
            self.files.guard.is_lent = lambda path: self.shell.has_in_tmp(path)
        self._matching: dict[str, tuple[Path, ...]] = {}  # the paths that the patterns were last seen to match
        if options.view:
            self._stand_in(options.view)
        self.hide(options.hide)

    @property
    def shown_at(self) -> Path:
        """The workspace's path as commands and the model have it."""
        view = self.options.view
        return view.origin if view and view.at_real_path else self.root

    @property
    def writable(self) -> list[Path]:
        """Every file and folder that the agent can write."""
        return [
            self.root,
            self.scratch,
            self.options.cache,
            *self.options.added,
            *map(Path, self.grants.values("write")),
        ]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """End the commands first, so that the checkpoints see their last changes."""
        async with AsyncExitStack() as stack:
            stack.callback(self._scratch.close)
            stack.push_async_callback(self.checkpoints.close)
            await self.shell.close()

    @asynccontextmanager
    async def fresh_sandbox(self) -> AsyncIterator[Self]:
        """The same files and checkpoints, with a home folder, /tmp and loopback that no command has used."""
        fresh = copy.copy(self)
        fresh.scratch = Path(tempfile.mkdtemp(prefix="", dir=self.scratch))
        options = replace(self.options, publish=(), hidden=[*self.options.hidden, self.scratch])
        if view := options.view:  # two sessions can't write to one layer
            own = view.layers[0] / f"fresh-{fresh.scratch.name}"
            options = replace(options, view=replace(view, layers=[own, *view.layers]))
        fresh.shell = fresh._new_shell(options)
        self.files.guard.readable.append(fresh.scratch / "output")
        try:
            yield fresh
        finally:
            await finish(fresh.shell.close())
            if options.view:
                await finish_in_thread(shutil.rmtree, options.view.layers[0], True)

    def for_copy(
        self, root: Path, store: Path, view: View, *, publish: bool = False, grants: Grants | None = None
    ) -> "Workspace":
        """A private copy's workspace, under the same rules as this one. Only one of the two can `publish` ports."""
        config = [view.locate(root, path) for path in self.options.protected_config]
        options = replace(self.options, store=store, view=view, protected_config=config, hide=(), isolated=True)
        other = Workspace(root, options if publish else replace(options, publish=()), grants or self.grants, self._ask)
        other.secrets.hidden.inherit(self.secrets.hidden)
        other.files.guard.read_only.inherit(self.files.guard.read_only)
        other.files.guard.unlisted.inherit(self.files.guard.unlisted)
        return other

    def hide(self, patterns: Iterable[str], base: Path | None = None) -> None:
        """Keep these paths from every tool, unless a grant names them. Raises ValueError for a bad pattern.

        They are written as `.gitignore` rules are, from `base` or the workspace. `~/x` and `//x` are absolute.
        """
        self.secrets.hidden.add(patterns, base or self.root)
        self.look_again()

    def deny_writes(self, patterns: Iterable[str], base: Path | None = None) -> None:
        """The same, for paths that may be read but not changed."""
        self.files.guard.read_only.add(patterns, base or self.root)
        self.look_again()

    def sweep_scratch(self) -> None:
        """Delete the temporary folders that killed sessions left. Blocks."""
        self._scratch.sweep_others()

    def look_again(self) -> None:
        """Have the next command find what those patterns match now, and what the user has downloaded meanwhile."""
        self.shell.look_again()
        self._matching.clear()

    async def find_secrets(self, *, thorough: bool = False) -> None:
        """Learn the values in the secret files. Call this before reading anything that the model will see.

        Where changes aren't reported, a look lists the whole folder, so only a `thorough` call repeats the first.
        """
        if thorough or not self._has_looked or self.checkpoints.is_watching:
            await self._protected_paths()

    def _stand_in(self, view: View) -> None:
        guard = self.files.guard
        guard.view = view
        guard.hidden.append(view.origin)
        guard.readable += [*view.layers, *view.readable, *(view.origin / heavy for heavy in view.heavy)]
        for patterns in (self.secrets.hidden, guard.read_only, guard.unlisted):
            patterns.stand_in(self.root, view.origin)

    async def guarded(self) -> tuple[Path, ...]:
        """The paths that commands can't read, and those that the user has closed to writing."""
        protected = await self._protected_paths()
        return (*protected.hidden, *protected.denied)

    async def twins(self) -> list[str]:
        """The secret files in the workspace, of which commands see a twin or a stand-in."""
        hidden = (await self._protected_paths()).hidden
        real = self.grants.values("secret")
        root = self.shell.root
        inside = (path for path in hidden if root in path.parents and str(path) not in real)
        return [self.checkpoints.name(str(path.relative_to(root))) for path in inside]

    async def review(self, effect: Effect) -> str:
        """Call this with what a sandboxed command or a file tool changed. Returns a note for the model, or nothing."""
        if effect.git_dirs and not self.shell.private_tmp:
            self.secrets.touch_tracked()
        written = [*effect.changed, *(f"{folder}/COMMIT_EDITMSG" for folder in effect.git_dirs)]
        if written and (found := await asyncio.to_thread(self.secrets.review, self.shell.root, written)):
            return (
                f"A stand-in for a secret, not the real value, is now in {some(found)}. "
                "Take it out unless that is meant, and don't call such a copy a backup."
            )
        return ""

    def _new_shell(self, options: WorkspaceOptions) -> Shell:
        view = options.view
        overlays = []
        for heavy in view.heavy if view and view.at_real_path else ():
            assert view
            upper, *between = view.uppers(heavy)
            if (view.origin / heavy).is_dir() and (place := self.root / heavy).resolve() == place:  # no link leads off
                overlays.append(Overlay(view.origin / heavy, upper.parent, place, tuple(between)))
        shell = Shell(
            self.root,
            CopyGrants(self.grants, self.root, view, for_commands=True) if view else self.grants,
            self.secrets,
            protected=self._protected_paths,
            ask=self._ask,
            scratch=self.scratch,
            cache=options.cache,
            backend=options.sandbox,
            hidden=[*options.hidden, view.origin] if view else options.hidden,
            publish=options.publish,
            shown_at=view.origin if view and view.at_real_path else None,
            overlays=overlays,
        )
        shell.subfolder = options.subfolder
        shell.observer = lambda: self.checkpoints.monitor if self._protect else None
        return shell

    async def _protected_paths(self) -> ProtectedPaths:
        if not self._protect:
            return ProtectedPaths()
        protected = await self.checkpoints.protected_paths(logged=self.shell.logs_writes)
        if protected.hidden:
            protected = replace(protected, hidden=self.secrets.covered(self.shell.root, protected.hidden))
        if self.secrets.hidden or self.files.guard.read_only:
            protected = await self._with_patterns(protected)
        if protected.added and self.options.isolated:
            protected = self._with_added_closed(protected)
        self.secrets.learn([*protected.hidden, *(folder / "config" for folder in protected.git_dirs)])
        self.secrets.learn_granted()
        self._has_looked = True
        return protected

    def _with_added_closed(self, protected: ProtectedPaths) -> ProtectedPaths:
        """Their repositories are closed with them. An added folder may hold the workspace, which stays open."""
        own = {self.shell.root, self.shown_at, *map(Path, outer_git_dirs(self.shell.root))}
        theirs = (path for path in (*protected.added, *protected.git_dirs) if not any(map(path.is_relative_to, own)))
        closed = [path for path in theirs if not self.grants.cover(Grant("write", str(path)))]
        return replace(protected, read_only=(*protected.read_only, *closed))

    async def _with_patterns(self, protected: ProtectedPaths) -> ProtectedPaths:
        for kind, patterns in (("read", self.secrets.hidden), ("write", self.files.guard.read_only)):
            if kind not in self._matching:
                self._matching[kind] = tuple(sorted(await asyncio.to_thread(patterns.existing)))
        # One rule for a hidden folder, and none for each file in it.
        hidden = {Path(self.secrets.hidden.match(path) or path) for path in protected.hidden}
        read_only = [path for path in self._matching["write"] if not self.grants.cover(Grant("write", str(path)))]
        return replace(
            protected,
            hidden=tuple(sorted({*hidden, *self._matching["read"]})),
            read_only=(*protected.read_only, *read_only),
            denied=tuple(read_only),
        )
