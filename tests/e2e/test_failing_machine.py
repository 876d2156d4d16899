"""A machine that fails underneath a turn."""

import resource
import shutil

import pytest

from support.server import shell, text


@pytest.mark.linux
def test_a_state_folder_that_cannot_be_made_stops_it_before_anything_runs(treadle, server):
    (treadle.home / ".local").write_text("a file in the way")
    done = treadle.run("--task", "Go.")
    assert (done.returncode, server.requests) == (2, []) and ".local" in done.stderr


def test_when_the_log_can_no_longer_grow_nothing_more_runs_and_the_session_resumes(treadle, server):
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (900_000, 900_000))

    server.script(shell("touch first"), [text("x" * 1_000_000), shell("touch second")])
    with treadle.start("--task", "Go.", "--mode", "auto", preexec_fn=small_files) as process:
        _, trace = process.communicate()
    assert process.returncode == 1 and "can't write the session log" in trace and "Traceback" not in trace
    assert [path.name for path in treadle.workspace.iterdir()] == ["first"]
    assert treadle.task("--continue")["status"] == "done"


def test_a_turn_whose_writes_could_not_be_checkpointed_is_an_error(treadle, server):
    treadle.task(mode="read-only")
    shutil.rmtree(store := treadle.logs()[0].parent.parent / "checkpoints")
    store.write_text("a file in the way")
    kept = treadle.write("keep.txt", "mine\n")
    server.script(shell("rm keep.txt"), "Removed it.")
    result = treadle.task()
    assert (result["status"], kept.exists()) == ("error", True) and "checkpoints" in result["reason"]
