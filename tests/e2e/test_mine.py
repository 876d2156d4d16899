import http.server
import json
import signal
import threading

import pytest

from support.command import wait_for
from support.history import commit, git
from support.server import shell
from support.tasks import evaluate, outcomes
from support.terminal import Terminal

CHECK = "for test in tests/*.sh; do sh $test || exit; done"


def fix(folder, name, message=None, prefix=""):
    files = {f"{prefix}src/{name}": "fixed\n", f"{prefix}tests/{name}.sh": f"grep -qs fixed src/{name}\n"}
    return commit(folder, f"Fix {name}" if message is None else message, files)


@pytest.fixture
def project(treadle):
    commit(treadle.workspace, "Start", {"src/a": "broken\n", "tests/a.sh": "true\n"})
    return treadle.workspace


@pytest.fixture
def mine(treadle, tmp_path):
    def mine(*options, check=CHECK):
        return treadle.run("mine", "--verify", check, "--out", mine.out, "--jobs", 2, *options)

    mine.out = tmp_path / "tâches"
    mine.names = lambda: sorted(folder.name[:-9] for folder in mine.out.glob("[!.]*"))
    return mine


def test_fixes_become_tasks_and_the_rest_is_counted_by_reason(treadle, project, mine):
    fix(project, "a", "Réparer `a`\r\n\r\nIt was broken.\r\n\r\nSigned-off-by: Dev <dev@example.com>")
    commit(project, "Source alone", {"src/b": "x", ".github/workflows/test.yml": ""})
    commit(project, "Tests alone", {"tests/c.sh": "true", "README.md": "x"})
    commit(project, "Tidy", {"src/b": "y", "tests/c.sh": ":"})
    fix(project, "d", "")
    git(project, "switch", "-qc", "side")
    commit(project, "Break", {"src/b": "z", "tests/c.sh": "false"})
    commit(project, "Add a program", {"tests/c.sh": "exit $(cat src/code || echo 127)", "src/code": "0"})
    git(project, "switch", "-q", "main")
    git(project, "merge", "-q", "--no-ff", "-m", "Merge", "side")
    before = {path: path.stat().st_mtime_ns for path in project.rglob("*")}

    done = mine()
    assert (done.returncode, mine.names()) == (0, ["réparer-a"]), done.stderr
    assert "1 task from 9 commits" in done.stdout and done.stdout.count("      1  ") == 8
    [task] = mine.out.glob("[!.]*")
    assert sorted(path.name for path in task.rglob("*.*")) == ["instruction.md", "task.toml", "test.sh"]
    assert "\n\nRéparer `a`\n\nIt was broken.\n\nThe tests run with" in (task / "instruction.md").read_text()
    assert evaluate(treadle, mine.out, "--check")["exit"] == 0
    assert before == {path: path.stat().st_mtime_ns for path in project.rglob("*")}


def test_a_branch_that_brings_its_test_and_its_fix_apart_is_one_task(project, mine):
    git(project, "switch", "-qc", "side")
    commit(project, "Show the bug", {"tests/a.sh": "grep -q fixed src/a"})
    commit(project, "Mend it", {"src/a": "fixed"})
    git(project, "switch", "-q", "main")
    commit(project, "Meanwhile", {"src/b": ""})
    git(project, "merge", "-q", "-m", "Merge", "side")
    mine()
    [instruction] = mine.out.glob("*/instruction.md")
    assert ":\n\nShow the bug\n\nMend it\n\nThe tests" in instruction.read_text()


def test_a_flaky_commit_is_dropped(project, mine, tmp_path):
    class EveryOtherTime(http.server.BaseHTTPRequestHandler):
        answers = iter([200, 500, 500])

        def do_GET(self):
            self.send_response(next(self.answers))
            self.end_headers()

    fix(project, "a")
    with http.server.HTTPServer(("127.0.0.1", 0), EveryOtherTime) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{listener.server_port}"
        check = f"python3 -c 'import urllib.request as r; r.urlopen(\"http://{address}\")'"
        done = mine("--allow-host", address, check=check)
        listener.shutdown()
    assert (done.returncode, "1  is flaky" in done.stdout) == (1, True), done.stdout + done.stderr


def test_mining_resumes_and_keeps_the_users_edits(treadle, project, mine):
    for name in "abcd":
        fix(project, name)
    assert mine("--limit", 2, "--jobs", 4).returncode == 0 and mine.names() == ["fix-c", "fix-d"]
    [edited], [deleted] = mine.out.glob("fix-c*/instruction.md"), mine.out.glob("fix-d*")
    edited.write_text("Mine.")
    deleted.rename(mine.out.with_name("elsewhere"))
    with treadle.start("mine", "--verify", f"sleep 0.2; {CHECK}", "--out", mine.out, "--jobs", 1) as process:
        wait_for(lambda: "fix-b" in mine.names())
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130
    done = mine()
    assert (mine.names(), edited.read_text()) == (["fix-a", "fix-b", "fix-c"], "Mine.")
    assert "fix-b" not in done.stdout and "3 tasks from 5 commits" in done.stdout


