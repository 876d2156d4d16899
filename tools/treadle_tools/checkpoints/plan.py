"""What an undo or a redo will do, or did, as a person reads it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from treadle_tools.checkpoints.changes import Change, LogEntry
from treadle_tools.checkpoints.effect import is_cache, leaves, some
from treadle_tools.checkpoints.state import State, is_dir, is_unsaved
from treadle_tools.text import counted, escape_newlines


@dataclass
class UndoPlan:
    """The steps of one undo or redo, and the paths that it leaves alone."""

    kind: Literal["undo", "redo"]
    entries: list[LogEntry]  # oldest first
    steps: dict[str, Change] = field(default_factory=dict)  # each from how a path is now to how it will be
    left: dict[str, str] = field(default_factory=dict)  # the paths left alone, and why
    partly: set[str] = field(default_factory=set)  # these go back only as far as an edit of the user's
    withheld: dict[str, State] = field(default_factory=dict)  # what the paths left alone would have become
    kept_in: Path | None = None  # where those versions were put instead
    done: bool = False
    failed: bool = False  # the machine got in the way of some of it

    def lines(self, limit: int = 40) -> list[str]:
        """Control characters are left for the caller to spell out. At most `limit` paths of each kind are named."""
        restored, removed = self._paths()
        verbs = ("restored", "removed", "left") if self.done else ("restore", "remove", "leave")
        groups = restored, removed, [f"{escape_newlines(path)}: {why}" for path, why in sorted(self.left.items())]
        lines = [f"{self.kind.capitalize()} {self._turns()}"]
        for verb, paths in zip(verbs, groups, strict=True):
            lines += [f"  {verb:<9}{path}" for path in paths[:limit]]
            if len(paths) > limit:
                lines.append(f"  {verb:<9}… and {len(paths) - limit:,} more")
        if self.kept_in:
            lines.append(f"The other versions of the files left alone are in {escape_newlines(str(self.kept_in))}")
        return lines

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
        parts = [f"The user {did} the file changes of {self._turns()}."]
        for verb, paths in zip(
            ("Restored", "Removed", "Left as it was"), (*self._paths(), list(self.left)), strict=True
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
                words = escape_newlines(path) + ("/" if is_dir(step.after or step.before) else "")
                words += " (as far back as your own edit)" if path in self.partly else ""
                words += " (too large for redo to bring back)" if is_unsaved(step.before) and not step.after else ""
                (restored if step.after else removed).append(words)
        return restored, removed


_FOLDER = State(0o040755)
