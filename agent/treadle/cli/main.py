"""Picks the front end or subcommand. Each is imported only if it runs, so that the quick ones stay quick."""

import argparse
import sys
from importlib import import_module

from treadle.cli.arguments import COMMANDS, Parser, main_parser, settings_from
from treadle.errors import UsageError, suggestion
from treadle.ui.text.escaping import escape_controls
from treadle_tools.output import ToolError


def main(argv: list[str]) -> int:
    try:
        given = main_parser().parse_args(argv)
        if not given.command:
            return _agent(given)
        name, *after = given.command
        return _subcommand(name, [*argv[: -len(given.command)], *after])  # options may come before it, as with git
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

    from treadle.cli import trust

    if given.task is not None:
        from treadle.cli import task

        return asyncio.run(task.run(settings_from(given, trust.warn), task.read(given.task)))
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError('the REPL needs a terminal. Use --task TEXT, or "--task -" to read the task from stdin')
    from treadle.ui.terminal import repl

    return asyncio.run(repl.run(settings_from(given, trust.ask)))


def _subcommand(name: str, argv: list[str]) -> int:
    if name not in COMMANDS:
        hint = suggestion(name, list(COMMANDS)) or ". To run a task, use --task TEXT"
        raise UsageError(f"unknown command {name!r}{hint}")
    entry, summary = COMMANDS[name]
    module, _, function = entry.partition(":")
    parser = Parser(f"treadle {name}", f"{summary[0].upper()}{summary[1:]}.")
    exit_code: int = getattr(import_module(f"treadle.cli.{module}"), function)(parser, argv)
    return exit_code
