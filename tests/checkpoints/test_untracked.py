"""A secret file that a command stages is still secret in later sessions. With no sandbox, a command can read it."""

import pytest

from support.command import wait_for
from support.server import call, shell
from support.undo import REPOSITORY, sh

COMMIT = "git -c user.name=Test -c user.email=test@example.com commit -qm more"


@pytest.fixture(autouse=True)
def repository(treadle):
    sh(treadle.workspace, f"{REPOSITORY}; mkdir app; echo KEY=fake-canary > app/.env")


def session(treadle, *commands):
    treadle.server.script(*map(shell, commands), "Done.")
    assert treadle.task("--sandbox", "none")["status"] == "done"
    assert not any(result.get("is_error") for result in treadle.server.results())


def can_read(treadle, path):
    treadle.server.script(call("read_file", path=path), "Done.")
    return {"done": True, "blocked": False}[treadle.task()["status"]]


@pytest.mark.parametrize(
    ("commands", "path"),
    [
        (["git add -A"], "app/.env"),
        ([f"git add -A; {COMMIT}"], "app/.env"),
        (["mv app web; git add -A"], "web/.env"),
        (["cp app/.env app/.env.bak; git add -A"], "app/.env.bak"),
        (["git init -q app", "git -C app add .env"], "app/.env"),
    ],
)
def test_staging_unhides_nothing(treadle, commands, path):
    session(treadle, *commands)
    session(treadle, "true")
    assert not can_read(treadle, path)


def test_nor_does_it_when_treadle_is_killed_meanwhile(treadle, server):
    server.script(shell("git add -A; touch added; sleep 30"))
    with treadle.start("--task", "Stage.", "--mode", "auto", "--sandbox", "none") as process:
        try:
            wait_for((treadle.workspace / "added").exists)
        finally:
            process.kill()
    assert not can_read(treadle, "app/.env")


def test_the_user_can_still_share_one(treadle):
    session(treadle, "git add -A")
    session(treadle, "git rm -q --cached app/.env")
    sh(treadle.workspace, "git add -A")
    assert can_read(treadle, "app/.env")


def test_one_that_a_checkout_brings_is_shared(treadle):
    sh(treadle.workspace, f"git switch -qc other; git add -A; {COMMIT}; git switch -q main")
    session(treadle, "git switch -q other", "touch more")
    assert can_read(treadle, "app/.env")
