"""`treadle diff`, `treadle undo` and `treadle redo`."""

import argparse
import asyncio
import signal
import sys
from typing import Literal

from treadle.cli.arguments import Parser
from treadle.config.layers import workspace_root
from treadle.config.settings import Settings
from treadle.config.state_dirs import StateDirs
from treadle.core.workspaces import build_workspace
from treadle.errors import UsageError
from treadle.ui.text.escaping import escape_controls
from treadle.ui.undo import confirm_and_apply
from treadle_tools.checkpoints.plan import UndoPlan
from treadle_tools.workspace import Workspace


def diff(parser: Parser, argv: list[str]) -> int:
    parser.add_argument("id", nargs="?", metavar="ID", help="show this draft instead")
    given = _parse(parser, argv)
    if given.id:
        from treadle.cli import drafts

        return asyncio.run(drafts.show_diff(given))
    return asyncio.run(_show_diff(_workspace(given)))


def undo(parser: Parser, argv: list[str]) -> int:
    return asyncio.run(_carry_out("undo", _parse(parser, argv)))


def redo(parser: Parser, argv: list[str]) -> int:
    return asyncio.run(_carry_out("redo", _parse(parser, argv)))


def _parse(parser: Parser, argv: list[str]) -> argparse.Namespace:
    parser.add_workspace()
    parser.add_argument("-y", "--yes", action="store_true", help="don't ask before undoing or redoing")
    return parser.parse_args(argv)


def _workspace(given: argparse.Namespace) -> Workspace:
    root = workspace_root(given.workspace)
    return build_workspace(Settings(root), StateDirs(root))


async def _show_diff(workspace: Workspace) -> int:
    async with workspace:
        text = await workspace.checkpoints.diff()
    if text:
        sys.stdout.write(escape_controls(text))
    else:
        print("No changes to show.", file=sys.stderr)
    return 0


async def _carry_out(verb: Literal["undo", "redo"], given: argparse.Namespace) -> int:
    async with _workspace(given) as workspace:
        checkpoints = workspace.checkpoints
        plan = await (checkpoints.plan_undo() if verb == "undo" else checkpoints.plan_redo())
        if plan is None:
            print(f"Nothing to {verb}.")
            return 0
        done = await confirm_and_apply(checkpoints, plan, _show, None if given.yes else _confirm)
    if done:
        print(f"{done.summary().capitalize()}.")
    return 0 if done and not done.failed else 1


async def _confirm(plan: UndoPlan) -> bool:
    if not sys.stdin.isatty():
        raise UsageError(f"nothing was changed. With no terminal to ask on, {plan.kind} needs --yes.")
    print(f"{plan.summary().capitalize()}? [y/N] ", end="", file=sys.stderr, flush=True)
    # The loop's own handler would only cancel the task, and the read would go on.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return sys.stdin.readline().strip().lower() in ("y", "yes")
    finally:
        signal.signal(signal.SIGINT, usual)


def _show(lines: list[str]) -> None:
    print(*lines, sep="\n", flush=True)
