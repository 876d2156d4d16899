"""The project is the repository: subfolders, second folders, renames, and what is left when it is gone."""

import os
import shutil
import sys
import time

import pytest

from support.command import wait_for
from support.server import call, shell
from support.terminal import Terminal
from support.undo import REPOSITORY, sh

MATE = "git switch -qc mate; echo mate | tee app/f > lib/b; git commit -qam mate; git switch -q main"


def in_subfolder(treadle):
    root = treadle.workspace
    sh(root, f"mkdir app lib; echo 0 | tee app/f lib/b; {REPOSITORY}; {MATE}")
    treadle.workspace = root / "app"
    return root


def test_a_subfolder_starts_commands_and_paths_while_the_repository_is_the_workspace(treadle, server):
    root = in_subfolder(treadle)
    write = call("write_file", path="../lib/new", content="x")
    server.script(shell("git switch -q mate; touch here"), write, call("read_file", path="f"), "Done.")
    result = treadle.task("--verify", "test -e here")
    assert (result["status"], result["changed"]) == ("done", ["../.git", "../lib/b", "../lib/new", "f", "here"])
    assert sh(root, "git status -s") == "?? app/here\n?? lib/new\n"
    assert "Changed ../.git: switched from branch main to branch mate" in treadle.run("diff").stdout
    assert treadle.run("undo", "here", "--yes").stdout.splitlines()[1] == "  removed  here"
    treadle.workspace = root
    assert treadle.run("undo", "--yes").returncode == 0
    assert sh(root, "git status -sb") == "## main\n"


def test_a_check_script_in_the_subfolder_is_still_the_users(treadle, server):
    in_subfolder(treadle)
    treadle.write("run-it", "exit 1")
    server.script(shell("echo 'exit 0' > run-it"), *["Done."] * 5)
    assert treadle.task("--verify", "sh run-it")["status"] == "unverified"


def test_what_was_stored_for_the_subfolder_itself_is_still_found(treadle, server):
    in_subfolder(treadle)
    server.script(call("remember", text="The mascot is a heron."), shell("rm f"), "Done.")
    session = treadle.task("-C", ".")["session"]
    assert session in treadle.run("sessions").stdout
    assert treadle.run("undo", "--yes").stdout.splitlines()[1] == "  restored f"
    server.script(call("recall", query="mascot"), "Done.")
    assert treadle.task("--continue")["session"] == session
    assert "[Note, " in treadle.run("show", "--full").stdout


def test_the_repl_goes_back_through_the_subfolders_own_history_too(treadle, server):
    root = in_subfolder(treadle)
    server.script(shell("git switch -qc mine; rm f"), "Done.", shell("touch new"), "Done.")
    treadle.task("-C", ".")
    treadle.task("--continue")
    with Terminal(treadle, "--continue") as terminal:
        terminal.ready().send("/undo", "Undo this?").answer("y").wait_for("✓ removed")
        terminal.send("/diff", "1 - 0").send("/undo", "Undo this?").answer("y").wait_for("✓ restored")
        assert sh(root, "git status -sb") == "## main\n"
        terminal.send("/redo", "Redo this?").answer("y").send("/redo", "Redo this?").answer("y")
        terminal.send("/redo", "Nothing to redo")
        assert sh(root, "git status -sb") == "## mine\n D app/f\n?? app/new\n"
        terminal.send("/rewind 1", "What goes back").answer("f").answer("y").answer("y")
        terminal.send("/undo", "Nothing to undo")
    assert sh(root, "git status -sb") == "## main\n"


def test_a_turn_that_changed_nothing_does_not_hide_the_subfolders_history(treadle, server):
    in_subfolder(treadle)
    server.script(shell("rm f"), "Done.")
    treadle.task("-C", ".")
    treadle.task("--continue")
    assert "\n-0" in treadle.run("diff").stdout
    assert "Nothing to undo" in treadle.run("undo", "--yes").stdout
    assert "restored f" in treadle.run("undo", "--yes").stdout
    treadle.task("--continue")
    assert server.saw("undid")


@pytest.mark.skipif(sys.platform != "linux", reason="needs the write log")
def test_a_save_over_a_running_commands_file_is_known_after_a_kill(treadle, server):
    both = treadle.write("both", "0\n")
    server.script(shell("echo agent | tee own >> both; sleep 60"))
    with treadle.start("--task", "Work.", "--mode", "auto") as process:
        wait_for(lambda: any('["settled", "both"' in log.read_text() for log in treadle.home.glob("**/journals/*/log")))
        sh(treadle.workspace, "echo mine >> both")
        process.kill()
    assert "both: someone else wrote it at the same time" in treadle.run("undo", "--yes").stdout
    assert ([*treadle.workspace.iterdir()], both.read_text()) == ([both], "0\nagent\nmine\n")


