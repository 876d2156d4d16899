"""Makes each task folder one pytest test. It is loaded only with `--treadle`."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

import pytest

from treadle.errors import UsageError
from treadle.evals.remarks import REPLAY, why
from treadle.evals.specs import SpecBuilder
from treadle.evals.task import RECORDING, Task, is_task
from treadle.evals.trial import Trial, run_trial


def pytest_report_header(config: pytest.Config) -> list[str]:
    return [f"treadle: {REPLAY}"] if config.getoption("treadle") == "replay" else []


@pytest.hookimpl(tryfirst=True)
def pytest_collect_directory(path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    return TaskFolder.from_parent(parent, path=path) if is_task(path) else None


class TaskFolder(pytest.Directory):
    """A task's folder. The Python files in it are the task's own, and are not collected."""

    def collect(self) -> Iterator[pytest.Item]:
        try:
            task = Task.load(self.path)
        except UsageError as error:
            raise self.CollectError(str(error)) from None
        item = TaskItem.from_parent(self, name=self.config.getoption("treadle"))
        item.task = task
        item.extra_keyword_matches.update(task.tags)
        if item.name == "replay" and not task.has(RECORDING):
            item.add_marker(pytest.mark.skip(reason="no recording"))
        yield item


class TaskItem(pytest.Item):
    """One trial of a task, as a test."""

    task: Task
    trial: Trial

    def setup(self) -> None:
        """The trial runs here, because pytest counts a failure in this phase as an error, and not as a failure."""
        try:
            [spec] = SpecBuilder(self.config.getoption("treadle")).specs([self.task])
        except UsageError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        self.trial = asyncio.run(run_trial(spec)).trial
        self.user_properties.append(("scripted", self.trial.scripted))
        if self.trial.outcome == "error":
            self._fail()

    def runtest(self) -> None:
        if self.trial.outcome == "fail":
            self._fail()
        if self.trial.divergence:
            self.warn(pytest.PytestWarning(f"differs from the recording at {self.trial.divergence}"))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.task.name

    def _fail(self) -> None:
        trial = self.trial
        lines = [why(trial), f"differs at {trial.divergence}" if trial.divergence else "", trial.output]
        pytest.fail("\n".join(filter(None, lines)), pytrace=False)
