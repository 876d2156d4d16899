"""A copy of a workspace that only one agent sees."""

from __future__ import annotations

import asyncio
import json
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from treadle_tools.checkpoints.keys import within
from treadle_tools.copies import KEEP, history, layers, stand_ins, swapping, versions
from treadle_tools.copies.base import Base
from treadle_tools.copies.copying import Copier, is_heavy
from treadle_tools.copies.versions import FileChange
from treadle_tools.disk.records import read_record
from treadle_tools.disk.safe_path import read_start
from treadle_tools.grants import Grants
from treadle_tools.output import ToolError
from treadle_tools.sandbox.shell import SandboxError
from treadle_tools.secrets import untracked
from treadle_tools.tasks import finish, finish_in_thread
from treadle_tools.view import View
from treadle_tools.workspace import Workspace

_DESCRIPTION = "copy.json"

T = TypeVar("T")


@dataclass
class _Description:
    heavy: list[str]
    readable: list[str]


@dataclass
class Changes:
    """What has been done in a copy."""

    files: list[FileChange] = field(default_factory=list)
    dependencies: list[FileChange] = field(default_factory=list)  # inside its heavy trees
    git: list[FileChange] = field(default_factory=list)
    left_behind: list[str] = field(default_factory=list)  # heavy trees whose changes are not carried, as build output

    def __bool__(self) -> bool:
        return bool(self.files or self.dependencies or history.has_commits(self.git))

    @property
    def paths(self) -> list[str]:
        """The files and links."""
        return [change.path for change in self.files if change.is_of_a_file]


