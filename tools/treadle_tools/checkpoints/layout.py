"""Which paths the user's git, their other agents or Treadle itself would take orders from."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from treadle_tools.checkpoints.agent_files import AT_THE_TOP, AgentFiles
from treadle_tools.checkpoints.git_dirs import GIT_DIR_PARTS, git_dir_around, is_git_dir, pointer_target
from treadle_tools.checkpoints.keys import join, key_of, lineage, split, within
from treadle_tools.checkpoints.tree import FileTree
from treadle_tools.git.config import Setting, is_harmless, read_settings

SETTINGS = ".treadle"
CONFIGS = ("config", "config.worktree")
GIT_RUNS = "git runs or obeys this file"
GIT_HOOK = "git runs this file"
TREADLE_OBEYS = "it holds Treadle's own settings"
AGENTS_OBEY = "Claude Code or Codex would obey it outside the sandbox"


class Layout:
    """The tree's guarded paths at one version. Make it with the tree's lock held; read it from anywhere."""

    def __init__(self, tree: FileTree, protected_config: Iterable[Path]) -> None:
        self.root = tree.root
        self.version = tree.version
        self.tops = (tree.root, *map(Path, tree.added))
        self.added = tuple(Path(key) for key in tree.added if key not in tree.granted)
        self.outer = tuple(map(Path, tree.outer))
        self.covers = tree.covers
        self.git_dirs = frozenset({*tree.git_dirs, *tree.outer})
        self.pointers = frozenset(tree.pointers)
        self.secrets = frozenset(tree.secrets)
        self.large = frozenset(tree.large)
        # Hooks and config in git's folders, whose changes are judged by what they say.
        self.controls = {join(folder, name) for folder in self.git_dirs for name in (*CONFIGS, "hooks", "commondir")}
        # Paths that no command may write at all, and why.
        self.sealed = {key: TREADLE_OBEYS for top in self.tops for key in self._both_names(top / SETTINGS)}
        self.sealed |= {key: TREADLE_OBEYS for path in protected_config if tree.covers(key := key_of(self.root, path))}
        for path, why in self._named_by_git():
            for key in self._both_names(path):
                if tree.covers(key) and key not in self.controls and not self.root.is_relative_to(self.root / key):
                    self.sealed.setdefault(key, why)
        targets = {key_of(self.root, target) for key in self.pointers if (target := pointer_target(self.root / key))}
        self.agent_files = AgentFiles(self.root, self.tops)
        heeded = {*self.controls, *self.sealed, *self.pointers, *self.agent_files.links}
        heeded |= {key_of(self.root, top / name) for top in self.tops for name in AT_THE_TOP}
        # A symbolic link in place of one of these would lead git somewhere unguarded.
        self.pinned = {above for key in heeded | targets for above in lineage(key)}
        tree.heed(heeded)

    def why_sealed(self, key: str) -> str | None:
        for above in lineage(key):
            if why := self.sealed.get(above) or self.sealed.get(above.lower()):
                return why
        return AGENTS_OBEY if self.agent_files.project_of(key) is not None and self.covers(key) else None

    def is_tracked_hook(self, key: str) -> bool:
        """Whether it is a hook or an agent's file in a working tree, which a checkout may have to change."""
        reasons = {self.sealed[above] for above in lineage(key) if above in self.sealed}
        if not reasons:
            return self.agent_files.project_of(key, is_link=True) is not None
        return reasons == {GIT_HOOK} and not git_dir_around(key, self.git_dirs)

    def is_refused(self, key: str) -> bool:
        """Whether only git may write a sealed path. A subfolder may be new, so its files are judged afterwards."""
        project = self.agent_files.project_of(key)
        return self.is_tracked_hook(key) and (project is None or self.root / project in self.tops)

    def is_lifted(self, key: str, granted: Iterable[str]) -> bool:
        """Whether a write grant opens a guarded path. It must name the path or its dot folder, not a folder above."""
        names = (key_of(self.root, grant) for grant in granted if (self.root / key).is_relative_to(grant))
        return any(name == key or self.is_guarded(name) for name in names)

    def is_guarded(self, key: str) -> bool:
        """Whether it is sealed, or lies in a folder of git's or of another agent's."""
        return bool(git_dir_around(key, self.git_dirs) or self.why_sealed(key) or self.agent_files.may_hold(key))

    def is_harmless(self, git_dir: str, setting: Setting) -> bool:
        if setting[0] != "core.worktree":
            return is_harmless(setting)
        # A submodule's working tree. Anywhere else, a checkout would write there.
        key = key_of(self.root, os.path.realpath(self.root / git_dir / setting[1]))
        return self.covers(key) and not within(key, self.git_dirs) and not self.why_sealed(key)

    def why_protected(self, key: str) -> str | None:
        """For a path that a file tool is about to write, which may not exist yet."""
        if why := self.why_sealed(key):
            return why
        if around := git_dir_around(key, self.git_dirs):
            parts = key.removeprefix(around).lower().strip("/").split("/")
            orders = parts[-1] in ("", ".git", "commondir", "index", "git-rebase-todo", *CONFIGS) or "hooks" in parts
            return GIT_RUNS if orders and parts[0] not in ("refs", "logs") else None
        for folder, name in map(split, lineage(key)):
            if name in GIT_DIR_PARTS and is_git_dir(str(self.root / folder), adding=name):
                return "it would make its folder a git repository"
        return None

    def _both_names(self, path: Path) -> set[str]:
        return {key_of(self.root, path), key_of(self.root, os.path.realpath(path))}

    def _named_by_git(self) -> Iterator[tuple[Path, str]]:
        """Hooks and config that live outside git's folders."""
        home = Path(os.path.expanduser("~"))
        personal = [home / ".gitconfig", Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config") / "git/config"]
        configs = personal + [self.root / folder / name for folder in self.git_dirs for name in CONFIGS]
        hooks = [self.root / folder / "hooks" for folder in self.git_dirs]
        # A relative hooks path starts from the top of a working tree, whose config may be in any of these folders.
        tops = {(self.root / key).parent for key in self.git_dirs | self.pointers if split(key)[1] == ".git"}
        seen = set()
        for config in configs:  # grows as includes turn up
            if (real := os.path.realpath(config)) in seen:
                continue
            seen.add(real)
            yield config, GIT_RUNS
            own = [config.parents[1]] if config.parent.name == ".git" else tops
            worktrees = [(self.root / key).parent for key in self.pointers]
            for name, value in read_settings(config):
                if name.startswith(("include.", "includeif.")) and name.endswith(".path"):
                    configs.append(config.parent / os.path.expanduser(value))
                elif name == "core.hookspath" or (name == "core.fsmonitor" and "/" in value):
                    hooks += [top / os.path.expanduser(value) for top in (*own, *worktrees)]
        for folder in hooks:
            # Husky's stubs run their parent's.
            yield folder.parent if folder.parts[-2:] == (".husky", "_") else folder, GIT_HOOK
            with suppress(OSError), os.scandir(folder) as entries:
                yield from [(Path(os.path.realpath(entry)), GIT_HOOK) for entry in entries if entry.is_symlink()]
