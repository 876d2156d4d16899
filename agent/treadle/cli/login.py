"""`treadle login` and `logout`: OAuth for an MCP server."""

import asyncio

from treadle.cli import trust
from treadle.cli.arguments import Parser, settings_from
from treadle.config.setups import server_entries, setup_of
from treadle.config.state_dirs import StateDirs
from treadle.errors import UsageError, suggestion
from treadle.features.mcp import NO_EXTRA
from treadle.ui.text.escaping import escape_controls
from treadle_tools.mcp.config import parse_server


def login(parser: Parser, argv: list[str], *, out: bool = False) -> int:
    parser.add_argument("server", metavar="SERVER", help="its name in the settings")
    parser.add_workspace()
    parser.add_settings("mcp_config")
    given = parser.parse_args(argv)
    name, settings = given.server, settings_from(given, trust.warn)
    dirs = StateDirs(settings.workspace)
    setup = setup_of(settings, dirs)
    if name not in (entries := server_entries(settings, setup)):
        raise UsageError(f"there is no MCP server {name!r}{suggestion(name, list(entries))}")
    try:
        from treadle_tools.mcp.oauth import sign, uses_oauth
    except ImportError:
        raise UsageError(NO_EXTRA) from None
    if not (server := parse_server(entries[name].entry, setup.variables)) or not uses_oauth(server):
        raise UsageError(f"{name} takes no sign-in: it is turned off, has no url, or has an Authorization header")
    dirs.create()
    asyncio.run(sign(server, dirs.mcp_tokens, out=out))
    print(f"Signed {'out of' if out else 'in to'} {escape_controls(name)}.")
    return 0


def logout(parser: Parser, argv: list[str]) -> int:
    return login(parser, argv, out=True)
