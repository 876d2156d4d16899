"""Works out each task's settings, and refuses wrong ones before anything is spent."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from treadle.config import layers
from treadle.config.providers import Rung
from treadle.config.settings import Layer, Settings
from treadle.core.frontend import Frontend
from treadle.errors import UsageError
from treadle.evals.hiding import VAULT, paths_to_hide, temporary
from treadle.evals.task import Task
from treadle.evals.trial import RunKind, TrialSpec
from treadle.model.client import Model
from treadle.wiring import build_harness

# All that a trial takes from the user's config and variables: the model, the budgets and the sandbox's back end.
_GROUPS = ("model", "budgets for a turn")
_INHERITED = [name for name, option in layers.OPTIONS.items() if option.metadata["group"] in _GROUPS] + ["sandbox"]

# A replay spends nothing, and a saved session may hold more than one turn's worth.
_NO_BUDGET: Layer = {"max_steps": sys.maxsize, "max_tokens": sys.maxsize, "max_cost": math.inf}


@dataclass(frozen=True)
class SpecBuilder:
    """Layers the flags over each task's own settings, and those over the user's."""

    kind: RunKind
    flags: Layer = field(default_factory=dict)
    verify: bool = True  # whether a task's own `verify` counts
    strict: bool = False
    keep_failed: Path | None = None
    rungs: Sequence[Rung] = ()  # to compare; each outranks the flags

    def specs(self, tasks: Sequence[Task], trials: int = 1, hidden: Sequence[Path] = ()) -> list[TrialSpec]:
        """Round by round, so that a suite which stops early has tried every task and rung about as often."""
        base = self._base()
        kept = self.keep_failed and self.keep_failed.resolve()
        hidden = (*paths_to_hide(tasks), *(path.resolve() for path in hidden), *([kept] if kept else []))
        first = [
            TrialSpec(
                task, self.kind, self._settings(base, task, rung), hidden, 1, self.strict, kept, str(rung) or None
            )
            for task in tasks
            for rung in self.rungs or [Rung()]
        ]
        return [replace(spec, number=number) for number in range(1, trials + 1) for spec in first]

    def settings(self) -> Settings:
        """For a task that has none of its own."""
        return layers.overlay(self._base(), self.flags, Path())

    def _base(self) -> Settings:
        user = layers.load(Path(), {}, None)
        base = Settings(Path(), mode="auto", prices=user.prices, **{name: getattr(user, name) for name in _INHERITED})
        return base if self.kind == "live" else replace(base, **_NO_BUDGET)

    def _settings(self, base: Settings, task: Task, rung: Rung) -> Settings:
        own = dict(task.settings)
        if not self.verify:
            own.pop("verify", None)
        if self.kind == "live" and not has_price(rung.apply(layers.overlay(base, self.flags, Path()))):
            own.pop("max_cost", None)  # a task is written for any model
        return rung.apply(layers.overlay(replace(base, **own), self.flags, Path()))


def has_price(settings: Settings) -> bool:
    return Model(replace(settings, max_cost=None)).info.price is not None


async def validate(specs: Sequence[TrialSpec], *, credentials: bool) -> None:
    """Raise the UsageError that every trial of a task would meet."""
    for spec in specs:
        if (spec.settings.race or spec.settings.escalate) and not spec.settings.verify:
            raise UsageError(f"{spec.task.name}: --race and --escalate need --verify, or a task's own `verify`")
    for settings in {spec.rung: spec.settings for spec in specs if spec.kind == "live"}.values():
        model = Model(settings)
        if credentials:
            await model.open()
            await model.close()
    async with temporary(VAULT) as folder:
        for spec in specs:
            if spec.number == 1 and (spec.settings.tools or spec.settings.schema or spec.settings.allow_tool):
                try:
                    settings = replace(spec.settings, workspace=folder, max_cost=None)
                    await build_harness(settings, Frontend(), home=folder).close()
                except UsageError as error:
                    raise UsageError(f"{spec.task.name}: {error}") from None
