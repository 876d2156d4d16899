"""The notes that go with a suite's figures, shared by the terminal and the page."""

from collections.abc import Iterator

from treadle.evals.ladders import CERTAIN, MIN_TASKS, MIN_TRIALS, Ladder
from treadle.evals.results import Comparison, Results
from treadle.evals.trial import Trial
from treadle_tools.text import counted

REPLAY = "A replay tests the tools and the environment. Only a live run tests a prompt or a model."


def remarks(results: Results) -> Iterator[str]:
    trials = results.trials
    if results.kind == "replay":
        yield f"{REPLAY} Tokens and costs are the recording's: nothing was spent."
    if scripted := {trial.task for trial in trials if trial.scripted}:
        yield f"The replies of {counted(len(scripted), 'task')} are scripted: no model made them."
    if results.left_out:
        yield f"Left out {counted(len(results.left_out), 'task')} with no recording."
    if diverged := sum(trial.divergence is not None for trial in trials):
        yield f"In {counted(diverged, 'trial')}, tool results differ from the recording."
    if any(trial.sandbox == "none" for trial in trials) and results.kind != "check":
        yield "With no sandbox, commands could read the graders and the solutions."
    if results.not_run:
        yield f"Did not run {counted(results.not_run, 'trial')}: {results.stopped}."
    if results.baseline:
        yield _compared(results, results.baseline)
    if results.rungs:
        yield from _ranked(results)


def title(trial: Trial, *, numbered: bool) -> str:
    return " ".join(filter(None, [trial.task, trial.rung, f"#{trial.trial}" if numbered else ""]))


def why(trial: Trial) -> str:
    """The verdict's reason, and how the turn ended if that is not as expected."""
    ending = ""
    if trial.status not in (None, "done") and trial.status_reason != trial.reason:
        ending = f"the turn ended {trial.status}" + (f" ({trial.status_reason})" if trial.status_reason else "")
    return " · ".join(filter(None, [trial.reason, ending]))


def _ranked(results: Results) -> Iterator[str]:
    if not (ranking := results.ranking):
        yield "No task has a verdict under every rung, so they can't be compared."
        return
    if left_out := len(results.tasks) - ranking.tasks:
        yield f"The ladders leave out {counted(left_out, 'task')} with no verdict under some rung."
    if not (best := ranking.best):
        yield "No rung solved anything."
        return
    if ranking.unchecked_tasks:
        yield (
            f"For {counted(ranking.unchecked_tasks, 'task')} with no `verify`, a ladder is taken to escalate whenever "
            "the grader fails. With a weaker check it would solve less."
        )
    if ranking.best_alone and ranking.best_alone != best:
        yield f"Among single rungs, the best so far is {_described(ranking.best_alone)}."
    found = _described(best)
    holds = f"It holds in {ranking.certainty:.0%} of resampled suites"
    if ranking.enough_trials:
        yield f"Best: {found}. {holds}."
    elif ranking.tasks < MIN_TASKS or ranking.fewest_trials < MIN_TRIALS:
        yield (
            f"Too few trials to tell: that takes {MIN_TASKS} tasks and {MIN_TRIALS} trials of each rung, and this run "
            f"has {ranking.tasks} and {ranking.fewest_trials}. The best so far is {found}."
        )
    else:
        yield f"Too few trials to tell. The best so far is {found}. {holds}, short of {CERTAIN:.0%}."


def _described(ladder: Ladder) -> str:
    name = f"--escalate {ladder}" if len(ladder.rungs) > 1 else f"{ladder} alone"
    return f"{name}, which solves {ladder.pass_rate:.0%} at ${ladder.cost_per_solved:.3f} each"


def _compared(results: Results, baseline: Comparison) -> str:
    if not baseline.before:
        return "No task was graded in both this run and the baseline."
    runs = baseline.before.values(), [results.tasks[name].tally for name in baseline.before]
    before, now = ("{} of {}".format(*map(sum, zip(*tallies, strict=True))) for tallies in runs)
    figures = f"{now} passed, against {before} before" + (
        f" (p = {baseline.p_value:.2g})" if results.kind == "live" else ""
    )
    if not baseline.regressed:
        return f"No regression beyond noise: {figures}."
    drops = [
        "{} (from {}/{} to {}/{})".format(name, *baseline.before[name], *results.tasks[name].tally)
        for name in baseline.regressed_tasks
    ]
    return f"Regression in {', '.join(drops) or 'the suite as a whole'}. In all, {figures}."
