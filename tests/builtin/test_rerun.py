"""Before a command runs again, the person is told of whatever it would do twice."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.server import call
from treadle import Decision
from treadle.events import CallFinished
from treadle_tools.checkpoints import saver


@pytest.fixture
def diary(treadle):
    (path := treadle.home / "diary").write_text("canary")
    return path


def run(scripted, *calls, **settings):
    """The warning of the one question, which gets a yes, and what the model was told."""
    scripted.run(*calls, decisions=[Decision(True)], **settings)
    (asked,) = scripted.person.proposals
    return "".join(asked.detail.split("\n# ")[1:]), scripted.events(CallFinished)[-1].text


def test_what_is_taken_back_needs_no_caution(scripted, diary):
    caution, told = run(scripted, call("run_shell", command=f"echo x >> log; cat {diary}"))
    assert (caution, told, (scripted.root / "log").read_text()) == ("", "canary", "x\n")


@pytest.mark.linux
def test_a_write_in_a_granted_folder_is_taken_back_too(scripted, treadle, diary):
    (used := treadle.home / "used").mkdir()
    command = call("run_shell", command=f"echo x >> {used}/log; cat {diary}")
    assert run(scripted, command, allow_write=[str(used)]) == ("", "canary")
    assert (used / "log").read_text() == "x\n"


@pytest.mark.linux
def test_more_writes_outside_the_workspace_than_undo_follows(scripted, treadle, diary, monkeypatch):
    monkeypatch.setattr(saver, "MAX_TREE_CHANGES", 0)
    (used := treadle.home / "used").mkdir(), (unused := treadle.home / "unused").mkdir()
    command = call("run_shell", command=f"echo x >> {used}/log; cat {diary}")
    caution, told = run(scripted, command, allow_write=[str(used), str(unused)])
    assert caution == f"The first run wrote to {used}. That stays, and may happen again."
    assert f"An earlier run wrote to {used}" in told


def test_a_connection(scripted, diary):
    with socket.create_server(("127.0.0.1", 0)) as service, ThreadPoolExecutor() as pool:
        service.settimeout(20)
        pool.submit(lambda: [service.accept()[0].close() for _ in range(2)])
        host = f"127.0.0.1:{service.getsockname()[1]}"
        command = f"curl -s --noproxy '' -x $HTTP_PROXY -d pay http://{host}; cat {diary}"
        caution, _ = run(scripted, call("run_shell", command=command), allow_host=[host])
    assert f"connected to {host}" in caution and f"may have used {host}" in caution


def test_changes_beside_a_job(scripted, diary):
    job = call("run_shell", command="sleep 60", background=True)
    caution, _ = run(scripted, job, call("run_shell", command=f"echo x >> log; cat {diary}"))
    assert "may have used job 1 and changed files" in caution


def test_what_it_left_running(scripted, diary):
    caution, _ = run(scripted, call("run_shell", command=f"sleep 60 & cat {diary}"))
    assert caution.startswith("The first run started job 1.")
