"""Picks the front end or subcommand. Each is imported only if it runs, so that the quick ones stay quick."""

import argparse
import sys
from pathlib import Path
from typing import Any, cast

from treadle.cli.arguments import COMMANDS, Parser, main_parser
from treadle.config import layers
from treadle.config.settings import LATEST, Settings
from treadle.errors import UsageError
from treadle.ui.text.escaping import escape_controls
from treadle_tools.output import ToolError


def main(argv: list[str]) -> int:
    try:
        # The workspace may also come before the subcommand, as with git.
        at = 2 if argv[:1] in (["-C"], ["--workspace"]) else 0
        if len(argv) > at and not argv[at].startswith("-"):
            return _subcommand(argv[at], [*argv[:at], *argv[at + 1 :]])
        return _agent(main_parser().parse_args(argv))
    except BrokenPipeError:
        raise
    except (UsageError, ToolError, OSError) as error:
        print(f"treadle: {escape_controls(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1


def _agent(given: argparse.Namespace) -> int:
    if given.version:
        from importlib.metadata import version

        print(f"treadle {version('treadle')}")
        return 0
    import asyncio

    if given.task is not None:
        from treadle.cli import task

        return asyncio.run(task.main(_settings(given), task.read(given.task)))
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError('the REPL needs a terminal. Use --task TEXT, or "--task -" to read the task from stdin')
    from treadle.ui.terminal import repl

    return asyncio.run(repl.run(_settings(given, ask=True)))


def _subcommand(name: str, argv: list[str]) -> int:
    if name not in COMMANDS:
        hint = layers.suggestion(name, list(COMMANDS)) or ". To run a task, use --task TEXT"
        raise UsageError(f"unknown command {name!r}{hint}")
    parser = Parser(f"treadle {name}", f"{COMMANDS[name][0].upper()}{COMMANDS[name][1:]}.")
    if name == "eval":
        from treadle.cli import evaluate

        return evaluate.main(parser, argv)
    if name == "demo":
        from treadle.cli import demo

        parser.add_settings("sandbox", "output")
        return demo.main(layers.checked(vars(parser.parse_args(argv))))
    parser.add_workspace()
    if name in ("diff", "undo", "redo"):
        from treadle.cli import undo

        parser.add_argument("-y", "--yes", action="store_true", help="don't ask before undoing or redoing")
        given = parser.parse_args(argv)
        return undo.main(cast(Any, name), layers.workspace_root(given.workspace), given.yes)
    if name == "sessions":
        from treadle.cli import sessions

        parser.add_argument("-n", "--limit", type=int, default=20, metavar="N", help="how many (default: 20)")
        given = parser.parse_args(argv)
        return sessions.main(layers.workspace_root(given.workspace), **layers.checked({"limit": given.limit}))
    if name == "show":
        from treadle.cli import show

        parser.add_argument("id", nargs="?", default=LATEST, metavar="ID", help="default: the last session")
        parser.add_argument("--html", type=Path, metavar="FILE", help="write a self-contained page")
        parser.add_argument("--full", action="store_true", help="print each call's whole output")
        given = parser.parse_args(argv)
        return show.main(layers.workspace_root(given.workspace), given.id, given.html, given.full)
    if name == "trust":
        from treadle.cli import trust

        return trust.main(layers.workspace_root(parser.parse_args(argv).workspace))
    from treadle.cli import doctor

    parser.add_settings("provider", "base_url", "sandbox")
    return doctor.main(_settings(parser.parse_args(argv)))


def _settings(given: argparse.Namespace, *, ask: bool = False) -> Settings:
    from treadle.cli import trust

    flags = {name: value for name, value in vars(given).items() if name in layers.OPTIONS or name == "resume"}
    if "tools" in flags:
        flags["tools"] = tuple(flags["tools"])
    return layers.load(given.workspace, layers.checked(flags), trust.ask if ask else trust.warn)
