"""Lays out a trial: its starting files, its dependencies, and what each sandbox on it must not see."""

import itertools
import os
import platform
import re
import shutil
import stat
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from treadle.config.settings import Settings
from treadle.errors import UsageError
from treadle.evals import dependencies
from treadle.evals.checkout import Checkout, cleared
from treadle.evals.hiding import VAULT, copies_nearby, other_checkouts, shared_tmp, temporary
from treadle.evals.task import GRADER, SETUP, WORKSPACE, Task
from treadle_tools.copies import stand_ins
from treadle_tools.tasks import finish_in_thread
from treadle_tools.view import View


@dataclass
class Stage:
    """One fresh workspace, which the set-up, the agent and the grader use in turn.

    If the task names a repository, the sandbox shows it at that path, with the repository's installed dependencies.
    """

    task: Task
    settings: Settings
    hidden: Sequence[Path]
    answers: Sequence[Path] = ()  # installed releases and caches, which the grader may still use
    borrowed: Sequence[str] = ()  # the repository's folders of dependencies
    at_real_path: bool = True  # set to False where no sandbox can mount it there
    checkout: Checkout | None = None

    @property
    def root(self) -> Path:
        return self.settings.workspace

    @property
    def shown_at(self) -> Path:
        """Its path inside the sandbox."""
        return self.task.repository if self.task.repository and self.at_real_path else self.root

    def hidden_from_agent(self) -> list[Path]:
        """Blocking. Without namespaces, installed answers outside the repository stay visible.

        There, a folder with a hidden entry can't be listed, so Python would import nothing from it. The repository's
        own folders are listed through their stand-ins.
        """
        repository, commit = self.task.repository, self.task.commit
        copies = copies_nearby(repository, commit) if repository and commit else []
        answers = [path for path in self.answers if self.at_real_path or repository in path.parents]
        return [*self.hidden, *copies, *answers]

    def view(self, part: str) -> View | None:
        """The agent and each script write to the dependencies in a layer of their own, on top of the set-up's."""
        if not self.task.repository:
            return None
        parts = dict.fromkeys([part, *filter(self.task.has, [SETUP])])
        layers = [self.root.parent / "layers" / os.path.basename(name) for name in parts]
        return View(self.task.repository, self.borrowed, layers, at_real_path=self.at_real_path)

    def lay_out(self, vault: Path, fixed: bool) -> None:
        """Write the starting files, and work out what is borrowed and what is hidden. Blocking."""
        repository, commit = self.task.repository, self.task.commit
        changed: list[str] = []
        if repository:
            _require_repository(repository, self.settings)
        if repository and commit:
            self.checkout = Checkout(repository, commit, vault)
            self.checkout.lay_out(self.root, fixed)
            dependencies.copy_version_files(repository, self.root)
            changed = self.checkout.changed()
        else:
            _copy_start(self.task.folder / WORKSPACE, self.root)
        if repository:
            self.hidden = [*self.hidden, *other_checkouts(repository)]
            self.borrowed = [top for top in dependencies.installed(repository) if self._may_borrow(top, changed)]
            self._stand_in(repository)
            if self.checkout:
                self.checkout.ignore(self.root, self.borrowed)
                self.answers = dependencies.answers(repository, self.root, self.borrowed, changed)

    def agent_view(self) -> View | None:
        """Under an overlay, hiding a path doesn't cover it, so the answers are deleted in the agent's own layer."""
        view = self.view("agent")
        if not (view and view.at_real_path):
            return view
        for top in view.heavy:
            for answer in (path for path in self.answers if path.is_relative_to(view.origin / top)):
                whiteout = view.uppers(top)[0] / answer.relative_to(view.origin / top)
                with suppress(FileExistsError, NotADirectoryError):  # it lies in another answer
                    whiteout.parent.mkdir(parents=True, exist_ok=True)
                    os.mknod(whiteout, stat.S_IFCHR)
        return view

    def restore_tests(self) -> None:
        """Call this once the agent's processes have ended. Blocking."""
        if self.checkout:
            grader = (self.task.folder / GRADER).read_text(errors="replace")
            self.checkout.restore_tests(self.root, grader, self.borrowed)
        if self.task.repository and not self.at_real_path:  # the agent could have changed the stand-ins
            for top in self.borrowed:
                cleared(self.root, top)
            self._stand_in(self.task.repository)

    def _stand_in(self, repository: Path) -> None:
        for top in self.borrowed:
            stand_ins.make(repository, self.root, top)

    def _may_borrow(self, top: str, changed: Sequence[str]) -> bool:
        """Not where the starting files or the fix have something, and not in a package that doesn't exist yet."""
        path = self.root / top
        if os.path.lexists(path) or path.resolve() != path or any(name.startswith(f"{top}/") for name in changed):
            return False
        return path.parent.is_dir() or top.startswith("vendor")


@asynccontextmanager
async def stage(task: Task, settings: Settings, hidden: Sequence[Path], *, fixed: bool = False) -> AsyncIterator[Stage]:
    """`fixed` starts a task that names a commit from that commit, and not from its parent."""
    async with temporary() as folder, temporary(VAULT) as vault:
        made = Stage(task, replace(settings, workspace=folder / WORKSPACE), [*hidden, *shared_tmp()])
        await finish_in_thread(made.lay_out, vault, fixed)
        yield made


def _require_repository(repository: Path, settings: Settings) -> None:
    if not repository.is_dir():
        raise UsageError(f"{platform.node()} lacks the task's repository, {repository}")
    if settings.sandbox == "none":
        raise UsageError(f"with --sandbox none, nothing keeps the tests from running or changing the real {repository}")


def _copy_start(start: Path, root: Path) -> None:
    if not start.exists():
        return root.mkdir()  # git can't store an empty folder
    try:
        shutil.copytree(start, root, symlinks=True, copy_function=shutil.copy)
    except shutil.Error as error:
        _, _, cause = error.args[0][0]
        raise UsageError(f"the starting files can't be copied: {cause}") from None


def keep_workspace(workspace: Path, folder: Path, name: Iterable[object], skip: Collection[str] = ()) -> Path:
    """For `--keep-failed`: copy it into a new subfolder of `folder`, named by the parts of `name`."""

    def skipped(above: str, names: list[str]) -> list[str]:
        return [name for name in names if str(Path(above, name).relative_to(workspace)) in skip]

    place = _new_folder(folder, "-".join(re.sub("[/:]", "-", str(part)) for part in name if part))
    with suppress(shutil.Error):  # raised once the rest is copied, for a socket, a pipe or a file closed to us
        shutil.copytree(
            workspace, place, symlinks=True, ignore=skipped, dirs_exist_ok=True, copy_function=_copy_plain_file
        )
    return place


def _new_folder(parent: Path, name: str) -> Path:
    for number in itertools.count(1):
        with suppress(FileExistsError):
            place = parent / (name if number == 1 else f"{name}.{number}")
            place.mkdir(parents=True)
            break
    return place


def _copy_plain_file(source: str, target: str) -> None:
    """An agent's file must not come out set-uid."""
    shutil.copyfile(source, target)
    Path(target).chmod(Path(source).stat().st_mode & 0o755)
