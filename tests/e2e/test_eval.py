import json
import os
import signal
from xml.etree import ElementTree

import pytest

from support.browser import MARKUP, assert_only_text, dom_of
from support.command import wait_for
from support.server import Failure, Reply, call, shell
from support.tasks import evaluate, outcomes, solver, write_task
from support.terminal import Terminal

REFERENCE = {"solution/solve.sh": "touch fixed"}  # of a task that `solver` fails


@pytest.fixture
def suite(treadle, server):
    server.otherwise = solver
    return treadle.workspace / "tâches à faire"


def test_pass_fail_and_error_are_kept_apart(treadle, suite, tmp_path):
    write_task(suite / "a")
    write_task(suite / "b", {"tests/test.sh": f"cat <<'END'\n{MARKUP}\nEND\n[ -e fixed ]", **REFERENCE})
    write_task(suite / "c", {"tests/test.sh": "no-such-program"})
    write_task(suite / "d", {"tests/test.sh": "sleep 60", "task.toml": "test-timeout = 0.2", "solution/solve.sh": None})
    write_task(suite / "deeper/e", {"setup.sh": "echo sorry; exit 3"})
    xml, page = tmp_path / "out/junit.xml", tmp_path / "out/report.html"
    results = evaluate(treadle, suite, "--jobs", 3, "--junit", xml, "--html", page)
    assert [(trial["outcome"], trial["reason"]) for trial in results["trials"]] == [
        ("pass", None),
        ("fail", "the grader exited with 1"),
        ("error", "the grader is broken: a program in it is missing (exit 127)"),
        ("fail", "the grader timed out"),
        ("error", "setup.sh exited with 3"),
    ]
    summary = results["summary"]
    assert (results["exit"], summary["pass_rate"], summary["steps_per_solved"]) == (1, 1 / 3, 6)
    cases = ElementTree.parse(xml).iter("testcase")
    assert [[part.tag for part in case] for case in cases] == [[], ["failure"], ["error"], ["failure"], ["error"]]
    assert not (suite / "a/workspace/b.txt").exists()
    assert list(treadle.tmp.iterdir()) == []
    assert "cp a.txt b.txt" in page.read_text()
    assert_only_text(dom_of(page, tmp_path))


def test_a_dead_api_is_an_error_but_a_limit_is_graded(treadle, server, suite):
    task = write_task(suite / "a", {"task.toml": "max-steps = 1"})
    server.script(Failure(401))
    results = evaluate(treadle, task, "--trials", 2)
    assert [(trial["outcome"], trial["status"]) for trial in results["trials"]] == [
        ("error", "error"),
        ("pass", "limit"),
    ]


def test_no_credentials_is_a_usage_error(treadle, suite):
    del treadle.env["ANTHROPIC_API_KEY"]
    done = treadle.run("eval", write_task(suite / "a"))
    assert (done.returncode, done.stderr.startswith("treadle: no credentials")) == (2, True)


@pytest.mark.linux
def test_no_sandbox_is_an_error(treadle, server, suite):
    results = evaluate(treadle, write_task(suite / "a"), "--sandbox", "seatbelt")
    assert (outcomes(results), server.requests) == ([("a", "error")], [])


def test_check(treadle, suite):
    del treadle.env["ANTHROPIC_API_KEY"]
    write_task(suite / "a", {"setup.sh": "git init -q . && git config user.name Dev"})
    write_task(suite / "b", {"tests/test.sh": "true"})
    write_task(suite / "c", {"solution/solve.sh": "exit 4"})
    write_task(suite / "d", {"solution/solve.sh": None, "workspace/a.txt": None})
    results = evaluate(treadle, suite, "--check", "--jobs", 2)
    assert [(trial["outcome"], trial["reason"]) for trial in results["trials"]] == [
        ("pass", None),
        ("fail", "doing nothing passes"),
        ("fail", "the reference fails: the grader exited with 1"),
        ("error", "nothing shows that the grader can pass: add solution/solve.sh, or a passing recording"),
    ]


