"""Where Treadle keeps things: all of it in the user's own folders, none in the workspace."""

import hashlib
import os
from pathlib import Path

import platformdirs


class StateDirs:
    """The paths of one workspace's stored data."""

    def __init__(self, workspace: Path, home: Path | None = None, *, subfolder: Path = Path()) -> None:
        """`home` stands in for the user's state and cache folders, for a run that must leave no mark on them."""
        state = platformdirs.user_state_path("treadle")
        cache = platformdirs.user_cache_path("treadle")
        self.workspace = workspace
        # What was stored when the subfolder that Treadle started in was a workspace of its own.
        self.of_subfolder = StateDirs(workspace / subfolder, home) if subfolder.parts else None
        self.is_apart = home is not None
        self.config = platformdirs.user_config_path("treadle")
        self.private = [path.resolve() for path in (state, self.config, cache, home or state)]

        path = os.fsencode(workspace.resolve())
        key = f"{workspace.resolve().name[:40]}-{hashlib.sha256(path).hexdigest()[:12]}"
        self.state = home or state
        self.trusted = state / "trusted"
        self.mcp_tokens = self.state / "oauth"
        self.own = self.state / "workspaces" / key
        self.sessions = self.own / "sessions"
        self.checkpoints = self.own / "checkpoints"
        self.copies = self.own / "copies"  # drafts among them
        self.servers = self.own / "servers"  # which of the project's files each MCP server may run
        self.guards = self.own / "guards"  # rules and hooks that a session saw taken out of their files
        self.notes = self.own / "notes.db"
        self.prompt_history = self.own / "prompts"
        # One cache for each workspace, so that a command in one project can't plant a package in another.
        self.packages = (home or cache) / "packages" / key

    def create(self) -> None:
        for folder in (self.state, self.own, self.sessions):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
