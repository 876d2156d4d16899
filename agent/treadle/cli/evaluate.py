"""`treadle eval`: runs regression tasks, and reports on them."""

import argparse
import asyncio
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from treadle.cli.arguments import Parser
from treadle.config import layers
from treadle.config.providers import Rung
from treadle.errors import UsageError
from treadle.evals.journal import Journal
from treadle.evals.ladders import MAX_RUNGS
from treadle.evals.results import Results
from treadle.evals.specs import SpecBuilder, has_price, validate
from treadle.evals.suite import Suite
from treadle.evals.task import RECORDING, Task, find_tasks
from treadle.evals.trial import RunKind, TrialSpec, run_trial
from treadle.ui.reports.progress import TrialProgress
from treadle.ui.reports.summary import summary_lines
from treadle.ui.text.escaping import one_line
from treadle.ui.text.style import Style

MAX_TRIALS = 100_000  # in one run
_BUDGETS = ("cost", "tokens", "seconds")
_FILES = ("json", "junit", "html")


def main(parser: Parser, argv: list[str]) -> int:
    given = _parse(parser, argv)
    kind: RunKind = "check" if given.check else "replay" if given.replay else "live"
    tasks, left_out = _select(given)
    if (count := len(tasks) * given.trials * (len(given.compare) or 1)) > MAX_TRIALS:
        raise UsageError(f"that makes {count:,} trials, and a run takes {MAX_TRIALS:,} at most")
    baseline = given.baseline and Results.load(given.baseline)
    if baseline and baseline.kind != kind:
        raise UsageError(f"the baseline is of a {baseline.kind} run, which can't be compared with a {kind} run")
    if baseline and any(trial.rung for trial in baseline.trials):
        raise UsageError("the baseline is of a run with --compare, which mixes several settings")
    files = [path for name in _FILES if (path := getattr(given, name))]
    for path in files:
        _require_writable(path)
    flags = layers.checked({name: value for name, value in vars(given).items() if name in layers.OPTIONS})
    # Reports quote the graders and earlier solutions, so they are hidden too.
    reports = [*files, *filter(None, [given.baseline])]
    if given.keep_failed:
        _require_writable(given.keep_failed / ".workspace")
    builder = SpecBuilder(kind, flags, not given.no_verify, given.strict, given.keep_failed, given.compare)
    specs = builder.specs(tasks, given.trials, reports)
    for spec in specs[: len(given.compare) or 1]:
        if (given.suite_cost or given.compare) and not has_price(spec.settings):
            option = "--compare" if given.compare else "--suite-cost"
            raise UsageError(f"{option} needs the price of {spec.settings.model}: set it in config.toml")
    asyncio.run(validate(specs, credentials=not given.scheduler))
    gc.set_threshold(1000)  # the command starts with a high one, under which finished trials would pile up
    return _evaluate(given, specs, left_out, baseline)


def _evaluate(
    given: argparse.Namespace, specs: Sequence[TrialSpec], left_out: list[str], baseline: Results | None
) -> int:
    journal = Journal(specs, record=given.record, resume=given.resume)
    unfinished = True
    try:
        progress = TrialProgress(_for_people(given), specs, journal.earlier)
        budget = {name: amount for name in _BUDGETS if (amount := getattr(given, f"suite_{name}"))}
        suite = Suite(specs, journal, budget, given.record, progress.add)
        interrupted = asyncio.run(_run(given, suite, progress))
        not_run = len(specs) - len(suite.trials)
        stopped = "interrupted" if interrupted else suite.stopped
        rungs = list(map(str, given.compare))
        results = Results(specs[0].kind, suite.trials, not_run, stopped, suite.seconds, left_out, rungs=rungs)
        if baseline:
            results.compare_with(baseline)
        _report(given, results, journal)
        unfinished = bool(not_run or results.summary.errors)
    finally:
        journal.close(keep=unfinished)
    if given.record and (unsolved := [name for name, figures in results.tasks.items() if not figures.passed]):
        print(f"No trial passed, so no recording was replaced, for {one_line(', '.join(unsolved))}.", file=sys.stderr)
    if unfinished and results.summary.tally.graded:
        print("To run only the trials that have no verdict, repeat the command with --resume.", file=sys.stderr)
    return 130 if interrupted else int(unfinished or _has_failed(results, given.only_regressions))


def _has_failed(results: Results, only_regressions: bool) -> bool:
    if only_regressions and results.baseline:
        return results.baseline.regressed or not results.baseline.before  # comparing nothing shows nothing
    if results.rungs:
        return results.ranking is None  # a rung's failures are what was asked for
    return results.summary.failed > 0


async def _run(given: argparse.Namespace, suite: Suite, progress: TrialProgress) -> bool:
    """Returns whether it was interrupted."""

    async def work() -> None:
        if not given.scheduler:
            return await suite.run(run_trial, given.jobs or 1)
        from treadle.evals.cluster import cluster

        async with cluster(given.scheduler) as (run, threads):
            return await suite.run(run, given.jobs or threads)

    return await progress.follow(work())


def _report(given: argparse.Namespace, results: Results, journal: Journal) -> None:
    stream = _for_people(given)
    print("", *summary_lines(results, Style.of(stream)), sep="\n", file=stream, flush=True)
    if given.format == "json":
        print(results.dumps())
    if given.json:
        given.json.write_text(f"{results.dumps()}\n")
    if given.junit:
        from treadle.ui.reports.junit import junit

        given.junit.write_bytes(junit(results))
    if given.html:
        from treadle.ui.reports.page import write_report

        write_report(given.html, results, journal)