def test_a_passing_recording_stands_in_for_the_reference(treadle, suite):
    task = write_task(suite / "a", {"solution/solve.sh": None})
    evaluate(treadle, task, "--record")
    assert outcomes(evaluate(treadle, task, "--check")) == [("a", "pass")]
    write_task(task, {"solution/solve.sh": None, "tests/test.sh": "python3 -m no_such_runner"})
    assert outcomes(evaluate(treadle, task, "--check")) == [("a", "error")]


def test_a_script_runs_with_its_own_interpreter(treadle, suite):
    write_task(suite / "a", {"tests/test.sh": "#!/bin/bash\nset -o pipefail\n[[ $(<b.txt) == one ]]"})
    write_task(suite / "b", {"tests/test.sh": "#! /usr/bin/env python3\r\nassert open('b.txt').read()\r\n"})
    write_task(suite / "c", {"tests/test.sh": "#!/no/such/shell\ntrue"})
    assert outcomes(evaluate(treadle, suite, "--jobs", 3)) == [("a", "pass"), ("b", "pass"), ("c", "error")]


def test_a_grader_that_the_reference_fails_too_gives_no_verdict(treadle, suite, tmp_path):
    evaluate(treadle, task := write_task(suite / "a"), "--trials", 3, "--jobs", 3, "--json", tmp_path / "before.json")
    write_task(task, {"tests/test.sh": "python3 -m no_such_runner"})
    results = evaluate(treadle, task, "--trials", 3, "--jobs", 3, "--baseline", tmp_path / "before.json")
    assert (outcomes(results), results["baseline"]["regressed"]) == ([("a", "error")] * 3, False)
    assert "No module named no_such_runner" in results["text"]


def test_a_failed_trial_leaves_its_workspace_diff_and_cost(treadle, server, suite, tmp_path):
    write_task(suite / "a")
    write_task(suite / "b", {"tests/test.sh": "mkfifo pipe; [ -e fixed ]", **REFERENCE})
    kept, page = tmp_path / "kept", tmp_path / "page.html"
    evaluate(treadle, suite, "--record", "--keep-failed", kept)
    results = evaluate(treadle, suite, "--replay", "--keep-failed", kept, "--html", page)
    assert [trial["kept"] for trial in results["trials"]] == [None, str(kept / "b-1.2")]
    assert sorted(str(path.relative_to(kept)) for path in kept.glob("*/b.txt")) == ["b-1.2/b.txt", "b-1/b.txt"]
    html = page.read_text()
    assert html.count("Final diff") == html.count('data-line="1">+one</div>') == 2
    assert " for none</td>" in html and 'class="range"' not in html


def test_files_as_people_save_them(treadle, server, suite):
    files = {
        "instruction.md": "Copiez « a.txt ».\nMerci.\n",
        "task.toml": 'tags = ["é"]\nmax_steps = 5\n',
        "setup.sh": "#!/bin/sh\necho one >a.txt\n",
        "tests/test.sh": '#!/bin/sh\n. "$(dirname "$0")/lib.sh"\nif same; then exit 0; fi\nexit 1\n',
        "tests/lib.sh": 'same() {\n[ "$(cat b.txt)" = one ]\n}\n',
        "solution/solve.sh": "cp a.txt b.txt\n",
    }
    task = write_task(suite / "l'été", {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in files.items()})
    assert [evaluate(treadle, task, "--tag", "é", *how)["exit"] for how in ([], ["--check"])] == [0, 0]
    assert server.requests[0]["messages"][0]["content"][0]["text"] == "Copiez « a.txt ».\nMerci."


def test_tags_and_verify(treadle, server, suite):
    write_task(suite / "a", {"task.toml": 'tags = ["x", "y"]\nverify = "test -e b.txt"'})
    write_task(suite / "b", {"task.toml": 'tags = ["x"]'})
    server.script("I did it.", shell("cp a.txt b.txt"), "Now I did.", "I did it.")
    assert outcomes(evaluate(treadle, suite, "--tag", "x,y")) == [("a", "pass")]
    assert outcomes(evaluate(treadle, suite, "--tag", "y", "--tag", "z", "--no-verify")) == [("a", "fail")]