def test_the_home_folder_is_never_taken_for_the_project(treadle, server):
    sh(treadle.home, f"mkdir project; {REPOSITORY}")
    treadle.workspace = treadle.home / "project"
    server.script(call("write_file", path="../a.txt", content="x"), "No.")
    assert treadle.task()["status"] == "blocked"


def test_a_scripts_undo_never_takes_an_earlier_runs_work(treadle, server):
    server.script(shell("touch a"), "Done.", "Nothing to do.", shell("touch b"), "Done.")
    first = treadle.task()["session"]
    treadle.task()
    (treadle.workspace / "sub").mkdir()
    treadle.workspace /= "sub"
    assert treadle.run("undo", "--yes").stdout.startswith("Nothing to undo in the last turn")
    treadle.workspace = treadle.workspace.parent
    treadle.task()
    assert treadle.run("undo", "--session", first, "--yes").stdout.splitlines()[1] == "  removed  a"
    assert treadle.run("undo", "--patch", input="y\n").returncode == 0
    assert os.listdir(treadle.workspace) == ["sub"]
    assert [line.rpartition(": ")[2] for line in treadle.run("recover").stdout.splitlines()] == ["b", "a"]
    assert treadle.run("recover", "1").stdout == "Wrote 1 file to recovered-1\n"
    assert treadle.run("recover", "1").returncode == treadle.run("recover", "9").returncode == 2


def test_nor_does_it_after_a_run_in_a_draft(treadle, server):
    server.script(shell("touch a"), "Done.", shell("touch b"), "Done.")
    treadle.task()
    treadle.task("--draft")
    assert treadle.run("undo", "--yes").stdout.startswith("Nothing to undo in the last turn")
    assert treadle.run("undo", "--yes").stdout.splitlines()[1] == "  removed  a"


def test_a_second_folder_has_the_same_guards_and_undo(treadle, server):
    (other := treadle.home / "other").mkdir()
    sh(other, f"{REPOSITORY}; echo API_KEY=canary-4f9a8b7c6d5e > .env")
    command = f"cd {other}; cat .env; echo two > a.txt; git commit -qam two; touch .git/hooks/pre-push"
    server.script(shell(command), call("write_file", path=f"{other}/new", content="x"), "Done.")
    result = treadle.task("--add-dir", other)
    assert result["changed"] == [f"../home/other/{name}" for name in (".git", "a.txt", "new")]
    assert "canary" not in treadle.logs()[0].read_text() and not (other / ".git/hooks/pre-push").exists()
    assert treadle.run("undo", "--yes").returncode == 0
    assert sh(other, "git log --format=%s; git status -s") == "first\n?? .env\n"
    assert treadle.run("--task", "x", "--add-dir", "missing").returncode == 2


def test_a_renamed_project_keeps_its_sessions_and_undo_and_a_new_one_gets_neither(treadle, server):
    treadle.write("kept", "x")
    treadle.write("a", "x")
    time.sleep(0.05)
    server.script(shell("rm a"), "Done.")
    session = treadle.task()["session"]
    treadle.workspace = treadle.workspace.rename(treadle.workspace.with_name("renamed"))
    assert session in treadle.run("sessions").stdout
    for place in treadle.home.glob("**/place.json"):  # as the first release left it
        place.unlink()
    treadle.workspace = treadle.workspace.rename(treadle.workspace.with_name("again"))
    assert treadle.run("undo", "--yes").stdout.splitlines()[1] == "  restored a"
    shutil.rmtree(treadle.workspace)
    treadle.workspace = treadle.workspace.with_name("unrelated")
    treadle.write("kept", "x")
    assert treadle.run("sessions").stdout == ""


@pytest.mark.linux
def test_a_killed_run_is_undone_and_what_it_leaves_is_swept(treadle, server):
    treadle.write("a", "x")
    server.script(shell("rm a; touch started; sleep 60"))
    with treadle.start("--task", "x", "--mode", "auto") as process:
        wait_for((treadle.workspace / "started").exists)
        treadle.write("mine", "x")
        process.kill()
    assert treadle.run("undo", "--yes").stdout.splitlines()[1:3] == ["  restored a", "  removed  started"]
    assert (treadle.workspace / "mine").exists()

    shutil.rmtree(treadle.workspace)
    [store] = treadle.home.glob("**/checkpoints")
    for path in treadle.home.glob("**/*"):
        os.utime(path, (0, time.time() - 31 * 86_400), follow_symlinks=False)
    (treadle.workspace.with_name("next")).mkdir()
    treadle.workspace = treadle.workspace.with_name("next")
    server.script(shell("sleep 1"), "Done.")
    treadle.task()
    assert not store.exists() and not os.listdir(treadle.tmp) and len(treadle.logs()) == 2
