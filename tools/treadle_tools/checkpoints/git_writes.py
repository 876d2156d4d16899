"""Judges a command's writes to git's own files before they happen, so that git can do its ordinary work there."""

import errno
import os
import stat
from dataclasses import replace
from functools import partial
from pathlib import Path

from treadle_tools.checkpoints import notices
from treadle_tools.checkpoints.git_dirs import git_dir_around, is_git_dir
from treadle_tools.checkpoints.keys import key_of, parent_of, split
from treadle_tools.checkpoints.layout import CONFIGS, Layout
from treadle_tools.checkpoints.recorder import Recorder
from treadle_tools.checkpoints.saver import Saver
from treadle_tools.checkpoints.state import How
from treadle_tools.disk.atomic import overwrite_file, replace_file
from treadle_tools.disk.safe_path import open_in
from treadle_tools.git import config, index, lfs
from treadle_tools.grants import Grants
from treadle_tools.sandbox.writes import DISCARD, Write


class GitWrites:
    """Saves harmless settings on git's behalf, and refuses the writes that a mount would be too blunt to stop."""

    def __init__(self, recorder: Recorder, grants: Grants, saver: Saver) -> None:
        self._recorder = recorder
        self._root = recorder.root
        self._grants = grants
        self._add_version = partial(saver.version_now, copy=True)
        self._tell = recorder.notes.tell_once

    def judge(self, write: Write, key: str | None, source: str | None, *, background: bool) -> int | None:
        """The call's answer, or None to let it go on."""
        if (layout := self._recorder.layout) is None:
            return None
        if key and key.endswith(lfs.HOOKS) and write.kind == "open" and self._is_lfs_hook(write, key):
            return self._install_lfs_hook(write, key)
        if key and git_dir_around(key, layout.git_dirs):
            return self._in_git_dir(layout, write, key, source)
        return self._in_work_tree(layout, write, key, source, background)

    def _is_lfs_hook(self, write: Write, key: str) -> bool:
        folder, name = split(key)
        above, hooks = split(folder)
        named = name in lfs.HOOKS and hooks == "hooks"
        return named and write.program() == "git-lfs" and is_git_dir(str(self._root / above))

    def _in_git_dir(self, layout: Layout, write: Write, key: str, source: str | None) -> int | None:
        folder, name = split(key)
        if name in CONFIGS and write.kind != "remove" and self._is_repository(layout, folder):
            if self._is_lifted(layout, key):
                return None
            if self._root / key in self._recorder.secrets.git_configs:  # the command has found its twin
                write = replace(write, found=os.lstat(self._root / key))
            if write.kind == "move" and source:
                return self._save_config(layout, write, key, source)
            return self._set_mode(write, key) if write.mode is not None else self._refuse_config(key)
        if write.kind == "remove" and not name.endswith(".lock") and self._of_unseen_worktree(layout, key):
            self._tell(notices.worktree_kept())
            return errno.EPERM
        return None

    def _in_work_tree(
        self, layout: Layout, write: Write, key: str | None, source: str | None, background: bool
    ) -> int | None:
        sealed = [end for end in (key, source) if end and layout.why_sealed(end) and not self._is_lifted(layout, end)]
        if not sealed and not write.refused:
            return None
        if write.program() != "git":
            # A hook that git tracks has no mount over it, as git itself must be able to change it.
            if write.refused or not (refused := [*filter(layout.is_refused, sealed)]):
                return None
            self._tell(notices.write_refused(refused[0], str(layout.why_sealed(refused[0]))))
            return errno.EROFS
        commands = self._recorder.commands
        if write.refused and not commands.stopped_git and self._is_part_of_checkout(write):
            if background:  # it is no part of the step under way
                self._tell(notices.job_stopped_git(key_of(self._root, write.path)))
            else:
                commands.stopped_git = key_of(self._root, write.path)
        commands.written_by_git.update([] if background else sealed)
        return None

    def _is_part_of_checkout(self, write: Write) -> bool:
        """Git carries on past a file that it can't change, and leaves it at odds with the index."""
        path = Path(write.path)
        top = index.repository_of(path.parent)
        if top is None or not (top.is_relative_to(self._root) or self._root.is_relative_to(top)):
            return False
        if write.kind != "remove":
            return ".git" not in path.parts
        return bool(index.staged(top, str(path.relative_to(top)).__eq__))

    def _is_lifted(self, layout: Layout, key: str) -> bool:
        return layout.is_lifted(key, self._grants.values("write"))

    def _is_repository(self, layout: Layout, folder: str) -> bool:
        """One that was there before the command, or a submodule's inside one."""
        around = git_dir_around(folder, layout.git_dirs)
        new_module = around in layout.git_dirs and "/modules/" in folder and os.path.isdir(self._root / folder / "refs")
        return folder in layout.git_dirs or new_module

    def _of_unseen_worktree(self, layout: Layout, key: str) -> bool:
        """Git unregisters a worktree that it can't find, and the sandbox hides most folders."""
        common, found, rest = key.partition("/worktrees/")
        if not found or common not in layout.git_dirs:
            return False
        own = self._root / common / "worktrees" / rest.partition("/")[0]
        pointer = own / config.read_small(own / "gitdir").rstrip("\r\n")
        return pointer.is_file() and not self._recorder.tree.covers(key_of(self._root, pointer))

    def _save_config(self, layout: Layout, write: Write, key: str, draft: str) -> int:
        """Git renames a draft over its config. What was vetted is written in its place, so no later write counts."""
        secrets = self._recorder.secrets
        with parent_of(self._root, draft) as (folder, name), open_in(folder, name) as file:
            text = secrets.with_real_lines(file.read(config.MAX_CONFIG_BYTES))
        if secrets.has_placeholder(os.fsdecode(text)):  # it would take the place of the user's login
            return self._refuse_config(key)
        known = set(config.read_settings(self._root / key))
        try:
            added = [setting for setting in config.parse_settings(os.fsdecode(text)) if setting not in known]
        except ValueError:
            return self._refuse_config(key)
        if harmful := [setting[0] for setting in added if not layout.is_harmless(split(key)[0], setting)]:
            return self._refuse_config(key, harmful)
        self._add_version(key, write.found, None)
        with parent_of(self._root, key) as (folder, name):
            assert folder is not None
            if write.refused and write.found and write.found.st_nlink == 1:
                overwrite_file(folder, name, text)
            else:
                replace_file(folder, name, text)
            self._finish(key, os.lstat(name, dir_fd=folder), "tool")
        with parent_of(self._root, draft) as (folder, name):
            os.unlink(name, dir_fd=folder)
        self._recorder.journal.add(draft, "removed")
        if self._root / key in secrets.git_configs:
            secrets.learn([self._root / key])  # which renews the twin, as git may read it again at once
        return 0

    def _set_mode(self, write: Write, key: str) -> int:
        """`git init` flips a bit of the config's mode. If that fails, it decides that the disk keeps no modes."""
        assert write.found and write.mode is not None
        if stat.S_IMODE(write.found.st_mode) ^ write.mode not in (0, stat.S_IXUSR):
            return self._refuse_config(key)
        with parent_of(self._root, key) as (folder, name), open_in(folder, name) as file:
            self._add_version(key, write.found, None)
            os.fchmod(file.fileno(), write.mode)
            self._finish(key, os.fstat(file.fileno()), "tool")
        return 0

    def _refuse_config(self, key: str, settings: list[str] | None = None) -> int:
        self._tell(notices.setting_refused(key, settings or []))
        return errno.EROFS

    def _install_lfs_hook(self, write: Write, key: str) -> int:
        if not write.found:
            with parent_of(self._root, key) as (folder, name):
                with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o755, dir_fd=folder), "wb") as file:
                    file.write(lfs.hook(name))
                self._add_version(key, None, None)
                self._finish(key, os.lstat(name, dir_fd=folder), "logged")
        return DISCARD

    def _finish(self, key: str, status: os.stat_result, how: How) -> None:
        self._add_version(key, status, how)
        self._recorder.journal.add(key)
