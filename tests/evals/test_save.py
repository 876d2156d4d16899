import asyncio
import subprocess
import tarfile

import pytest

from support.server import Reply, call, shell
from support.tasks import write_task
from treadle.config.settings import Settings
from treadle.core.frontend import Decision, Frontend
from treadle.errors import UsageError
from treadle.evals.save.save import save_task
from treadle.evals.specs import SpecBuilder
from treadle.evals.task import Task
from treadle.evals.trial import run_trial
from treadle.events import CallOutput, Notice, Replied
from treadle.model.recording import Recording
from treadle.wiring import build_harness


@pytest.fixture
def save(in_process):
    """Runs turns, or functions of the harness, and saves the session. It must then check, and replay exactly."""

    def save(*turns, decisions=(), strict=True, **settings):
        answers = iter(decisions)

        class Person(Frontend):
            can_approve = True

            async def approve(self, proposal):
                return next(answers)

            def on_event(self, event):
                if isinstance(event, Notice):
                    save.notices.append(event.text)
                if isinstance(event, CallOutput) and "interrupt me" in event.text:
                    harness.interrupt()

        harness = build_harness(
            Settings(in_process.workspace, mode="ask" if decisions else "auto", **settings), Person()
        )

        async def session():
            async with harness:
                for turn in turns:
                    await (harness.run_turn(turn) if isinstance(turn, str) else turn(harness))
                return await save_task(harness, "saved é")

        folder = asyncio.run(session())
        for kind in ("check", "replay"):
            trial = try_task(folder, kind, strict)
            assert (trial.outcome, trial.reason) == ("pass", None), trial
        assert trial.status == "done"
        return folder

    save.notices = []
    return save


def test_a_session_that_may_change_its_tests_saves_a_task_that_may(in_process, server, save):
    (in_process.workspace / "tests").mkdir()
    (in_process.workspace / "tests/a.sh").write_text("false\n")
    server.script(shell("echo 'test -e done' >tests/a.sh; touch done"), "Done.")
    folder = save("Go", verify="sh tests/a.sh", allow_test_changes=True)
    assert Task.load(folder).settings == {"verify": "sh tests/a.sh", "allow_test_changes": True}


def try_task(folder, kind="replay", strict=False):
    [spec] = SpecBuilder(kind, strict=strict).specs([Task.load(folder)])
    return asyncio.run(run_trial(spec)).trial


def edit(path, old, new):
    return call("edit_file", path=path, old_string=old, new_string=new)


def test_broken_replies_and_summaries_are_not_recorded(save, server):
    server.script(Reply(["Hm."], fault="error"), shell("touch a"), "One.", "A summary.", shell("touch b"), "Two.")
    folder = save("First", lambda harness: harness.compact(), "Second")
    replies = [event for event in Recording.load(folder / "recording.jsonl").events if isinstance(event, Replied)]
    assert [reply.stop_reason for reply in replies] == ["tool_use", "tool_use", "end_turn"]


def test_every_kind_of_change(save, treadle, server):
    for name in ("gone.txt", "kept's $x.txt", "folder/inner", "-odd\nname"):
        treadle.write(name, "old\n")
    treadle.write("dos.sh", "a\r\nb\r\n")
    work = "rm -r gone.txt folder; echo x >folder; ln -s dos.sh link; chmod +x dos.sh; mkdir empty; echo y >-odd*"
    server.script(shell(f"{work}; printf '\\0\\377' >data; echo c >>dos.sh"))
    folder = save("Work")
    (folder / "workspace/kept's $x.txt").write_text("broken\n")
    assert "kept's $x.txt: FAILED" in try_task(folder).output


def test_denied_and_edited_calls_replay_as_they_ran(save, treadle, server):
    treadle.write("a.txt", "".join(f"line {number}\n" for number in range(30)))
    theirs = "first\n" + "".join(f"line {number}\n" for number in range(1, 29)) + "last"
    server.script(
        [shell("touch denied"), shell("echo model >who"), call("read_file", path="a.txt")],
        [edit("a.txt", "line 0", "zero"), call("write_file", path="new.txt", content="model\n")],
        edit("a.txt", "line 15", "middle"),
    )
    edits = [Decision(True, edited=text) for text in ("echo user >who\n[ -s who ]", theirs, "user\n")]
    folder = save("Work", decisions=[Decision(False), *edits, Decision(True)])
    assert "touch denied" not in (folder / "recording.jsonl").read_text()


