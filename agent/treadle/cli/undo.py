"""`treadle diff`, `treadle undo` and `treadle redo`."""

import asyncio
import sys
from pathlib import Path
from typing import Literal

from treadle.config.state_dirs import StateDirs
from treadle.ui.text.escaping import escape_controls
from treadle_tools.checkpoints.checkpoints import Checkpoints
from treadle_tools.checkpoints.plan import UndoPlan
from treadle_tools.grants import Grants
from treadle_tools.output import ToolError


def main(command: Literal["diff", "undo", "redo"], workspace: Path, yes: bool) -> int:
    dirs = StateDirs(workspace)
    checkpoints = Checkpoints(workspace, dirs.checkpoints, Grants(), skip=dirs.private)
    # The loop stands still during the question, so that Ctrl-C there is an ordinary KeyboardInterrupt.
    with asyncio.Runner() as runner:
        try:
            if command == "diff":
                return _show_diff(runner.run(checkpoints.diff()))
            plan = runner.run(checkpoints.plan_undo() if command == "undo" else checkpoints.plan_redo())
            if plan is None:
                print(f"Nothing to {command}.")
                return 0
            if not yes and (refusal := _confirm(plan)):
                return refusal
            done = runner.run(checkpoints.apply(plan))
            if yes or done.left:
                _show(done)
            print(f"{done.summary().capitalize()}.")
            return 1 if done.failed else 0
        except ToolError as error:
            print(f"treadle: {escape_controls(str(error))}", file=sys.stderr)
            return 1
        finally:
            runner.run(checkpoints.close())


def _show_diff(diff: str) -> int:
    if diff:
        sys.stdout.write(escape_controls(diff))
    else:
        print("No changes to show.", file=sys.stderr)
    return 0


def _confirm(plan: UndoPlan) -> int:
    """0 to go ahead, or else the exit code."""
    _show(plan)
    if not sys.stdin.isatty():
        print(f"treadle: nothing was changed. With no terminal to ask on, {plan.kind} needs --yes.", file=sys.stderr)
        return 2
    print(f"{plan.summary().capitalize()}? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() in ("y", "yes"):
        return 0
    print("Nothing was changed.")
    return 1


def _show(plan: UndoPlan) -> None:
    print(escape_controls("\n".join(plan.lines())), flush=True)
