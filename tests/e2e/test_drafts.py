"""--draft, and the commands that act on drafts."""

import asyncio
import json
import threading

import pytest

from support.command import wait_for
from support.projects import commit_all, contents
from support.server import call, shell
from support.terminal import Terminal
from treadle import Agent

LINES = "".join(f"{number}\n" for number in range(1, 21))


@pytest.fixture
def draft(treadle, scripted):
    treadle.write("notes", LINES)
    result = scripted.run(shell("sed -i 's/^2$/two/; s/^19$/nineteen/' notes; echo new > new"), draft=True)
    assert (result.changed, contents(treadle.workspace)) == (["new", "notes"], {"notes": LINES.encode()})
    return result.draft


def notes(treadle):
    return (treadle.workspace / "notes").read_text().split()


def test_it_is_listed_shown_merged_and_undone(treadle, draft):
    assert draft in treadle.run("drafts").stdout and "+nineteen" in treadle.run("diff", draft[:4]).stdout
    treadle.write("notes", mine := LINES.replace("10", "ten"))
    assert treadle.run("apply", draft).returncode == 2
    assert treadle.run("apply", draft, "--yes").returncode == 0
    assert {"two", "ten", "nineteen"} <= set(notes(treadle)) and treadle.run("drafts").stdout == ""
    treadle.run("undo", "--yes")
    assert contents(treadle.workspace) == {"notes": mine.encode()}


def test_a_conflict_is_shown_and_overwrites_nothing(treadle, draft):
    treadle.write("notes", mine := LINES.replace("19", "mine"))
    done = treadle.run("apply", draft, "--yes")
    assert done.returncode == 1 and all(word in done.stdout for word in ("Conflict in notes", "mine", "nineteen"))
    assert contents(treadle.workspace) == {"notes": mine.encode(), "new": b"new\n"}
    treadle.run("apply", draft, "--yes", "--markers")
    assert {"two", "mine", "=======", "nineteen"} <= set(notes(treadle))
    assert treadle.run("drop", draft).returncode == 0 and treadle.run("drop", draft).returncode == 2


def test_by_path_and_by_hunk(treadle, draft):
    treadle.run("apply", draft, "notes", "--patch", input="n\ny\n")
    assert {"2", "nineteen"} <= set(notes(treadle)) and not (treadle.workspace / "new").exists()
    assert treadle.run("apply", draft, "--yes").returncode == 0 and {"two", "nineteen"} <= set(notes(treadle))


def test_by_hunk_only_a_yes_takes_one_and_quitting_keeps_those(treadle, draft):
    assert "Nothing to apply" in treadle.run("apply", draft, "--patch", input="yonder\nq\n").stdout
    assert contents(treadle.workspace) == {"notes": LINES.encode()}
    treadle.run("apply", draft, "--patch", input="yes\ny\nq\n")
    assert contents(treadle.workspace) == {"notes": LINES.replace("\n2\n", "\ntwo\n").encode(), "new": b"new\n"}


@pytest.mark.parametrize("by_id", [False, True])
def test_it_is_resumed_with_no_flag(treadle, server, draft, by_id):
    treadle.run("apply", draft, "new", "--yes")
    server.script(shell("grep -q two notes && echo newer > new"))
    assert treadle.task(*(["--resume", draft] if by_id else ["--continue"]))["draft"] == draft
    assert contents(treadle.workspace) == {"notes": LINES.encode(), "new": b"new\n"}
    assert treadle.run("apply", draft, "--yes").returncode == 0 and contents(treadle.workspace)["new"] == b"newer\n"


def test_it_is_checked_again_once_applied(treadle, scripted):
    draft = scripted.run(shell("touch made"), draft=True, verify="ls made && ! ls veto").draft
    treadle.write("veto", "")
    assert treadle.run("apply", draft, "--yes").returncode == 5 and draft in treadle.run("drafts").stdout


def test_it_survives_a_kill_and_is_not_dropped_while_open(treadle, server):
    server.script(shell("echo kept > made"), shell("sleep 60"))
    with treadle.start("--task", "Go.", "--mode", "auto", "--draft") as process:
        wait_for(lambda: len(server.requests) == 2)
        draft = treadle.run("drafts").stdout.split()[0]
        assert "is open" in treadle.run("drop", draft).stderr
        process.kill()
    treadle.run("apply", draft, "--yes")
    assert contents(treadle.workspace) == {"made": b"kept\n"}


def test_a_later_format_is_named_and_left_alone(treadle, draft):
    record = next(treadle.home.glob("**/draft.json"))
    record.write_text(json.dumps({"version": 2}))
    treadle.task("--draft")
    assert "format version 2" in treadle.run("apply", draft, "--yes").stderr and record.exists()


