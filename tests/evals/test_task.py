import pytest

from support.tasks import write_task
from treadle.errors import UsageError
from treadle.evals.specs import SpecBuilder
from treadle.evals.task import find_tasks


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"task.toml": 'sandbox = "none"'}, "can't set 'sandbox'"),
        ({"task.toml": 'allow_read = ["/"]'}, "can't set 'allow-read'"),
        ({"task.toml": 'base-url = "http://example.com"'}, "can't set 'base-url'"),
        ({"task.toml": 'mcp-config = "x.json"'}, "can't set 'mcp-config'"),
        ({"task.toml": 'schema = "../x.json"'}, "must be in the task's folder"),
        ({"task.toml": 'repository = "."\ncommit = "main"'}, "a commit's full id"),
        ({"task.toml": f'commit = "{"a" * 40}"'}, "repository must be"),
        ({"task.toml": f'repository = "."\ncommit = "{"a" * 40}"'}, "can't have a workspace folder"),
        ({"task.toml": 'repository = "/"'}, "must be in tests/tasks or .treadle/tasks of its repository"),
        ({"task.toml": "max-step = 3"}, "did you mean 'max-steps'"),
        ({"task.toml": "max-steps = 0"}, "above zero"),
        ({"task.toml": "test-timeout = true"}, "number of seconds"),
        ({"task.toml": 'tags = "x"'}, "list of strings"),
        ({"task.toml": "version = 2"}, "format version 2"),
        ({"task.toml": 'version = "2.0"'}, "format version 2.0"),
        ({"task.toml": "[agent]\ntimeout_secs = 3"}, "did you mean 'agent.timeout-sec'"),
        ({"task.toml": "[verifier.env]\nKEY = 'x'"}, "can't set 'verifier.env.KEY'"),
        ({"task.toml": "[[steps]]\nname = 'one'"}, "can't set 'steps'"),
        ({"task.toml": "max-seconds = 3\n[agent]\ntimeout_sec = 4"}, "max-seconds twice"),
        ({"workspace/a.txt": None, "workspace": "a file"}, "workspace is not a folder"),
        ({"task.toml": "= ="}, "not valid TOML"),
        ({"instruction.md": " \n"}, "is empty"),
        ({"instruction.md": b"caf\xe9"}, "not UTF-8"),
        ({"instruction.md": None}, "can't read .*instruction.md"),
        ({"tests/test.sh": None}, "has no tests/test.sh"),
    ],
)
def test_a_wrong_task_is_refused(tmp_path, files, complaint):
    write_task(tmp_path / "a", files)
    with pytest.raises(UsageError, match=complaint):
        find_tasks([tmp_path])


def test_harbors_names(tmp_path):
    options = """\ufeffversion = "1.0"\r
        max-steps = 5\r
        artifacts = []
        [metadata]
        author_name = "Zoé"
        tags = ["easy"]
        [agent]
        timeout_sec = 300.0
        [verifier]
        timeout_sec = 7
        env = {}
        collect = []
        environment_mode = "separate"
        user = "root"
        network_mode = "no-network"
        [solution.env]
        [environment]
        allow_internet = true
    """
    [task] = find_tasks([write_task(tmp_path, {"task.toml": options})])
    assert (task.settings, task.test_timeout, task.tags) == ({"max_steps": 5, "max_seconds": 300}, 7, ("easy",))


def test_finding(tmp_path):
    for name in ("b", "deep/a", ".hidden/c", "b/workspace/inner"):
        write_task(tmp_path / name)
    (tmp_path / "loop").symlink_to(tmp_path)
    assert [task.name for task in find_tasks([tmp_path, tmp_path / "b"])] == ["b", "a"]
    write_task(tmp_path / "a")
    with pytest.raises(UsageError, match="can't run together"):
        find_tasks([tmp_path])


def test_flags_outrank_the_task_which_outranks_the_user(in_process, tmp_path, monkeypatch):
    for name in ("STEPS", "TOKENS", "SECONDS"):
        monkeypatch.setenv(f"TREADLE_MAX_{name}", "1")
    write_task(tmp_path / "a", {"task.toml": "max-steps = 2\nmax-tokens = 2\nmax-cost = 2"})
    [spec] = SpecBuilder("live", {"max_steps": 3, "model": "unpriced"}).specs(find_tasks([tmp_path / "a"]))
    settings = spec.settings
    assert (settings.max_steps, settings.max_tokens, settings.max_seconds, settings.max_cost) == (3, 2, 1, None)