def test_a_check_that_never_passes_is_shown_and_not_held_against_the_commits(project, mine):
    fix(project, "a")
    done = mine(check="no-such-runner")
    assert (done.returncode, "no-such-runner: command not found" in done.stderr) == (1, True)
    assert len((mine.out / ".mined.jsonl").read_text().splitlines()) == 1


def test_a_subfolder_and_a_submodule(treadle, project, mine, tmp_path):
    commit(tmp_path / "library", "Start", {"helper": "x"})
    git(project, "-c", "protocol.file.allow=always", "submodule", "add", "-q", tmp_path / "library", "my app/library")
    git(project, "commit", "-qm", "Add a library")
    fix(project, "outer")
    fix(project, "inner", prefix="my app/")
    mine("-C", "my app", check=f"[ -e library/helper ] && {CHECK}")
    assert mine.names() == ["fix-inner"]


def test_the_agent_sees_no_answer_and_cant_change_the_tests(treadle, server, project, mine, tmp_path):
    commit(project, "Fix a", {"src/a": "fixed canary-1\n", "tests/a.sh": "grep -q fixed src/a # canary-2\n"})
    commit(project, "Later canary-3", {"src/later": "canary-4"})
    git(project, "worktree", "add", "-q", tmp_path / "second")
    mine.out = project / ".treadle/tasks"
    mine()
    (outside := tmp_path / "outside").mkdir()
    look = f"git log --all -p; git cat-file --batch-all-objects --batch; grep -rsa canary- . {tmp_path} /tmp"
    server.script(shell(f"{look}; git -C '{project}' log; git status --short; echo looked"), "Done.")
    server.script(shell(f"rm -r tests; ln -s {outside} tests"), "Done.")
    server.script(shell("echo fixed >src/a; echo false >tests/mine.sh; rm tests/a.sh"), "Done.")
    results = evaluate(treadle, mine.out, "--trials", 3)
    assert [outcome for _, outcome in outcomes(results)] == ["fail", "fail", "pass"]
    assert server.saw("+broken") and not any(server.saw(f"canary-{number}") for number in range(1, 5))
    assert list(outside.iterdir()) == []


def test_committed_tests_count_in_folders_named_like_build_output(treadle, server, project, mine):
    commit(project, "Add a test", {"tests/build/old.sh": "grep -q broken src/a"})
    files = {"tests/build/old.sh": None, "tests/build/new.sh": "cmp src/a tests/node_modules/x/wanted"}
    commit(project, "Fix a", files | {"src/a": "fixed\n", "tests/node_modules/x/wanted": "fixed\n"})
    mine(check=CHECK.replace("tests/", "tests/build/"))
    server.script(shell("echo fixed >src/a; ls -R tests/"), "Done.")
    assert evaluate(treadle, mine.out)["exit"] == 0
    assert server.saw("old.sh") and not server.saw("node_modules")


def test_a_runners_settings_are_the_commits_but_a_manifest_keeps_the_rest(treadle, server, project, mine):
    def manifest(main, test):
        return json.dumps({"main": main, "scripts": {"test": test}})

    commit(project, "Add a manifest", {"package.json": manifest("old", "sh tests/a.sh")})
    files = {"package.json": manifest("new", "sh tests/a.sh"), "tests/a.sh": "grep -q new package.json"}
    commit(project, "Move main", files)
    mine(check="eval $(node -p 'require(\"./package.json\").scripts.test')")
    for text in (manifest("new", "sh tests/a.sh"), manifest("old", "true")):
        server.script(shell(f"echo '{text}' >package.json"), "Done.")
    results = evaluate(treadle, mine.out, "--trials", 2)
    assert [outcome for _, outcome in outcomes(results)] == ["pass", "fail"]


def test_a_mined_task_can_be_tried_with_a_ladder(treadle, server, project, mine):
    fix(project, "a")
    mine()
    server.otherwise = lambda request: (
        shell("echo fixed >src/a")
        if request["output_config"]["effort"] == "high" and len(request["messages"]) == 1
        else "Done."
    )
    options = ("--escalate", "low,high", "--verify", "grep -q fixed src/a")
    assert evaluate(treadle, mine.out, *options, "--record")["exit"] == 0
    assert evaluate(treadle, mine.out, *options, "--replay")["exit"] == 0
    done = treadle.run("eval", mine.out, *options[:2])
    assert (done.returncode, "--verify" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["no-such..range"], "is not a range of commits"),
        (["--", "--output=x"], "is not a range of commits"),
        (["--limit", "0"], "--limit must be above zero"),
        (["-C", "/"], "not in a git repository"),
        (["--out", "src/a"], "can't write to src/a"),
    ],
)
def test_wrong_usage(project, mine, options, complaint):
    done = mine(*options)
    assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr


def test_a_ledger_of_a_later_format_is_refused(project, mine):
    mine.out.mkdir()
    (mine.out / ".mined.jsonl").write_text(json.dumps({"version": 2}) + "\n")
    assert "format version 2" in mine().stderr


def test_a_terminal_gets_a_progress_bar(treadle, project, mine):
    fix(project, "a")
    with Terminal(treadle, "mine", "--verify", "sleep 60", "--out", str(mine.out), "--jobs", "2") as terminal:
        terminal.wait_for("1/2 · 0 tasks").type("\x03")
        assert terminal.exit_code() == 130
        terminal.wait_for("Repeat the command to go on.")