def test_a_hook_planted_in_a_draft_is_not_applied(treadle, draft):
    commit_all(treadle.workspace)
    tree = next(treadle.home.glob("**/draft.json")).with_name("tree")
    for name in (".treadle/config.toml", ".git/hooks/pre-commit"):
        (tree / name).parent.mkdir(parents=True)
        (tree / name).write_text("# canary")
    assert treadle.run("apply", draft, "--yes").returncode == 1
    assert not any((treadle.workspace / name).exists() for name in (".treadle", ".git/hooks/pre-commit"))


def test_in_the_repl(treadle, server, draft):
    with Terminal(treadle).ready() as terminal:
        terminal.send("/drafts", "2 files").send(f"/diff {draft}", "nineteen").send(f"/apply {draft}", "Apply this?")
        terminal.answer("y")
        terminal.wait_for("is removed")
    assert "two" in notes(treadle)


@pytest.mark.linux
def test_the_repl_has_a_live_line_for_each_attempt(treadle, server):
    server.otherwise = lambda request: shell("sleep 60")
    with Terminal(treadle, "--race", "2", "--verify", "true", "--mode", "auto", size=(100, 24)).ready() as terminal:
        terminal.send("Go.", "attempt 1 · claude-opus-5-5 · step 1").wait_for("attempt 2 · claude-opus-5-5 · step 1")


@pytest.mark.linux
def test_a_race_under_a_small_budget_runs_at_once(treadle, server):
    all_there = threading.Barrier(3, timeout=30)
    server.otherwise = lambda request: f"Met as number {all_there.wait()}."
    assert treadle.task("--race", "3", "--max-cost", "2", "--verify", "true")["status"] == "done"
    *shares, whole = sorted(request["max_tokens"] for request in server.requests)
    assert whole == 128_000 and len(shares) == 2 and all(15_000 < share < 25_000 for share in shares)


def test_the_library_takes_the_same_options(in_process, server):
    server.script(call("give_up", reason="Too hard."), shell("touch made"))
    result = asyncio.run(Agent(in_process.workspace, mode="auto", escalate="low,high").run("Go.", verify="ls made"))
    assert [(attempt.effort, attempt.chosen) for attempt in result.attempts] == [("low", False), ("high", True)]
    assert [request["output_config"]["effort"] for request in server.requests] == ["low", "high", "high"]


def test_eval_takes_them_and_replays_them(treadle, server):
    treadle.write("task/instruction.md", "Make it.")
    treadle.write("task/tests/test.sh", "ls made")
    server.script(call("give_up", reason="Too hard."), shell("touch made"))
    for how in ("--record", "--replay"):
        done = treadle.run("eval", "task", how, "--escalate", "low,high", "--verify", "ls made")
        assert done.returncode == 0, done.stdout + done.stderr
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    "options", ["--race 2", "--race 0 --verify true", "--race 99 --verify true", "--escalate lwo --verify true"]
)
def test_wrong_options_are_refused_before_anything_is_spent(treadle, server, options):
    assert treadle.run("--task", "Go.", *options.split()).returncode == 2 and not server.requests


def test_a_damaged_draft_is_named_and_can_be_dropped(treadle, draft):
    next(treadle.home.glob("**/base.json")).write_text("[")
    assert "is damaged" in treadle.run("drafts").stdout and "is damaged" in treadle.run("diff", draft).stderr
    assert treadle.run("drop", draft).returncode == 0


def test_undo_after_a_draft_leaves_an_earlier_run_alone(treadle, server):
    server.script(shell("touch earlier"), "Done.", shell("touch drafted"))
    treadle.task()
    treadle.task("--draft")
    treadle.run("undo", "--yes")
    assert contents(treadle.workspace) == {"earlier": b""}


@pytest.mark.parametrize("option", ["--draft", "--race=2"])
def test_started_in_a_subfolder(treadle, server, option):
    treadle.write("app/check.sh", "ls made")
    commit_all(top := treadle.workspace)
    treadle.workspace = top / "app"
    server.otherwise = lambda request: shell("touch made ../above") if len(request["messages"]) == 1 else "Done."
    result = treadle.task(option, "--verify", "sh check.sh")
    assert (result["status"], sorted(result["changed"])) == ("done", ["../above", "made"])
    treadle.workspace = top
    assert not result["draft"] or treadle.run("apply", result["draft"], "--yes").returncode == 0
    assert set(contents(top)) == {"above", "app/made", "app/check.sh"}