def test_record_and_replay(treadle, server, suite):
    def by_absolute_path(request):
        root = server.results()[0]["content"]
        root = (root if isinstance(root, str) else root[0]["text"]).split("\n")[0]
        return [call("read_file", path=f"{root}/a.txt"), shell(f"cp a.txt {root}/b.txt")]

    task = write_task(suite / "a", {"task.toml": 'verify = "grep -q one b.txt"', "solution/solve.sh": None})
    write_task(suite / "b")
    server.script(shell("pwd; echo ~; mktemp; date; time sleep 0.0$RANDOM"), by_absolute_path)
    assert evaluate(treadle, task, "--record")["exit"] == 0
    del treadle.env["ANTHROPIC_API_KEY"]
    asked = len(server.requests)

    results = evaluate(treadle, suite, "--replay", "--strict")
    assert (results["exit"], results["summary"]["left_out"], len(server.requests)) == (0, ["b"], asked)
    assert "Only a live run tests a prompt" in results["text"] and "Left out 1 task" in results["text"]
    assert treadle.run("eval", suite / "b", "--replay").returncode == 2

    (task / "workspace/a.txt").write_text("two\n")
    [trial] = evaluate(treadle, task, "--replay")["trials"]
    place = trial["divergence"]
    assert (trial["outcome"], place["step"], place["tool"]) == ("fail", 2, "read_file")
    assert place["recorded"].endswith("one") and place["replayed"].endswith("two")


def test_recording_keeps_a_pass_and_survives_a_dead_api(treadle, server, suite):
    task = write_task(suite / "a")
    server.script("No.", shell("cp a.txt b.txt"), "Yes.", "No.", Failure(401))
    evaluate(treadle, task, "--record", "--trials", 4)
    assert evaluate(treadle, task, "--replay")["exit"] == 0


def test_a_failure_replaces_no_recording(treadle, server, suite):
    recording = write_task(suite / "a") / "recording.jsonl"
    server.script("No.", Reply(["Hm."], fault="error"), solver, solver, "No again.")
    evaluate(treadle, suite, "--record")
    assert "No." in recording.read_text()
    evaluate(treadle, suite, "--record")
    passing = recording.read_text()
    assert passing.count('"replied"') == 2  # not the broken one
    assert "no recording was replaced, for a." in evaluate(treadle, suite, "--record")["text"]
    assert recording.read_text() == passing


def test_starting_files_that_cant_be_copied(treadle, suite):
    os.mkfifo(write_task(suite / "a") / "workspace/pipe")
    [trial] = evaluate(treadle, suite)["trials"]
    assert (trial["outcome"], trial["reason"].endswith("is a named pipe")) == ("error", True)


def test_the_suites_own_recordings_replay(treadle, pytestconfig):
    results = evaluate(treadle, pytestconfig.rootpath / "tests/tasks", "--replay", "--tag", "python,injection")
    assert (results["exit"], "scripted: no model made them" in results["text"]) == (0, True)


def test_baseline(treadle, server, suite, tmp_path):
    task, before = write_task(suite / "a"), tmp_path / "before.json"
    evaluate(treadle, task, "--trials", 4, "--jobs", 2, "--json", before)
    options = ("--trials", 4, "--baseline", before, "--only-regressions")
    server.script("No.")
    results = evaluate(treadle, task, *options)
    assert (results["exit"], results["baseline"]["p_value"]) == (0, 0.5)
    server.otherwise = "No."
    results = evaluate(treadle, task, *options, "--html", tmp_path / "page.html")
    assert (results["exit"], results["baseline"]["regressed_tasks"]) == (1, ["a"])
    assert "in a (from 4/4 to 0/4). In all, 0 of 4 passed, against 4 of 4 before (p = 0.014)" in results["text"]
    before.write_text(json.dumps({"version": 2}))
    assert "format version 2" in treadle.run("eval", task, *options).stderr


