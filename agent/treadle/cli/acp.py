"""`treadle acp`: serves an editor over the Agent Client Protocol."""

import asyncio
from argparse import Namespace
from importlib.util import find_spec

from pydantic import BaseModel

from treadle.cli.arguments import Parser, settings_from
from treadle.config.layers import OPTIONS
from treadle.errors import UsageError


def main(parser: Parser, argv: list[str]) -> int:
    parser.add_settings(*(name for name in OPTIONS if name not in ("output", "vi")))
    given = parser.parse_args(argv, Namespace(workspace=None))
    if not (find_spec("acp") and find_spec("mcp")):
        raise UsageError("this command needs Treadle installed with its `acp` extra")
    BaseModel.model_config["defer_build"] = True  # the protocol has hundreds of models, and a session uses few
    from treadle.ui.acp.server import serve

    asyncio.run(serve(lambda cwd, trusts: settings_from(given, trusts, cwd)))
    return 0
