"""What an undo or a redo will do, or did, as a person reads it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from treadle_tools.checkpoints.changes import Change, LogEntry
from treadle_tools.checkpoints.effect import is_cache, leaves, some
from treadle_tools.checkpoints.keys import within
from treadle_tools.checkpoints.state import State, is_dir
from treadle_tools.disk.open_files import main_file
from treadle_tools.text import counted, escape_newlines

_FEW = 3  # paths in a folder, which are always named


@dataclass
class UndoPlan:
    """The steps of one undo or redo, and the paths that it leaves alone."""

    kind: Literal["undo", "redo"]
    entries: list[LogEntry]  # oldest first
    name: Callable[[str], str] = str  # gives a path as the reader knows it
    only: Collection[str] | None = None  # the paths that were chosen, if not all
    hunks: dict[str, Collection[int]] = field(default_factory=dict)  # of those, the ones that go back in part
    steps: dict[str, Change] = field(default_factory=dict)  # each from how a path is now to how it will be
    left: dict[str, str] = field(default_factory=dict)  # the paths left alone, and why
    partly: set[str] = field(default_factory=set)  # these go back only as far as an edit of the user's
    withheld: dict[str, State] = field(default_factory=dict)  # what the paths left alone would have become
    kept_in: Path | None = None  # where those versions were put instead
    pushed: list[str] = field(default_factory=list)  # the remote branches that the turns pushed to
    uncovered: list[str] = field(default_factory=list)  # where they wrote beyond undo's reach
    recovery: int | None = None  # under which id what it overwrote is kept
    done: bool = False
    failed: bool = False  # the machine got in the way of some of it

    @property
    def uncertain(self) -> list[str]:
        """The paths that changed while the agent worked, with nothing to say that it was the agent."""
        steps = [step for step in self.steps.values() if step.how in ("command", "approved", "job", "late")]
        return sorted({self.name(step.git_dir or step.path) for step in leaves(steps) if not is_cache(step)})

    def take_back(self, change: Change, *, partly: bool = False) -> None:
        self.steps[change.path] = replace(change, before=change.after, after=change.before)
        self.partly.update([change.git_dir or change.path] if partly else [])

    def leave(self, name: str, why: str, changes: Iterable[Change]) -> None:
        """Let these changes of the turns stand."""
        self.left[name] = why
        self.withheld |= {change.path: change.before for change in changes if change.before}

    def withhold(self, step: Change, why: str) -> None:
        """A step can't be taken after all."""
        self.leave(step.path, why, [replace(step, before=step.after)])

    def remarks(self) -> list[str]:
        """What else a person should know, after the `lines`."""
        remarks = [f"The remote still has what was pushed to {some(self.pushed)}."] if self.pushed else []
        if self.uncovered:
            remarks.append(f"Not covered: what changed in {some(self.uncovered)}.")
        if uncertain := self.uncertain:
            remarks.append(
                f"Uncertain: {some(uncertain)} changed while the agent worked, but Treadle couldn't see who wrote."
            )
        if self.recovery and (uncertain or self.kind == "redo"):
            remarks.append(f"`treadle recover {self.recovery}` gets back what was overwritten.")
        return remarks

    def lines(self, limit: int = 40) -> list[str]:
        """Control characters are left for the caller to spell out. At most `limit` paths of each kind are named."""
        restored, removed = self._paths()
        verbs = ("restored", "removed", "left") if self.done else ("restore", "remove", "leave")
        groups = _by_folder(restored, limit), _by_folder(removed, limit), self._left()
        lines = [self.title()]
        for verb, paths in zip(verbs, groups, strict=True):
            lines += [f"  {verb:<9}{path}" for path in paths[:limit]]
            if len(paths) > limit:
                lines.append(f"  {verb:<9}… and {len(paths) - limit:,} more")
        if self.kept_in:
            lines.append(f"The other versions of the files left alone are in {escape_newlines(str(self.kept_in))}")
        return lines

    def left_lines(self) -> list[str]:
        return [f"  leave    {path}" for path in self._left()]

    def _left(self) -> list[str]:
        return [f"{escape_newlines(self.name(path))}: {why}" for path, why in sorted(self.left.items())]

    def title(self) -> str:
        return f"{self.kind.capitalize()} {'' if self.only is None else 'part of '}{self._turns()}"

    def summary(self) -> str:
        restored, removed = self._paths()
        verbs = (
            ("restored {}", "removed {}", "left {} alone")
            if self.done
            else ("restore {}", "remove {}", "leave {} alone")
        )
        parts: list[str] = []
        for verb, number in zip(verbs, (len(restored), len(removed), len(self.left)), strict=True):
            if number:
                parts.append(verb.format(f"{number:,}" if parts else counted(number, "path")))
        return ", ".join(parts) or "nothing to change"

    def notice(self) -> str:
        """For the model, whose picture of the files is now out of date."""
        did = "undid" if self.kind == "undo" else "brought back (redo)"
        parts = [f"The user {did} {'the' if self.only is None else 'some'} file changes of {self._turns()}."]
        for verb, paths in zip(
            ("Restored", "Removed", "Left as it was"), (*self._paths(), [*map(self.name, self.left)]), strict=True
        ):
            if paths:
                parts.append(f"{verb}: {some(paths, 20)}.")
        return " ".join([*parts, "Read a file again before you change it."])

    def _turns(self) -> str:
        first = self.entries[0]
        last = self.entries[-1]
        which = f"turn {first.number}" if first.number == last.number else f"turns {first.number} to {last.number}"
        prompt = escape_newlines(" ".join(first.prompt.split()))
        return f'{which}, "{prompt if len(prompt) <= 60 else prompt[:59] + "…"}"' if prompt else which

    def _paths(self) -> tuple[list[str], list[str]]:
        shown = {step.path: step for step in leaves([step for step in self.steps.values() if not step.git_dir])}
        for folder in {step.git_dir for step in self.steps.values() if step.git_dir}:
            shown[folder] = self.steps.get(folder) or Change(folder, folder, _FOLDER, _FOLDER)
        restored: list[str] = []
        removed: list[str] = []
        for path, step in sorted(shown.items()):
            if not is_cache(step):
                words = escape_newlines(self.name(path)) + ("/" if is_dir(step.after or step.before) else "")
                words += " (as far back as your own edit)" if path in self.partly else ""
                words += " (in part)" if path in self.hunks else ""
                (restored if step.after else removed).append(words)
        return restored, removed


def _by_folder(paths: list[str], limit: int) -> list[str]:
    """Too long a list has its fullest folders summed up, so that one of them doesn't crowd out the rest."""
    lines = paths
    depth = max((path.count("/") for path in paths), default=0)
    while len(lines) > limit and depth:
        lines = []
        folders = defaultdict(list)
        for path in paths:
            folders["/".join(path.split("/")[:depth])].append(path)
        for folder, inside in folders.items():
            lines += inside if len(inside) <= _FEW else [f"{len(inside):,} paths in {folder}/"]
        depth -= 1
    return lines


def is_chosen(path: str, only: Collection[str]) -> bool:
    """Whether a path is in one of these, or is a part of the same database."""
    return within(path, only) or main_file(path) in map(main_file, only)


_FOLDER = State(0o040755)