def test_interrupted_undone_and_rewound_turns(save, treadle, server):
    async def undo(harness):
        await harness.workspace.checkpoints.apply(await harness.workspace.checkpoints.plan_undo())

    server.script(
        shell("echo wrong >>log"), "Done.", [shell("echo 1 >>log; echo interrupt me; sleep 60"), shell("rm log")]
    )
    server.script(shell("echo 2 >>log"), "Done.", "An answer.")
    folder = save("Mistake", undo, "First", "Second", "Ask", lambda harness: harness.rewind_conversation(4))
    assert (folder / "instruction.md").read_text() == "First\n\nSecond\n"
    assert (folder / "tests/expected/log").read_text() == "1\n2\n"


def test_absolute_paths_attachments_and_delegates(save, treadle, server):
    root = treadle.workspace
    treadle.write("a.txt", "old\n")
    server.script(call("delegate", task="Style"), call("list_files", path=str(root)), "One file.")
    server.script(edit(f"{root}/a.txt", "old", "new"), shell(f"cd '{root}' && pwd | tee where"))
    folder = save(lambda harness: harness.run_turn(f"Change {root}/a.txt", ["a.txt"]))
    assert not [path for path in folder.rglob("*") if path.is_file() and str(root) in path.read_text()]


def test_secrets_and_earlier_tasks_stay_out(save, treadle, server):
    secret = treadle.write(".env", "TOKEN=canary-7f3a-91bc\n")
    write_task(treadle.workspace / "tests/tasks/earlier")
    server.script(shell("cat .env; touch made"))
    folder = save("Work", strict=False, allow_read=(secret,))
    assert server.saw("canary-7f3a") and folder == treadle.workspace / "tests/tasks/saved é"
    assert not [path for path in folder.rglob("*") if path.is_file() and "canary-7f3a" in path.read_text()]
    assert not (folder / "workspace/tests/tasks/earlier").exists()


def test_a_commit(save, treadle, server):
    treadle.write("a.txt", "old\n")
    prepare = "git init -q . && git config user.name Dev && git config user.email dev@example.com && git add ."
    prepare += " && git commit -qm one && git remote add origin https://me:canary@example.com/x && echo new >a.txt"
    subprocess.run(prepare, shell=True, cwd=treadle.workspace, check=True)
    server.script(shell("git commit -am two && git log"))
    folder = save("Commit it")
    assert not list(folder.rglob(".git"))
    with tarfile.open(folder / "workspace/.git.tar") as archive:
        assert b"https://example.com/x" in archive.extractfile(".git/config").read()


@pytest.mark.linux
def test_the_check_is_the_grader(save, treadle, server):
    treadle.write("a.txt", "old\n")
    treadle.write("test.sh", "true\n")
    server.script(shell("echo 'grep new a.txt' >test.sh"), "Done.", shell("echo new$RANDOM >>a.txt"))
    folder = save("Work", verify="sh test.sh")
    assert (Task.load(folder).settings, save.notices) == ({"verify": "sh test.sh"}, [])


@pytest.mark.linux
def test_a_check_that_always_passes_is_no_grader(save, server):
    server.script(shell("touch made"))
    save("Work", verify="true")
    assert save.notices == ["`true` can't grade the task (doing nothing passes), so the final diff will."]


def test_refusals(save, treadle, server):
    with pytest.raises(UsageError, match="no turn to save"):
        save()
    with pytest.raises(UsageError, match="changed no file"):
        save("Just talk")
    with pytest.raises(UsageError, match="can't name a task"):
        save(lambda harness: save_task(harness, "../x"))
    assert list(treadle.workspace.iterdir()) == []
    mine = treadle.write(".treadle/tasks/saved é/mine", "kept")
    with pytest.raises(UsageError, match="exists already"):
        save("Work")
    assert list(mine.parent.iterdir()) == [mine]


@pytest.mark.linux
def test_a_task_borrows_the_workspaces_dependencies_and_moves_with_it(save, treadle, server):
    treadle.write("package.json", "{}")
    treadle.write("node_modules/two/index.js", "module.exports = 2")
    treadle.write("a.js", "exports.n = 1")
    server.script(shell('node -p \'"exports.n = " + require("two")\' >a.js'))
    folder = save("Work", verify='node -e \'process.exit(require("./a").n - require("two"))\'')
    assert save.notices == [] and not list(folder.rglob("node_modules"))
    moved = treadle.workspace.rename(treadle.workspace.with_name("moved"))
    assert try_task(moved / folder.relative_to(treadle.workspace)).outcome == "pass"
