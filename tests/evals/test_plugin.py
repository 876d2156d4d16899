import subprocess
import sys

from support.tasks import write_task


def pytest_in(treadle, *arguments):
    command = [sys.executable, "-P", "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    return subprocess.run(command, cwd=treadle.workspace, env=treadle.env, capture_output=True, text=True).stdout


def test_tasks_become_tests_when_asked(treadle):
    tasks = treadle.workspace / "tasks"
    write_task(tasks / "good", {"workspace/test_own.py": "assert False", "task.toml": 'tags = ["quick"]'})
    write_task(tasks / "empty", {"tests/test.sh": "true"})
    write_task(tasks / "broken", {"tests/test.sh": "no-such-program"})
    report = pytest_in(treadle, "--treadle", "check")
    assert "1 failed, 1 passed, 1 error" in report and "doing nothing passes" in report
    assert "1 passed, 2 deselected" in pytest_in(treadle, "--treadle", "check", "tasks", "-k", "quick")
    assert "1 skipped" in pytest_in(treadle, "--treadle", "replay", "tasks/good")


def test_other_runs_load_next_to_nothing(treadle):
    write_task(treadle.workspace / "task")
    loaded = "sorted(name for name in sys.modules if name.startswith('treadle'))"
    wanted = ["treadle", "treadle.evals", "treadle.evals.plugin"]
    treadle.write("test_it.py", f"import sys\ndef test_it():\n    assert {loaded} == {wanted}\n")
    assert "1 passed in" in pytest_in(treadle)
