import asyncio

import pytest

from support.projects import only_tier
from support.server import call, shell, text
from support.shells import every_tier
from treadle import tool
from treadle.model.provider import Reply
from treadle.result import Usage


def test_it_gets_the_tools_that_read_whatever_their_names(scripted):
    @tool(access="write")
    def search(pattern: str) -> None: ...

    @tool(access="read")
    def stock() -> None: ...

    scripted.run(call("delegate", task="Look."), own=[search, stock], allow_host=("example.com",))
    offered = [tool["name"] for tool in scripted.provider.requests[1].tools]
    assert offered == ["read_file", "list_files", "run_shell", "web_fetch", "recall", "stock"]


def test_a_denial_that_a_grant_would_mend_is_listed(scripted):
    delegate = call("delegate", task="Look.")
    scripted.script([call("read_file", path="/etc/passwd"), shell("touch a")], agent=delegate)
    result = scripted.run(delegate)
    assert (result.status, result.changed) == ("done", [])
    assert [(denial.tool, denial.flag) for denial in result.denied] == [("read_file", "--allow-read /etc/passwd")]


def test_it_gets_the_instructions_of_the_folders_that_it_reads(scripted):
    (scripted.root / "sub").mkdir()
    (scripted.root / "AGENTS.md").write_text("Be brief.")
    (scripted.root / "sub/AGENTS.md").write_text("Use tabs.")
    delegate = call("delegate", task="Look.")
    scripted.script(call("list_files", path="sub"), agent=delegate)
    scripted.run(delegate)
    *_, own, parents = scripted.provider.requests
    assert "Be brief." in own.system and "Use tabs." in str(own.messages) and "Use tabs." not in str(parents)


def writer(scripted, *script):
    delegate = call("delegate", task="Change it.", write=True)
    scripted.script(*script, agent=delegate)
    return delegate


@every_tier
def test_writers_work_at_once_and_are_merged(scripted, monkeypatch, tier):
    only_tier(monkeypatch, tier)
    (scripted.root / "notes").write_text("a\nb\nc\n")
    both_wrote = asyncio.Barrier(2)

    async def meet(request):
        await both_wrote.wait()
        return shell("cat notes")

    edits = [call("edit_file", path="notes", old_string=old, new_string=old.upper()) for old in "ac"]
    result = scripted.run([writer(scripted, edit, meet) for edit in edits], max_seconds=60)
    assert (result.changed, (scripted.root / "notes").read_text()) == (["notes"], "A\nb\nC\n")
    assert not scripted.saw("A\\nb\\nC")


def test_a_conflict_goes_to_the_model(scripted):
    (scripted.root / "notes").write_text("a\n")

    def user_edits(request):
        (scripted.root / "notes").write_text("mine\n")
        return "Done."

    result = scripted.run(writer(scripted, shell("echo theirs > notes; touch other"), user_edits))
    assert (result.changed, (scripted.root / "notes").read_text()) == (["other"], "mine\n")
    told = str(scripted.provider.requests[-1].messages)
    assert "Conflict in notes" in told and "+theirs" in told


@pytest.mark.parametrize("mode", ["read-only", "ask"])
def test_a_writer_is_held_to_the_mode(scripted, mode):
    result = scripted.run(writer(scripted, shell("touch a")), mode=mode)
    assert (result.status, result.changed, len(scripted.provider.requests)) == ("blocked", [], 2)


def test_a_writer_that_is_stopped_merges_nothing_and_hands_over_its_diff(scripted):
    refusal = Reply([text("No.")], "refusal", Usage(100, 10))
    result = scripted.run(writer(scripted, shell("echo half > notes"), refusal))
    assert (result.changed, list(scripted.root.iterdir())) == ([], [])
    assert scripted.saw("unfinished work") and scripted.saw("+half")