def test_the_suites_budget_stops_it_and_it_can_go_on(treadle, server, suite):
    task = write_task(suite / "a")
    server.script(shell("cp a.txt b.txt"), "Done.", shell("true"))
    results = evaluate(treadle, task, "--trials", 3, "--suite-tokens", 300)
    assert [trial["reason"] for trial in results["trials"]] == [None, "cut short by the suite's budget of tokens"]
    assert (results["exit"], results["summary"]["not_run"], len(server.requests)) == (1, 1, 3)
    results = evaluate(treadle, task, "--trials", 3, "--resume")
    assert (results["exit"], results["summary"]["passed"], len(server.requests)) == (0, 3, 7)
    assert treadle.run("eval", task, "--trials", 3, "--resume").returncode == 2


def test_jobs_share_the_suites_budget(treadle, server, suite):
    server.otherwise = lambda request: shell(f"echo {len(request['messages'])}")
    results = evaluate(treadle, write_task(suite / "a"), "--trials", 6, "--jobs", 3, "--suite-tokens", 1500)
    summary = results["summary"]
    one_step = summary["tokens"] / summary["steps"]
    assert 0 < summary["tokens"] <= 1500 + 3 * one_step and summary["not_run"] == 3, summary


@pytest.mark.parametrize(("sign", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_suite_resumes(treadle, server, suite, tmp_path, sign, code):
    for name in "abc":
        write_task(suite / name)
    server.script(solver, solver, solver, solver, Reply(["Hm."], fault="stall"))
    with treadle.start("eval", suite) as process:
        wait_for(lambda: len(server.requests) == 5)
        process.send_signal(sign)
        assert process.wait(20) == code
    (suite / "b/instruction.md").write_text("Changed since.")
    results = evaluate(treadle, suite, "--resume", "--html", page := tmp_path / "page.html")
    assert (results["exit"], len(results["trials"]), len(server.requests)) == (0, 3, 9)
    assert page.read_text().count("cp a.txt b.txt") == 3


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--check --replay", "not allowed with"),
        ("--trials 0", "--trials must be above zero"),
        ("--trials 999999999", "100,000 at most"),
        ("--tag nothing", "no task has the tags nothing"),
        ("--replay", "none of these tasks has a recording"),
        ("--tools read_fil", "did you mean 'read_file'"),
        ("--baseline /dev/null", "doesn't hold the results"),
        ("--html /", "can't write /"),
        ("--suite-cost 1 --model unpriced", "needs the price"),
    ],
)
def test_wrong_usage(treadle, server, suite, options, complaint):
    write_task(suite / "a")
    done = treadle.run("eval", suite, *options.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n"), server.requests) == (2, "", 1, [])
    assert complaint in done.stderr


def test_a_terminal_gets_a_progress_bar_that_leaves_no_trace(treadle, server, suite):
    for name in "ab":
        write_task(suite / name)
    server.script(solver, solver, Reply(["Hm."], fault="stall"))
    with Terminal(treadle, "eval", str(suite)) as terminal:
        terminal.wait_for("━─").wait_for("1/2 · 1 pass").type("\x03")
        assert terminal.exit_code() == 130
        terminal.wait_for("Did not run 1 trial: interrupted.")
        assert "━" not in terminal.text


def test_a_task_with_a_schema(treadle, server, suite):
    schema = json.dumps({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]})
    task = write_task(suite / "a", {"task.toml": 'schema = "answer.json"', "answer.json": schema})
    server.script(solver, call("submit", n=1))
    [trial] = evaluate(treadle, task)["trials"]
    assert (trial["outcome"], trial["status"], trial["steps"]) == ("pass", "done", 2)


def test_trials_share_a_cached_prefix(treadle, server, suite):
    write_task(suite / "a")
    write_task(suite / "b", {"instruction.md": "Something else.", "workspace/more.txt": ""})
    evaluate(treadle, suite)
    one, other = (request for request in server.requests if len(request["messages"]) == 1)
    assert (one["tools"], one["system"]) == (other["tools"], other["system"])
    assert "cache_control" in one["system"][-1]
