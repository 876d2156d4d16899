"""`treadle drafts`, `treadle diff ID`, `treadle apply` and `treadle drop`."""

import argparse
import asyncio
import os
import sys
from pathlib import Path

from treadle.cli import trust
from treadle.cli.arguments import Parser, settings_from
from treadle.cli.asking import ShellDialog
from treadle.config.layers import GRANTS
from treadle.config.roots import find_state
from treadle.config.settings import Settings
from treadle.config.state_dirs import StateDirs
from treadle.core.workspaces import build_workspace
from treadle.ui import drafts
from treadle_tools.copies import recover_swaps
from treadle_tools.tasks import cancel_on_signals


def list_drafts(parser: Parser, argv: list[str]) -> int:
    parser.add_workspace()
    lines = drafts.listing(find_state(parser.parse_args(argv).workspace))
    print(*lines or ["No drafts."], sep="\n", file=sys.stdout if lines else sys.stderr)
    return 0


def drop(parser: Parser, argv: list[str]) -> int:
    parser.add_workspace()
    parser.add_argument("ids", nargs="+", metavar="ID")
    parser.add_argument("-y", "--yes", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args(argv)
    for id in given.ids:
        print(asyncio.run(drafts.drop(find_state(given.workspace), id)))
    return 0


async def show_diff(given: argparse.Namespace) -> int:
    dirs = find_state(given.workspace)
    async with build_workspace(Settings(dirs.workspace), dirs) as workspace:
        ShellDialog().show_diff(await drafts.diff(drafts.find(dirs, given.id), workspace))
    return 0


def apply(parser: Parser, argv: list[str]) -> int:
    parser.add_workspace()
    parser.add_argument("id", metavar="ID")
    parser.add_argument("paths", nargs="*", metavar="PATH", help="only these files or folders")
    parser.add_argument("-p", "--patch", action="store_true", help="choose hunk by hunk")
    parser.add_argument("--markers", action="store_true", help="write conflicts into their files, with both sides")
    parser.add_argument("-y", "--yes", action="store_true", help="don't ask first")
    parser.add_settings("sandbox", "allow_test_changes", *(name for name in GRANTS if name.startswith("allow_")))
    given = parser.parse_intermixed_args(argv)
    try:
        return asyncio.run(_apply(given, settings_from(given, trust.warn)))
    except asyncio.CancelledError:
        return 130


async def _apply(given: argparse.Namespace, settings: Settings) -> int:
    dirs = StateDirs(root := settings.workspace)
    draft = drafts.find(dirs, given.id)
    start = Path.cwd() if Path.cwd().is_relative_to(root) else root
    paths = [os.path.relpath(start / path, root) for path in given.paths]
    if task := asyncio.current_task():
        cancel_on_signals(task)
    async with build_workspace(settings, dirs) as workspace:
        await recover_swaps(workspace)
        choices = (given.yes, given.patch, given.markers, settings.allow_test_changes)
        return await drafts.Applying(draft, workspace, ShellDialog(), paths, *choices).run()
