"""Visits the files under a folder in name order, following no link and leaving out what is hidden or ignored."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from treadle_tools.disk.safe_path import FOLDER, open_parent
from treadle_tools.files.guard import PathGuard, ResolvedPath
from treadle_tools.git.ignore import Ignores
from treadle_tools.tasks import Deadline

_MAX_DEPTH = 100

Entry = tuple[int, os.DirEntry[str], str]  # with its open folder and its path


@dataclass
class Browser:
    """Paths are relative to the start, and a folder's ends with a slash."""

    guard: PathGuard
    start: ResolvedPath
    check: Deadline = lambda: None
    with_ignored: bool = False
    ignored: list[str] = field(default_factory=list)  # filled as the visit goes
    unreadable: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._top = os.path.join(self.start.path, "")
        self._hidden = set(map(str, self.guard.hidden))
        self._unlisted = self.guard.unlisted or None

    def entries(self) -> Iterator[Entry]:
        """Each file, link and empty folder."""
        # Whoever names an ignored folder wants what is in it.
        rules = (not self.with_ignored and Ignores.above(self.start.path, self.guard.root)) or Ignores()
        with open_parent(self.start.base, self.start.relative) as (parent, name):
            yield from self._visit(parent, name, "", rules)

    def shown(self, path: str) -> str:
        """A path as the model should give it back."""
        return path if self.start.name == "." else os.path.join(self.start.name, path)

    def _visit(self, parent: int, name: str, prefix: str, rules: Ignores) -> Iterator[Entry]:
        self.check()
        folder = os.open(name, FOLDER, dir_fd=parent)
        try:
            with os.scandir(folder) as scan:
                entries = sorted(scan, key=attrgetter("name"))
            if not self.with_ignored and ".gitignore" in map(attrgetter("name"), entries):
                rules = rules.adding(Path(self._top + prefix))
            for entry in entries:
                is_folder = entry.is_dir(follow_symlinks=False)
                path = f"{prefix}{entry.name}/" if is_folder else prefix + entry.name
                if entry.name == ".git" or (self._hidden and self._top + prefix + entry.name in self._hidden):
                    continue
                if self._unlisted and self._unlisted.fits(self._top + prefix + entry.name, is_folder):
                    continue
                if rules.runs and rules.ignore(self._top + path):
                    self.ignored.append(path)
                elif not is_folder:
                    yield folder, entry, path
                else:
                    yield from self._enter(folder, entry, path, rules)
        finally:
            os.close(folder)

    def _enter(self, folder: int, entry: os.DirEntry[str], path: str, rules: Ignores) -> Iterator[Entry]:
        try:
            if path.count("/") > _MAX_DEPTH:
                raise OSError
            inside = self._visit(folder, entry.name, path, rules)
            yield next(inside, (folder, entry, path))
            yield from inside
        except OSError:
            self.unreadable.append(path)
