"""`treadle login` and `logout`: OAuth for an MCP server."""

import asyncio
from types import ModuleType

from treadle.cli import trust
from treadle.cli.arguments import Parser, settings_from
from treadle.config.setups import server_entries, setup_of
from treadle.config.state_dirs import StateDirs
from treadle.errors import UsageError, suggestion
from treadle.features.mcp import NO_EXTRA
from treadle.ui.text.escaping import escape_controls
from treadle_tools.mcp.config import Server, parse_server


def login(parser: Parser, argv: list[str]) -> int:
    name, server, dirs = _chosen(parser, argv)
    asyncio.run(_oauth().log_in(server, dirs.mcp_tokens))
    print(f"Signed in to {name}.")
    return 0


def logout(parser: Parser, argv: list[str]) -> int:
    name, server, dirs = _chosen(parser, argv)
    asyncio.run(_oauth().log_out(server, dirs.mcp_tokens))
    print(f"Signed out of {name}.")
    return 0


def _chosen(parser: Parser, argv: list[str]) -> tuple[str, Server, StateDirs]:
    parser.add_argument("server", metavar="SERVER", help="its name in the settings")
    parser.add_workspace()
    parser.add_settings("mcp_config")
    given = parser.parse_args(argv)
    settings = settings_from(given, trust.warn)
    dirs = StateDirs(settings.workspace)
    setup = setup_of(settings, dirs)
    entries = {entry.name: entry.entry for entry in server_entries(settings, setup)}
    if given.server not in entries:
        raise UsageError(f"there is no MCP server {given.server!r}{suggestion(given.server, list(entries))}")
    if not (server := parse_server(entries[given.server], setup.variables)) or not _oauth().uses_oauth(server):
        raise UsageError(
            f"{given.server} takes no sign-in: it is turned off, has no url, or has an Authorization header"
        )
    dirs.create()
    return escape_controls(given.server), server, dirs


def _oauth() -> ModuleType:
    from importlib import import_module

    try:
        return import_module("treadle_tools.mcp.oauth")
    except ImportError:
        raise UsageError(NO_EXTRA) from None
