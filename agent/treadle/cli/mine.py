"""`treadle mine`: makes regression tasks from a repository's fixes."""

import argparse
import asyncio
import os
import shlex
import sys
from contextlib import closing
from pathlib import Path

from treadle.cli.arguments import Parser
from treadle.config import layers
from treadle.config.roots import workspace_root
from treadle.errors import UsageError
from treadle.evals.mining.commits import History
from treadle.evals.mining.ledger import Ledger
from treadle.evals.mining.miner import CheckNeverPasses, Miner
from treadle.evals.specs import SpecBuilder
from treadle.ui.reports.progress import MiningProgress
from treadle.ui.text.escaping import escape_controls, strip_controls
from treadle_tools.text import clip

_SETTINGS = ("sandbox", "allow_host", "allow_read", "allow_env", "allow_secret")
_MAX_OUTPUT = 2000


def main(parser: Parser, argv: list[str]) -> int:
    given = _parse(parser, argv)
    history = History(workspace_root(given.workspace or Path()), given.range)
    flags = layers.checked({name: value for name, value in vars(given).items() if name in _SETTINGS})
    settings = SpecBuilder("check", flags).settings()
    try:
        given.out.mkdir(parents=True, exist_ok=True)
        ledger = Ledger(given.out, given.verify)
    except OSError as error:
        raise UsageError(f"can't write to {given.out}: {error.strerror}") from None
    with closing(ledger):
        miner = Miner(history, given.out.resolve(), given.verify, settings, ledger, given.test_timeout, given.limit)
        progress = MiningProgress(sys.stdout, miner)
        try:
            interrupted = asyncio.run(progress.follow(miner.run(given.jobs, progress.add)))
        except CheckNeverPasses as error:
            output = strip_controls(clip(error.output.rstrip(), _MAX_OUTPUT))
            print(f"treadle: {escape_controls(str(error))}", output, sep="\n", file=sys.stderr)
            return 1
    print("", *progress.summary(), sep="\n")
    if interrupted:
        print("Interrupted. Repeat the command to go on.")
        return 130
    if miner.tasks:
        out = escape_controls(shlex.quote(str(given.out)))
        print(f"\nMake sure that each instruction.md says enough, then: treadle eval {out} --compare low,high")
    return int(not miner.tasks)


def _parse(parser: Parser, argv: list[str]) -> argparse.Namespace:
    parser.usage = "%(prog)s [RANGE] --verify CMD --out DIR [OPTIONS]"
    add = parser.add_argument
    add("range", nargs="?", default="HEAD", metavar="RANGE", help="the commits, such as v1.0..main (default: HEAD's)")
    add("--verify", required=True, metavar="CMD", help="the command that runs the tests")
    add("--out", required=True, type=Path, metavar="DIR", help="where the tasks go; mining into it again resumes")
    add("--limit", type=int, metavar="N", help="stop at the newest N tasks")
    add("--jobs", type=int, default=os.cpu_count() or 1, metavar="N", help="commits at once (default: one a core)")
    add("--test-timeout", type=float, default=600, metavar="N", help="seconds for one run of the tests (default: 600)")
    parser.add_workspace()
    parser.add_settings(*_SETTINGS)
    given = parser.parse_args(argv)
    layers.checked({name: getattr(given, name) for name in ("verify", "limit", "jobs", "test_timeout")})
    return given
