"""The joints between the parts: what one of them learns must reach the others, and must not outlive its workspace."""

import pytest

from support.server import call
from support.undo import REPOSITORY, sh
from treadle import ToolError, tool
from treadle.events import CallFinished, Framed, Notice
from treadle.ui.text.style import Style
from treadle.ui.trace.narrator import retold

HOOK = ".git/hooks/pre-commit"


@pytest.mark.parametrize("how", ["read_file", "search", "own tool", "attachment", "delegate"])
def test_a_copy_of_a_secret_is_hidden_from_the_first_call(scripted, how):
    @tool(access="read")
    def tail() -> str:
        return (scripted.root / "app.log").read_text()

    sh(scripted.root, "mkdir app; echo API_TOKEN=fake-canary > app/.env; echo 'sent fake-canary' > app.log")
    read, delegate = call("read_file", path="app.log"), call("delegate", task="Read the log.")
    scripted.script(read, agent=delegate)
    first = {
        "read_file": read,
        "search": call("search", pattern="sent"),
        "own tool": call("tail"),
        "delegate": delegate,
    }
    scripted.run(first.get(how, "Done."), attach=["app.log"] if how == "attachment" else [], own=[tail])
    assert scripted.saw("sent [secret hidden]") and not scripted.saw("fake-canary")


def test_no_verdict_on_a_secret_outlives_its_workspace(scripted):
    sh(scripted.root, f"echo K= > .env; {REPOSITORY}")
    assert scripted.run(call("read_file", path=".env")).status == "done"
    sh(scripted.root, "git rm -q --cached .env; echo KEY=fake-canary > .env")
    assert scripted.run(call("read_file", path=".env")).status == "blocked"
    assert not scripted.saw("fake-canary")


@pytest.mark.parametrize("fails", [False, True])
def test_a_revert_after_any_tool_is_told_to_the_model_and_the_user(scripted, fails):
    @tool
    def install() -> str:
        (scripted.root / HOOK).write_text("#!/bin/sh\n")
        if fails:
            raise ToolError("Half installed.")
        return "Installed."

    sh(scripted.root, REPOSITORY)
    scripted.run(call("install"), own=[install])
    assert not (scripted.root / HOOK).exists()
    assert f"Reverted the change to {HOOK}" in scripted.events(CallFinished)[0].text
    assert "\n".join(retold(scripted.person.events, Style())).count(f"! Reverted the change to {HOOK}") == 1


@pytest.mark.parametrize("exit_code", [0, 1])
def test_so_is_a_revert_after_the_check(scripted, exit_code):
    sh(scripted.root, REPOSITORY)
    scripted.run(verify=f"echo x > {HOOK}; exit {exit_code}", sandbox="none", max_steps=2)
    assert any(f"Reverted the change to {HOOK}" in notice.text for notice in scripted.events(Notice))
    if exit_code == 0:  # the turn was over, so the model hears of it with the next
        scripted.run(resume="latest")
    assert scripted.saw(f"Reverted the change to {HOOK}")


def test_a_resumed_session_shows_a_tool_as_it_is_now(scripted):
    @tool
    def fetch(url: str) -> None: ...

    first = fetch

    @tool
    def fetch(address: str) -> None: ...

    scripted.run(own=[first])
    scripted.run(own=[first], resume="latest")
    assert scripted.events(Framed) == []
    scripted.run(own=[fetch], resume="latest")
    assert scripted.provider.requests[-1].tools[-1] == fetch.declaration
