"""Finds the changes of a command that the user's own git, or an agent, would later take orders from.

Read-only mounts stop most of these beforehand, but not on every tier, and never for a path that is yet to exist.
"""

import os
import re
import stat
from collections.abc import Collection
from dataclasses import replace

from treadle_tools.checkpoints.changes import Change, ChangeLog
from treadle_tools.checkpoints.git_dirs import GIT_DIR_PARTS, git_folder_of, pointer_target
from treadle_tools.checkpoints.keys import join, key_of, lineage, split, within
from treadle_tools.checkpoints.layout import CONFIGS, TREADLE_OBEYS, Layout
from treadle_tools.checkpoints.provenance import Provenance
from treadle_tools.checkpoints.rebuildable import may_be_rebuildable
from treadle_tools.checkpoints.snapshot import Snapshot
from treadle_tools.checkpoints.state import State, is_dir, is_file, is_link, is_unsaved
from treadle_tools.checkpoints.store import Store
from treadle_tools.git import config, history, index, lfs

_EXEC_LINE = re.compile(r"\s*(x|exec)\s")


class GitGuard:
    """Finds the changes of a command that would make git or an agent run something, and the steps that revert them."""

    def __init__(self, store: Store, earlier: Layout, now: Layout, changes: dict[str, Change]) -> None:
        self._store = store
        self._earlier = earlier
        self._now = now
        self._changes = changes
        self._provenance = Provenance(store, now)
        # Moving a repository carries its hooks and config along, and they are no worse for it.
        self._moved = {
            (split(path)[1], change.before)
            for path, change in changes.items()
            if change.after is None and change.git_dir and within(path, earlier.controls)
        }

    def repairs(self, granted: Collection[str]) -> list[Change]:
        """The steps that make the changes safe."""
        steps = {}
        for path, change in self._changes.items():
            if (safe := self._safe_state(change)) != change.after:
                if is_file(safe) and is_unsaved(safe):
                    safe = None
                steps[path] = replace(change, before=change.after, after=safe)
        for path, step in list(steps.items()):  # a folder can't give way while it has anything in it
            if is_dir(step.before) and not is_dir(step.after):
                for inner, state in Snapshot(self._store).below(path).items():
                    steps[inner] = Change(inner, step.git_dir, state, None)
        return [step for path, step in steps.items() if not self._earlier.is_lifted(path, granted)]

    def _safe_state(self, change: Change) -> State | None:
        path = change.path
        before = change.before
        after = change.after
        folder, name = split(path)
        if after and self._earlier.is_tracked_hook(path):
            project = self._earlier.agent_files.project_of(path, is_link=is_link(after))
            if project is not None or self._earlier.why_sealed(path):
                is_safe = self._is_new(project) or self._is_put_back(path, after) or self._was_checked_out(path, after)
                return after if is_safe else before
        if self._earlier.why_sealed(path):
            # Without a hook git runs less, but without its settings Treadle allows more.
            return before if after or self._earlier.why_sealed(path) == TREADLE_OBEYS else None
        if after is None:
            return None
        if is_link(after) and (path in self._earlier.pinned or name.lower() == ".git"):
            return before
        if name.lower() == ".git":
            return after if is_dir(after) or self._is_safe_pointer(path) else before
        if before is None and name in GIT_DIR_PARTS and self._wakes_danger(folder):
            return None
        if not change.git_dir or is_dir(after) or (name, after) in self._moved:
            return after
        return self._safe_in_git_dir(change, after)

    def _is_new(self, project: str | None) -> bool:
        """A folder that the command made whole, as a clone does, is not one where the user starts an agent."""
        return bool(project and (change := self._changes.get(project)) and change.before is None)

    def _is_put_back(self, path: str, state: State) -> bool:
        """Whether the file held this before, and not by a command's doing. `git stash pop` brings such a one back."""
        for change in sorted(ChangeLog(self._store).by_turns(path), key=lambda change: change.seq):
            if state in (change.before, change.after):
                return change.before == state or change.how in ("tool", "approved")
        return False

    def _was_checked_out(self, path: str, state: State) -> bool:
        """Whether a hook is just as a commit of the user's or a teammate's has it."""
        if is_dir(state):
            return True  # what is in it is judged by itself
        root = self._now.root
        content = state.ref if is_link(state) else self._store.content(state, config.MAX_CONFIG_BYTES)
        top = index.repository_of((root / path).parent)
        if content is None or top is None:
            return False
        git_dir = git_folder_of(top)
        name = str((root / path).relative_to(top))
        mode = "120000" if is_link(state) else "100755" if state.mode & stat.S_IXUSR else "100644"
        commits = history.commits_with(root, git_dir, name, content, mode)
        return any(self._provenance.is_from_others(git_dir, commit) for commit in commits)

    def _safe_in_git_dir(self, change: Change, after: State) -> State | None:
        path = change.path
        before = change.before
        folder, name = split(path)
        name = name.lower()
        for above, part in map(split, lineage(path)):
            if part.lower() == "hooks" and above in self._now.git_dirs:
                for_lfs = name in lfs.HOOKS and self._store.content(after, config.MAX_CONFIG_BYTES) == lfs.hook(name)
                return after if for_lfs or (name.endswith(".sample") and is_file(after)) else before
        if is_link(after):
            return before
        if name == "git-rebase-todo":
            return self._without_new_commands(before, after)
        if folder not in self._now.git_dirs:
            return after
        if name in CONFIGS:
            return self._safe_config(folder, before, after)
        if name == "commondir":
            return after if self._text(after) in ("../..", "../..\n") and self._is_worktree(folder) else before
        if name == "index" or name.startswith("sharedindex."):
            return before if self._hides_a_repository(before, after) else after
        return after

    def _is_worktree(self, git_dir: str) -> bool:
        common, worktrees = split(split(git_dir)[0])
        return worktrees == "worktrees" and common in self._now.git_dirs

    def _is_safe_pointer(self, path: str) -> bool:
        """It must lead straight to where git keeps submodules and worktrees, which this guard sees."""
        root = self._now.root
        if not (target := pointer_target(root / path)) or "\0" in str(target):
            return False
        key = key_of(root, target)
        if key not in self._now.git_dirs or key != key_of(root, os.path.realpath(target)):
            return False
        return key.startswith("/") or ".git" in key.split("/") or self._is_worktree(key)

    def _wakes_danger(self, folder: str) -> bool:
        """Whether a folder has just become a repository, with hooks or config that were put there beforehand."""
        if folder in self._earlier.git_dirs or folder not in self._now.git_dirs:
            return False
        snapshot = Snapshot(self._store)
        found = {key: snapshot.state(key) for key in (join(folder, name) for name in (*CONFIGS, "commondir", "hooks"))}
        return any(
            self._safe_in_git_dir(Change(key, folder, None, state), state) != state
            for key, state in (found | snapshot.below(join(folder, "hooks"))).items()
            if state and not is_dir(state) and not (key in self._changes and self._changes[key].before is None)
        )

    def _safe_config(self, git_dir: str, before: State | None, after: State) -> State | None:
        settings = self._store.settings(after)
        known = set(self._store.settings(before) or ())
        if settings is None:
            return before
        safe = [setting for setting in settings if setting in known or self._now.is_harmless(git_dir, setting)]
        if safe == settings:
            return after
        return before or self._with_text(after, config.format_settings(safe))

    def _without_new_commands(self, before: State | None, after: State) -> State | None:
        if (text := self._text(after)) is None:
            return before
        lines = text.split("\n")
        known = set((self._text(before) or "").split("\n"))
        safe = [line for line in lines if line in known or not _EXEC_LINE.match(line)]
        return after if safe == lines else self._with_text(after, "\n".join(safe))

    def _hides_a_repository(self, before: State | None, after: State) -> bool:
        """`git status` enters a staged repository and obeys its config, which is unseen inside a rebuildable tree."""

        def hidden(state: State | None) -> set[bytes]:
            links = index.gitlinks(self._store.git_file(state))
            return {link for link in links if any(map(may_be_rebuildable, os.fsdecode(link).split("/")))}

        return bool((links := hidden(after)) and links - hidden(before))

    def _text(self, state: State | None) -> str | None:
        content = self._store.content(state, config.MAX_CONFIG_BYTES)
        return None if content is None else os.fsdecode(content)

    def _with_text(self, state: State, text: str) -> State:
        return replace(state, ref=self._store.put_bytes(os.fsencode(text)))
