"""One trial: a fresh workspace, the agent's turn, and the grader's verdict. The same here and on a cluster's worker."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from treadle.config.settings import Settings
from treadle.core.frontend import Frontend
from treadle.errors import UsageError
from treadle.evals.divergence import Divergence, first_divergence
from treadle.evals.portable import expand_placeholder, portable
from treadle.evals.script import Script, script
from treadle.evals.stage import Stage, keep_workspace, stage
from treadle.evals.task import GRADER, RECORDING, SETUP, SOLUTION, Task
from treadle.events import Event, Framed, is_durable
from treadle.model.providers.replay import ReplayProvider
from treadle.model.recording import Recording
from treadle.result import Status, Usage
from treadle.wiring import build_harness
from treadle_tools.output import ToolError
from treadle_tools.sandbox.shell import Completed, SandboxError
from treadle_tools.tasks import finish_in_thread
from treadle_tools.text import clip

RunKind = Literal["live", "replay", "check"]
Outcome = Literal["pass", "fail", "error"]

_MAX_OUTPUT = 4000
_MAX_DIFF = 200_000
_ELSEWHERE = "[This sandbox can't give a copy the project's path, which the tests may need. See `treadle doctor`.]"
CANT_RUN = {126: "a program in it can't be run", 127: "a program in it is missing"}


class TrialId(NamedTuple):
    """Tells a trial from the others of its run."""

    task: str
    rung: str | None
    number: int


@dataclass(frozen=True)
class TrialSpec:
    """What one trial is to do: a task, with its settings."""

    task: Task
    kind: RunKind
    settings: Settings
    hidden: tuple[Path, ...]
    number: int = 1
    strict: bool = False  # a replay that diverges fails
    keep_failed: Path | None = None  # the folder for the workspaces of trials that don't pass
    rung: str | None = None  # of `--compare`; the settings hold it already

    @property
    def id(self) -> TrialId:
        return TrialId(self.task.name, self.rung, self.number)

    def as_error(self, reason: str | None = None) -> "Trial":
        """The trial before it has a verdict, or if it never gets one."""
        return Trial(self.task.name, self.number, "error", reason, rung=self.rung)


@dataclass(frozen=True)
class Trial:
    """How one try went."""

    task: str
    trial: int
    outcome: Outcome
    reason: str | None = None
    output: str = ""  # of the script that decided against it
    status: Status | None = None  # how the agent's turn ended, and why
    status_reason: str | None = None
    steps: int = 0
    usage: Usage = Usage()
    cost_usd: float | None = None
    seconds: float = 0.0
    sandbox: str | None = None
    model: str | None = None
    scripted: bool = False
    divergence: Divergence | None = None
    kept: str | None = None  # where its workspace is, if that was kept
    rung: str | None = None
    verified: bool | None = None  # whether the turn ended with `verify` passed; None with no such check

    @property
    def id(self) -> TrialId:
        return TrialId(self.task, self.rung, self.trial)


@dataclass(frozen=True)
class Finished:
    """A trial with its trace."""

    trial: Trial
    events: list[Event] = field(default_factory=list)  # with the workspace's placeholder
    diff: str = ""  # of all that the agent changed


async def run_trial(spec: TrialSpec) -> Finished:
    """Whatever goes wrong is the trial's outcome. Only a cancellation is raised."""
    run = _TrialRunner(spec)
    started = time.monotonic()
    try:
        await (run.check() if spec.kind == "check" else run.attempt())
    except (_NoVerdict, UsageError, ToolError, SandboxError, OSError) as error:
        run.note(outcome="error", reason=str(error))
    except Exception as error:  # a fault in one trial must not end the suite
        run.note(outcome="error", reason=f"{type(error).__name__}: {error}")
    run.note(seconds=round(time.monotonic() - started, 3))
    return Finished(run.trial, run.events, run.diff)


async def run_grader(spec: TrialSpec, *, fixed: bool) -> Completed:
    """Grade the reference if `fixed`, or else the starting files. Raises UsageError if the grader can't be run."""
    try:
        return await _TrialRunner(spec).run_grader(fixed=fixed)
    except (_NoVerdict, ToolError, SandboxError) as error:
        raise UsageError(str(error)) from None


class _NoVerdict(Exception):
    """Something other than the agent failed."""


