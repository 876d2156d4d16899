"""Picks the front end or subcommand. Each is imported only if it runs, so that the quick ones stay quick."""

import argparse
import sys
from importlib import import_module

from treadle.cli.arguments import BARE, COMMANDS, Parser, main_parser, settings_from
from treadle.errors import UsageError, suggestion
from treadle.ui.text.escaping import escape_controls
from treadle_tools.output import ToolError

_NEAR = 0.7  # how like a subcommand's name a word must be to count as a slip


def main(argv: list[str]) -> int:
    try:
        if argv and argv[0] in COMMANDS:  # with no need to load the settings, for their options
            return _subcommand(argv[0], argv[1:])
        given = main_parser().parse_args(argv)
        if not given.command:
            return _agent(given, [])
        name, *after = given.command
        if name in COMMANDS and given.task is None:
            return _subcommand(name, [*argv[: -len(given.command)], *after])  # options may come before it, as with git
        return _with_text(name, argv)
    except BrokenPipeError:
        raise
    except (UsageError, ToolError, OSError) as error:
        print(f"treadle: {escape_controls(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1


def _with_text(first: str, argv: list[str]) -> int:
    from difflib import get_close_matches

    given, unknown = (parser := main_parser(commands_too=False)).parse_known_intermixed_args(argv)
    is_lone = given.task is None and (len(given.text) == 1 or unknown) and " " not in first and "--" not in argv
    if is_lone and first == "help":
        parser.parse_args(["--help"])
    if is_lone and get_close_matches(first, COMMANDS, cutoff=_NEAR):
        raise UsageError(f"unknown command {first!r}{suggestion(first, list(COMMANDS))} To send it, put -- before it")
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return _agent(given, given.text)


def _agent(given: argparse.Namespace, words: list[str]) -> int:
    if given.version:
        from importlib.metadata import version

        print(f"treadle {version('treadle')}")
        return 0
    import asyncio

    from treadle.cli import trust

    if given.task is not None:
        return _one_turn(given, words)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError('the REPL needs a terminal. Use --task TEXT, or "--task -" to read the task from stdin')
    from treadle.ui.terminal import repl

    first = [" ".join(words)] if "".join(words).strip() else []
    if given.resume is BARE:
        given.resume = None
        first.insert(0, "/resume")
    return asyncio.run(repl.run(settings_from(given, trust.ask), *first))


def _one_turn(given: argparse.Namespace, words: list[str]) -> int:
    import asyncio

    from treadle.cli import stdin, task, trust

    if given.resume is BARE:
        raise UsageError("with --task, --resume needs a session's id. --continue takes the last one")
    if given.task is not BARE and words:
        raise UsageError(f"the task is one argument, so put it in quotes: {words[0]!r} is left over")
    text = " ".join(words) or "-" if given.task is BARE else given.task
    if given.task is BARE and not words and sys.stdin.isatty():
        raise UsageError("--task needs the text of a task")
    settings = settings_from(given, trust.warn)
    if text == "-":
        return asyncio.run(task.run(settings, stdin.read_task()))
    return asyncio.run(task.run(settings, text, piped=stdin.read_piped() if text.strip() else ""))


def _subcommand(name: str, argv: list[str]) -> int:
    entry, summary = COMMANDS[name]
    module, _, function = entry.partition(":")
    parser = Parser(f"treadle {name}", f"{summary[0].upper()}{summary[1:]}.")
    exit_code: int = getattr(import_module(f"treadle.cli.{module}"), function)(parser, argv)
    return exit_code