def _for_people(given: argparse.Namespace) -> TextIO:
    return sys.stderr if given.format == "json" else sys.stdout


def _select(given: argparse.Namespace) -> tuple[list[Task], list[str]]:
    """The tasks to run, and the names of those that a replay leaves out."""
    tasks = [task for task in find_tasks(given.paths) if _tagged(task, given.tag)]
    if not tasks:
        raise UsageError(f"no task has the tags {' or '.join(','.join(tags) for tags in given.tag)}")
    lacking = [task for task in tasks if given.replay and not task.has(RECORDING)]
    named = {path.resolve() for path in given.paths}
    for task in lacking:
        if task.folder in named:
            raise UsageError(f"the task {task.name} has no {RECORDING}. Make one with --record")
    if len(lacking) == len(tasks):
        raise UsageError(f"none of these tasks has a {RECORDING}. Make them with --record")
    left_out = {task.name for task in lacking}
    return [task for task in tasks if task.name not in left_out], sorted(left_out)


def _tagged(task: Task, choices: list[tuple[str, ...]]) -> bool:
    return not choices or any(set(tags) <= set(task.tags) for tags in choices)


def _require_writable(path: Path) -> None:
    """Now, and not after an hour of trials."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() or not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"can't write {path}")


def _rungs(text: str) -> list[Rung]:
    rungs = list(map(Rung.parse, layers.split_list(text)))
    if not 2 <= len(set(rungs)) == len(rungs) <= MAX_RUNGS:
        raise UsageError(f"--compare takes 2 to {MAX_RUNGS} different rungs, such as low,high")
    return rungs


def _parse(parser: Parser, argv: list[str]) -> argparse.Namespace:
    parser.usage = "%(prog)s PATH… [OPTIONS]"
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a task, or a folder with tasks below it")
    what = parser.add_argument_group("what to run")
    add = what.add_mutually_exclusive_group().add_argument
    add("--check", action="store_true", help="with no model: doing nothing must fail, and the reference must pass")
    add("--record", action="store_true", help=f"save the model's replies in each task's {RECORDING}")
    add("--replay", action="store_true", help="play the recordings: this tests the tools, not a prompt or a model")
    add = what.add_argument
    add("--strict", action="store_true", help="fail a replay whose tool results differ from the recording")
    add("--tag", action="append", default=[], type=layers.split_list, metavar="A,B", help="tasks with all these tags")
    add("--no-verify", action="store_true", help="ignore the tasks' own `verify`")
    add("--compare", type=_rungs, default=(), metavar="RUNG,RUNG", help="run under each EFFORT, MODEL or MODEL:EFFORT")
    add("--trials", type=int, default=1, metavar="K", help="runs of each task (default: 1)")
    add("--jobs", type=int, metavar="N", help="trials at once (default: 1, or all of a cluster's threads)")
    add("--scheduler", metavar="ADDRESS", help="run the trials on this Dask cluster")
    add("--resume", action="store_true", help="go on with an unfinished run of the same command")
    add = parser.add_argument_group("budgets for the suite").add_argument
    add("--suite-cost", type=float, metavar="USD", help="dollars")
    add("--suite-tokens", type=int, metavar="N", help="tokens, cached ones included")
    add("--suite-seconds", type=float, metavar="N", help="time")
    add = parser.add_argument_group("reports").add_argument
    add("--output", dest="format", choices=("text", "json"), default="text", help="what stdout holds")
    add("--json", type=Path, metavar="FILE", help="write the results, as --output json prints them")
    add("--junit", type=Path, metavar="FILE", help="write JUnit XML")
    add("--html", type=Path, metavar="FILE", help="write a page with plots and each trial's trace")
    add("--keep-failed", type=Path, metavar="DIR", help="keep the workspaces of the trials that don't pass")
    add("--baseline", type=Path, metavar="FILE", help="compare with these earlier results")
    add("--only-regressions", action="store_true", help="exit 0 despite failures that are within the baseline's noise")
    parser.add_settings(*(name for name in layers.OPTIONS if name not in ("mode", "draft", "output", "publish")))

    given = parser.parse_intermixed_args(argv)
    numbers = ("trials", "jobs", *(f"suite_{name}" for name in _BUDGETS))
    layers.checked({name: getattr(given, name) for name in numbers})
    for wrong, complaint in (
        (given.strict and not given.replay, "--strict needs --replay"),
        (given.keep_failed and given.check, "--keep-failed keeps an agent's work, and --check runs no agent"),
        (given.compare and (given.check or given.replay), "--compare needs a live run"),
        (given.compare and given.baseline, "--compare mixes several settings, so it takes no --baseline"),
        (given.compare and "escalate" in given, "--compare works out the ladders itself, so it takes no --escalate"),
        (given.only_regressions and not given.baseline, "--only-regressions needs --baseline"),
        (given.no_verify and "verify" in given, "--no-verify and --verify contradict each other"),
    ):
        if wrong:
            parser.error(complaint)
    if given.check or given.replay:
        given.suite_cost = given.suite_tokens = None  # nothing is spent
    return given