class PrivateCopy:
    """One copy's folder: its `tree`, the base that it is compared with, its overlays' layers and its own undo."""

    def __init__(self, folder: Path, origin: Path, beneath: Sequence[Path] = ()) -> None:
        """`beneath` are the layers of the copies that it was made from."""
        self.folder = folder
        self.tree = folder / "tree"
        self._origin = origin
        self._beneath = beneath
        self._lock: ExitStack | None = None
        self._base: Base | None = None

    @classmethod
    async def make(cls, workspace: Workspace, parent: Path) -> PrivateCopy:
        """In a new folder in `parent`, and locked. Copies there that nobody holds or kept are deleted first."""
        view = workspace.options.view
        guarded = await workspace.guarded()
        await finish_in_thread(sweep, parent)
        copy = cls(
            parent.resolve() / os.urandom(3).hex(),
            view.origin if view else workspace.root.resolve(),
            view.layers if view else (),
        )
        task = asyncio.current_task()

        def stop_if_cancelled() -> None:
            if task and task.cancelling() > cancellations:
                raise ToolError("The copy was stopped.")

        cancellations = task.cancelling() if task else 0
        try:
            await finish_in_thread(copy._fill, workspace, guarded, stop_if_cancelled)
        except BaseException as error:
            await copy.delete()
            if isinstance(error, OSError):
                raise ToolError(f"Can't make a private copy in {parent}: {error.strerror}.") from None
            raise
        return copy

    def lock(self) -> bool:
        """Hold it until `release`, or the end of the process. False if another holds it."""
        if self._lock is None:
            with suppress(BlockingIOError):
                (lock := ExitStack()).enter_context(swapping.locked(self.folder))
                self._lock = lock
        return self._lock is not None

    def release(self) -> None:
        if self._lock is not None:
            self._lock.close()
            self._lock = None

    async def delete(self) -> None:
        await finish_in_thread(self._delete)

    @property
    def view(self) -> View:
        described = self._read(lambda: read_record(self.folder / _DESCRIPTION, _Description))
        layers = [self.folder / "layers", *self._beneath]
        return View(self._origin, described.heavy, layers, [*map(Path, described.readable)])

    async def open(self, like: Workspace, *, publish: bool = False, grants: Grants | None = None) -> Workspace:
        """The copy as a workspace `like` another, or with other `grants`, and at the real path if it can be."""
        with suppress(SandboxError):  # no namespaces, or a file system that can't hold an overlay
            return await self._open(like, self.view, publish, grants)
        return await self._open(like, replace(self.view, at_real_path=False), publish, grants)

    async def _open(self, like: Workspace, view: View, publish: bool, grants: Grants | None) -> Workspace:
        workspace = like.for_copy(self.tree, self.folder / "checkpoints", view, publish=publish, grants=grants)
        try:
            await workspace.shell.start()
        except BaseException:
            await finish(workspace.close())
            raise
        return workspace

    def changes(self) -> Changes:
        """Blocks."""
        view = self.view
        base = self._load_base()
        heavy = set(view.heavy)
        made: set[str] = set()  # heavy trees that the workspace didn't have

        def is_apart(path: str) -> bool:
            if path not in base.entries and path not in heavy and self._is_new_heavy_tree(path):
                made.add(path)
            return path in made or _is_shared(path, heavy)

        found = {change.path: change for change in base.changes(self.tree, is_apart)}
        for path, version in swapping.set_aside(self.folder / "checkpoints").items():
            found.pop(path, None)
            if version != base.version(path):
                found[path] = FileChange(path, base.version(path), version)
        for prefix, _, entries in versions.walk(self.folder / "applied"):
            for path in (prefix + entry.name for entry in entries if not entry.is_dir(follow_symlinks=False)):
                change = found.get(path) or FileChange(path, base.version(path), base.version(path))
                found[path] = replace(change, applied=versions.read(self.folder / "applied", path))
        changes = Changes()
        for path, change in sorted(found.items()):
            (changes.git if history.is_gits_own(path) else changes.files).append(change)
        for top, upper in (
            {top: view.uppers(top)[0] for top in heavy} | {top: self.tree / top for top in made}
        ).items():
            if self._beneath or layers.is_build_output(top) or self._is_tied_here(top):
                changes.left_behind += [top] if upper.is_dir() and any(upper.iterdir()) else []
            else:
                in_layer = layers.changes(self._origin, top, upper, base.sealed_ns)
                (changes.git if history.is_gits_own(top) else changes.dependencies).extend(in_layer)
        return changes

    def changed_since(self, source: Path) -> list[str]:
        """The paths, git's aside, that differ in the workspace from when the copy was made. Blocks."""
        base = self._load_base()
        heavy = set(self.view.heavy)
        changes = base.changes(source, lambda path: history.is_gits_own(path) or within(path, heavy))
        return [change.path for change in changes]

    def note_applied(self, changes: Iterable[FileChange]) -> None:
        """So that further work on these files merges with what the workspace got from them. Blocks."""
        (self.folder / "applied").mkdir(exist_ok=True)
        for change in changes:
            if change.after and change.after.held and change.after != versions.FOLDER:
                with suppress(OSError):  # it only spares a conflict
                    versions.write(self.folder / "applied", change.path, change.after)

    def _load_base(self) -> Base:
        self._base = self._base or self._read(lambda: Base.load(self.folder))
        return self._base

    def _read(self, load: Callable[[], T]) -> T:
        try:
            return load()
        except (OSError, ValueError):
            raise ToolError(f"The copy {self.folder.name} is damaged. Its files are in {self.tree}") from None

    def _is_new_heavy_tree(self, path: str) -> bool:
        return not history.is_gits_own(path) and is_heavy(self.tree, path) and not (self.tree / path).is_symlink()

    def _is_tied_here(self, top: str) -> bool:
        """A virtual environment that was made while the copy was at its own path works nowhere else."""
        return os.fsencode(self.tree) in (read_start(self.tree, f"{top}/bin/activate", 1 << 16) or b"") and (
            top not in self.view.heavy
        )

    def _fill(self, workspace: Workspace, guarded: Sequence[Path], stop_if_cancelled: Callable[[], None]) -> None:
        self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        with swapping.locked(self.folder.parent, wait=True):  # or a sweep could take it before it is locked
            self.folder.mkdir(0o700)
            self.lock()
        self.tree.mkdir()
        untracked.pass_on(workspace.options.store, self.folder / "checkpoints")
        source = workspace.root.resolve()
        inherited = workspace.options.view or View(source, (), ())
        skip = [path.resolve() for path in (*workspace.options.hidden, workspace.scratch, self.folder.parent)]
        copier = Copier(source, self.folder, self.tree, heavy=inherited.heavy, skip=skip, guarded=guarded)
        self._base = copier.run(stop_if_cancelled)
        heavy = sorted(top for top in copier.heavy if top in inherited.heavy or source == self._origin)
        for top in copier.heavy:
            stand_ins.make(self._origin if top in heavy else source, self.tree, top)
        pointers = [path for path, entry in self._base.entries.items() if _is_pointer(path, entry.mode)]
        readable = [*inherited.readable, *history.detach(source, self.tree, pointers)]
        readable += [source / top for top in copier.heavy - set(heavy)]
        (self.folder / _DESCRIPTION).write_text(json.dumps(vars(_Description(heavy, [*map(str, readable)]))))

    def _delete(self) -> None:
        with suppress(FileNotFoundError):
            (self.folder / KEEP).unlink()  # first, so that half a copy is never taken for a draft
        _remove(self.folder)
        self.release()


def sweep(parent: Path) -> None:
    """Delete the copies that a killed Treadle left behind."""
    if not parent.is_dir():
        return
    with swapping.locked(parent, wait=True):
        left = [
            copy
            for folder in parent.iterdir()
            if not (folder / KEEP).exists() and _claim(copy := PrivateCopy(folder, folder))
        ]
    for copy in left:
        if (copy.folder / KEEP).exists():  # its owner kept it and let go, just then
            copy.release()
        else:
            copy._delete()


def _claim(copy: PrivateCopy) -> bool:
    try:
        return copy.lock()
    except FileNotFoundError:
        return False


def _is_shared(path: str, heavy: set[str]) -> bool:
    """Without an overlay, git's new objects are among the stand-ins."""
    return path in heavy and not path.endswith("/objects")


def _is_pointer(path: str, mode: int) -> bool:
    return path.rpartition("/")[2] == ".git" and stat.S_ISREG(mode)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # an overlay's work folder, like some package caches, is closed to its owner
        for above, names, _ in os.walk(folder):
            for name in names:
                if not os.path.islink(f"{above}/{name}"):
                    with suppress(OSError):
                        os.chmod(f"{above}/{name}", 0o700)
        shutil.rmtree(folder, ignore_errors=True)
