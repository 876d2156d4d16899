"""The set-up that goes with some settings: where it is looked for, and what the settings files hold."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from treadle.config.settings import Settings
from treadle.config.state_dirs import StateDirs
from treadle.errors import UsageError
from treadle.setup.places import Places, Setup, Trusts

if TYPE_CHECKING:
    from treadle.setup.servers import ServerEntry


def with_setup(settings: Settings, trusts: Trusts) -> Settings:
    return replace(settings, setup=_read(settings, StateDirs(settings.workspace), trusts))


def setup_of(settings: Settings, dirs: StateDirs) -> Setup:
    """Settings that didn't come from the command, such as the library's, get only the rules that tighten."""
    return settings.setup or _read(settings, dirs, None)


def server_entries(settings: Settings, setup: Setup) -> dict[str, ServerEntry]:
    """Those of --mcp-config and of an editor take the place of others with the same name."""
    from treadle.setup.findings import Unusable
    from treadle.setup.gathering import read_table
    from treadle.setup.servers import ServerEntry

    start = setup.places.start
    entries = dict(setup.servers)
    if path := settings.mcp_config:
        try:
            if not isinstance(named := read_table(path, toml=False)[1].get("mcpServers"), dict):
                raise Unusable("it needs a table called mcpServers")
        except Unusable as why:
            raise UsageError(f"{path}: {why}") from None
        entries |= {name: ServerEntry(entry, path, start) for name, entry in named.items()}
    return entries | {name: ServerEntry(entry, None, start) for name, entry in settings.editor_servers.items()}


def _read(settings: Settings, dirs: StateDirs, trusts: Trusts | None) -> Setup:
    home, config = (None, None) if dirs.is_apart else (Path.home().resolve(), dirs.config)
    places = Places(settings.workspace, settings.cwd, home, config, not settings.ignore_other_agents)
    paths = [str(dirs.guards), *(path for path, _, _ in places.settings_files())]
    if places.other_agents and not any(map(os.path.exists, paths)):
        return Setup(places)
    from treadle.setup.gathering import Gathering  # slow to import

    return Gathering(places, trusts, dirs.guards).run()