class _TrialRunner:
    """Carries out one spec, noting in `trial` what it learns on the way."""

    def __init__(self, spec: TrialSpec) -> None:
        self.trial = spec.as_error()
        self.events: list[Event] = []
        self.diff = ""
        self._spec = spec
        self._task = spec.task

    def note(self, **facts: Any) -> None:
        self.trial = replace(self.trial, **facts)

    async def attempt(self) -> None:
        await self._try_agent(self._recording() if self._spec.kind == "replay" else None)
        if self.trial.outcome == "fail":
            await self._require_reference("the reference fails too")
        elif self._spec.strict and self.trial.divergence:
            self.note(outcome="fail", reason="the tool results differ from the recording")

    async def check(self) -> None:
        if self._judge(await self.run_grader(fixed=False)):
            self.note(outcome="fail", reason="doing nothing passes")
        elif self._task.has_reference:
            if not self._judge(await self.run_grader(fixed=True)):
                self.note(reason=f"the reference fails: {self.trial.reason}")
        else:  # a grader that can't run also fails when nothing is done, so something must be seen to pass it
            if self._task.has(RECORDING):
                await self._try_agent(self._recording())
            if self.trial.outcome != "pass":
                raise _NoVerdict(f"nothing shows that the grader can pass: add {SOLUTION}, or a passing recording")
            self.note(reason="doing nothing fails, and the recording passes")

    async def run_grader(self, *, fixed: bool) -> Completed:
        by_script = fixed and self._task.has(SOLUTION)
        said = ""
        async with self._stage(fixed=fixed and not by_script) as (staged, grader):
            if by_script:
                async with script(staged, SOLUTION) as reference:
                    done = await reference.run()
                said = f"{SOLUTION} {ending(done)}:\n{_shown(done)}\n" if done.exit_code != 0 else ""
            done = await self._grade(staged, grader)
        hint = f"\n{_ELSEWHERE}" if fixed and done.exit_code != 0 and not staged.at_real_path else ""
        return replace(done, output=said + done.output.rstrip() + hint)

    async def _require_reference(self, complaint: str) -> None:
        """A failure counts against the agent only if the reference passes on this machine."""
        if self._task.has_reference and (done := await self.run_grader(fixed=True)).exit_code != 0:
            self.note(output=_shown(done))
            raise _NoVerdict(f"{complaint}: the grader {ending(done)}")

    async def _try_agent(self, recording: Recording | None) -> None:
        async with self._stage() as (staged, grader):
            if not staged.at_real_path:  # find out before anything is spent
                await self._require_reference(
                    "this sandbox can't give a copy the project's path, and the reference fails"
                )
            try:
                await self._act(staged, recording, grader)
                self._judge(await self._grade(staged, grader))
            except Exception:
                await self._keep(staged)
                raise
            if self.trial.outcome != "pass":
                await self._keep(staged)

    def _recording(self) -> Recording:
        return Recording.load(self._task.folder / RECORDING)

    async def _keep(self, staged: Stage) -> None:
        if folder := self._spec.keep_failed:
            kept = await finish_in_thread(keep_workspace, staged.root, folder, self._spec.id, staged.borrowed)
            self.note(kept=str(kept))

    @asynccontextmanager
    async def _stage(self, *, fixed: bool = False) -> AsyncIterator[tuple[Stage, Script]]:
        """The starting files, set up, and the grader that is to judge them."""
        spec = self._spec
        async with stage(self._task, spec.settings, spec.hidden, fixed=fixed) as staged:
            if self._task.has(SETUP):
                async with script(staged, SETUP) as setup:
                    done = await setup.run()
                if done.exit_code != 0:
                    self.note(output=_shown(done))
                    raise _NoVerdict(f"{SETUP} {ending(done)}")
            async with script(staged, GRADER) as grader:
                yield staged, grader

    async def _act(self, staged: Stage, recording: Recording | None, grader: Script) -> None:
        root = staged.root
        keeper = _EventKeeper()
        replay = ReplayProvider(expand_placeholder(recording, staged.shown_at)) if recording else None
        settings = replay.adjust(staged.settings) if replay else staged.settings
        hidden = await asyncio.to_thread(staged.hidden_from_agent)
        home = root.parent / "state"
        harness = build_harness(settings, keeper, provider=replay, home=home, hidden=hidden, view=staged.agent_view())
        async with harness:  # leaving it ends every process of the agent's
            # The two sandboxes start side by side, before any money is spent or the agent has touched the workspace.
            await asyncio.gather(grader.ready(), harness.sandbox_name())
            result = await harness.run_turn(self._task.instruction)
            diff = await harness.workspace.checkpoints.diff(harness.session.id) if result.changed else ""
            self.diff = clip(harness.workspace.secrets.redact(diff), _MAX_DIFF)
        self.events = portable(portable(keeper.events, root), staged.shown_at)
        self.note(status=result.status, status_reason=result.reason, model=harness.model.name)
        self.note(steps=result.steps, usage=result.usage, cost_usd=result.cost_usd)
        self.note(verified=result.status == "done" if settings.verify else None)
        if recording:
            self.note(scripted=recording.scripted, divergence=first_divergence(recording.events, self.events))
        # A replay that needs more replies than the recorded run did has gone differently: the grader judges how.
        if result.status == "error" and not (replay and replay.ran_out):
            raise _NoVerdict(result.reason)

    async def _grade(self, staged: Stage, grader: Script) -> Completed:
        await finish_in_thread(staged.restore_tests)
        done = await grader.run()
        self.note(sandbox=grader.shell.name)
        return done

    def _judge(self, done: Completed) -> bool:
        if done.exit_code == 0:
            self.note(outcome="pass", reason=None, output="")
            return True
        self.note(outcome="fail", reason=f"the grader {ending(done)}", output=_shown(done))
        if done.exit_code in CANT_RUN:
            raise _NoVerdict(f"the grader is broken: {CANT_RUN[done.exit_code]} (exit {done.exit_code})")
        return False


class _EventKeeper(Frontend):
    """A trial's front end, which has nobody to ask."""

    def __init__(self) -> None:
        self.events: list[Event] = []

    def on_event(self, event: Event) -> None:
        if is_durable(event) and not isinstance(event, Framed):
            self.events.append(event)


def ending(done: Completed) -> str:
    return "timed out" if done.exit_code is None else f"exited with {done.exit_code}"


def _shown(done: Completed) -> str:
    return clip(done.output.rstrip(), _MAX_OUTPUT)
