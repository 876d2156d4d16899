"""`treadle diff`, `treadle undo`, `treadle redo` and `treadle recover`."""

import argparse
import asyncio
import os
import sys
import time
from pathlib import Path

from treadle.cli.arguments import Parser
from treadle.cli.asking import ShellDialog
from treadle.config.roots import find_history, find_workspace
from treadle.config.settings import Settings
from treadle.config.state_dirs import StateDirs
from treadle.core.workspaces import build_workspace
from treadle.errors import UsageError
from treadle.session import index
from treadle.ui.text.escaping import one_line
from treadle.ui.undo import Undoing
from treadle_tools.checkpoints.effect import some
from treadle_tools.checkpoints.peek import note_latest
from treadle_tools.checkpoints.plan import UndoPlan
from treadle_tools.copies import recover_swaps
from treadle_tools.text import counted
from treadle_tools.workspace import Workspace


def diff(parser: Parser, argv: list[str]) -> int:
    parser.add_argument("id", nargs="?", metavar="ID", help="show this draft instead")
    parser.add_argument("--session", metavar="ID", help="that session's last turn")
    given = _parse(parser, argv)
    if given.id:
        from treadle.cli import drafts

        return asyncio.run(drafts.show_diff(given))
    return asyncio.run(_show_diff(given))


def undo(parser: Parser, argv: list[str]) -> int:
    parser.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="only these files or folders")
    parser.add_argument("-p", "--patch", action="store_true", help="choose hunk by hunk")
    parser.add_argument("--session", metavar="ID", help="that session's last turn")
    return asyncio.run(_undo(_parse(parser, argv)))


def redo(parser: Parser, argv: list[str]) -> int:
    return asyncio.run(_redo(_parse(parser, argv)))


def recover(parser: Parser, argv: list[str]) -> int:
    parser.add_argument("id", nargs="?", type=int, metavar="ID", help="leave it out to list them")
    parser.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="only these files or folders")
    parser.add_argument("--to", type=Path, metavar="DIR", help="a new folder (default: recovered-ID)")
    parser.add_workspace()
    return asyncio.run(_recover(parser.parse_intermixed_args(argv)))


def _parse(parser: Parser, argv: list[str]) -> argparse.Namespace:
    parser.add_workspace()
    parser.add_argument("-y", "--yes", action="store_true", help="don't ask before undoing or redoing")
    return parser.parse_intermixed_args(argv)


def _workspace(root: Path, subfolder: Path) -> Workspace:
    return build_workspace(Settings(root, subfolder), StateDirs(root))


def _with_session(given: argparse.Namespace, *, idle: bool = False) -> tuple[Workspace, str | None]:
    """The workspace that was last worked in here, or the one that has the session."""
    if not given.session:
        return _workspace(*find_history(given.workspace, idle=idle)), None
    root, subfolder = find_workspace(given.workspace)
    dirs = StateDirs(root, subfolder=subfolder)
    log = index.find(dirs, given.session)
    if log.parent == dirs.sessions:
        return _workspace(root, subfolder), log.stem
    return _workspace(root / subfolder, Path()), log.stem


async def _show_diff(given: argparse.Namespace) -> int:
    workspace, session = _with_session(given)
    async with workspace:
        await recover_swaps(workspace)
        ShellDialog().show_diff(await workspace.checkpoints.diff(session, whole=False))
    return 0


async def _undo(given: argparse.Namespace) -> int:
    # Nobody reads a preview, so a run that changed nothing must not cost an earlier one its work.
    unattended = given.yes and not given.patch
    workspace, session = _with_session(given, idle=unattended)
    async with workspace:
        await recover_swaps(workspace)
        checkpoints = workspace.checkpoints
        plan = await checkpoints.plan_undo(session, paths=given.paths or None)
        if plan is None:
            if unattended and not (given.paths or session):  # a second try may go on to another workspace's history
                note_latest(StateDirs(workspace.root).checkpoints, None)
            print(f"Nothing to undo{f' in {one_line(some([*map(str, given.paths)]))}' if given.paths else ''}.")
            return 0
        if unattended and checkpoints.is_behind_idle_turn(plan, session):
            further = "Leave out --yes" if given.paths else "Run this again"
            print(f"Nothing to undo in the last turn. {further} to go further back.")
            return 0
        return await _carry_out(workspace, plan, yes=given.yes, patch=given.patch)


async def _redo(given: argparse.Namespace) -> int:
    async with _workspace(*find_history(given.workspace, undone=True)) as workspace:
        if plan := await workspace.checkpoints.plan_redo():
            return await _carry_out(workspace, plan, yes=given.yes)
        print("Nothing to redo.")
        if await workspace.checkpoints.recoveries():
            print("`treadle recover` lists what earlier undos overwrote.", file=sys.stderr)
        return 0


async def _carry_out(workspace: Workspace, plan: UndoPlan, *, yes: bool, patch: bool = False) -> int:
    undoing = Undoing(workspace.checkpoints, ShellDialog())
    question = None if yes else f"{plan.summary().capitalize()}?"
    done = await (undoing.by_hunk(plan) if patch else undoing.whole(plan, question))
    if done:
        print(f"{done.summary().capitalize()}.")
    return 0 if done and not done.failed else 1


async def _recover(given: argparse.Namespace) -> int:
    async with _workspace(*find_history(given.workspace, undone=True)) as workspace:
        checkpoints = workspace.checkpoints
        if given.id is None:
            for recovery in (found := await checkpoints.recoveries()):
                when = time.strftime("%Y-%m-%d %H:%M", time.localtime(recovery.at / 1e9))
                paths = some([*map(checkpoints.name, recovery.paths)], 3)
                print(f"{recovery.id:>3}  {when}  {one_line(recovery.title)}: {one_line(paths)}")
            if not found:
                print("Nothing has been overwritten in the last 30 days.", file=sys.stderr)
            return 0
        folder = given.to or Path(f"recovered-{given.id}")
        if os.path.lexists(folder) and (not folder.is_dir() or os.listdir(folder)):
            raise UsageError(f"{folder} is in the way. Name a new folder with --to")
        if not (written := await checkpoints.recover(given.id, given.paths, folder.absolute())):
            raise UsageError(f"recovery {given.id} holds nothing like that; see `treadle recover`")
    print(f"Wrote {counted(len(written), 'file')} to {one_line(str(folder))}")
    return 0
