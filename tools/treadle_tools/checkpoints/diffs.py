"""Puts changes into words: a diff for a text file, and for a git folder its branches and commits."""

import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from treadle_tools.checkpoints.changes import Change
from treadle_tools.checkpoints.effect import leaves
from treadle_tools.checkpoints.keys import join, split
from treadle_tools.checkpoints.snapshot import Snapshot
from treadle_tools.checkpoints.state import State, is_dir, is_file, is_link
from treadle_tools.checkpoints.store import Store
from treadle_tools.disk.diff import unified
from treadle_tools.git import config, history, refs
from treadle_tools.text import escape_newlines, listed

MAX_DIFF_FILE_BYTES = 16 * 2**20
MAX_DIFF_CHARACTERS = 8 * 2**20
_MAX_REFS = 20
_MAX_COMMITS = 10


class Differ:
    """Describes net changes. `name` gives a path as the reader knows it."""

    def __init__(self, store: Store, root: Path, is_secret: Callable[[str], bool], name: Callable[[str], str]) -> None:
        self._store = store
        self._text = store.git_text
        self._root = root
        self._is_secret = is_secret
        self._name = name

    def describe(self, changes: list[Change]) -> str:
        parts = []
        size = 0
        for change in sorted(leaves([change for change in changes if not change.git_dir]), key=lambda c: c.path):
            parts.append(self._file(change) if size < MAX_DIFF_CHARACTERS else self._remark(change, "not shown"))
            size += len(parts[-1])
        for folder in sorted({change.git_dir for change in changes if change.git_dir}):
            inner = {change.path[len(folder) + 1 :]: change for change in changes if change.git_dir == folder}
            start = f"Changed {escape_newlines(self._name(folder))}: "
            lines = list(self._git(folder, inner)) or ["git's own files"]
            parts += [f"{line if line.startswith(' ') else start + line}\n" for line in map(escape_newlines, lines)]
        return "".join(parts)

    def _file(self, change: Change) -> str:
        before = change.before
        after = change.after
        if before and after and before.ref == after.ref and stat.S_IFMT(before.mode) == stat.S_IFMT(after.mode):
            return self._remark(change, _modes(before, after))
        if all(state is None or is_dir(state) for state in (before, after)):
            return self._remark(change, "a folder")
        if self._is_secret(change.path):
            return self._remark(change, "a secret file, not shown")
        contents: list[bytes | None] = []
        for state in (before, after):
            content = self._store.content(state, MAX_DIFF_FILE_BYTES)
            if content is None and is_file(state):
                return self._remark(change, "too large to show")
            contents.append(b"link to " + state.ref + b"\n" if state and is_link(state) else content)
        text = unified(self._name(change.path), *contents) or self._remark(change, "not a regular file")
        if before and after and is_file(before) and is_file(after) and before.mode != after.mode:
            text = self._remark(change, _modes(before, after)) + text
        return text

    def _git(self, folder: str, changes: dict[str, Change]) -> Iterator[str]:
        for name, change in sorted(changes.items()):
            if (name == "HEAD" or (name.startswith("worktrees/") and name.split("/")[2:] == ["HEAD"])) and change.after:
                was, now = (_place(self._text(state)) for state in (change.before, change.after))
                which = "" if name == "HEAD" else f"worktree {split(split(name)[0])[1]} "
                yield f"{which}switched from {was} to {now}" if change.before else f"{which}now on {now}"
        moved = self._moved_refs(folder, changes)
        for ref, (old, new) in sorted(moved.items())[:_MAX_REFS]:
            yield from self._ref(self._root / folder, refs.short_name(ref), old, new)
        if len(moved) > _MAX_REFS:
            yield f"{len(moved) - _MAX_REFS:,} more refs"
        if "index" in changes and not moved and "HEAD" not in changes:
            yield "what is staged"
        if (edit := changes.get("config")) and edit.before and edit.after:
            old_settings, new_settings = (set(self._store.settings(state) or ()) for state in (edit.before, edit.after))
            # Only the names, since a value can hold a token.
            if names := sorted({config.without_address(name) for name, _ in old_settings ^ new_settings}):
                yield f"settings {listed(names[:_MAX_REFS], len(names))}"

    def _moved_refs(self, folder: str, changes: dict[str, Change]) -> dict[str, tuple[str | None, str | None]]:
        snapshot = Snapshot(self._store)

        def states(name: str) -> tuple[State | None, State | None]:
            now = snapshot.state(join(folder, name))
            return (changes[name].before, changes[name].after) if name in changes else (now, now)

        packed = [refs.parse_packed(self._store.git_file(state)) for state in states("packed-refs")]
        names = {name for name in changes if name.startswith("refs/")}
        names |= {name for name, _ in packed[0].items() ^ packed[1].items()}
        moved = {}
        for name in names:
            old, new = (self._text(state) or rest.get(name) for state, rest in zip(states(name), packed, strict=True))
            if old != new and all(refs.is_object_name(value) for value in (old, new) if value):
                moved[name] = old, new
        return moved

    def _ref(self, git_dir: Path, name: str, old: str | None, new: str | None) -> Iterator[str]:
        if old and new:
            yield f"{name} moved from {old[:7]} to {new[:7]}"
        else:
            yield f"{name} created at {new[:7]}" if new else f"{name} deleted, at {(old or '')[:7]}"
        for word, start, end in (("gains", old, new), ("loses", new, old)):
            if end and (start or end == new):
                commits = history.commits_between(self._root, git_dir, start, end, _MAX_COMMITS + 1)
                yield from (f"  {word if start else 'at'} {commit}" for commit in commits[:_MAX_COMMITS])
                yield from [f"  {word} more"] if len(commits) > _MAX_COMMITS else []

    def _remark(self, change: Change, words: str) -> str:
        verb = "Created" if change.before is None else "Changed" if change.after else "Deleted"
        return f"{verb} {escape_newlines(self._name(change.path))}: {words}\n"


def _place(head: str) -> str:
    return refs.short_name(ref) if (ref := refs.target_of(head)) else f"commit {head[:7]}"


def _modes(before: State, after: State) -> str:
    return f"mode {stat.S_IMODE(before.mode):o} to {stat.S_IMODE(after.mode):o}"
