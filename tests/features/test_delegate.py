from support.server import call, shell
from treadle import tool


def test_it_gets_the_tools_that_read_whatever_their_names(scripted):
    @tool(access="write")
    def search(pattern: str) -> None: ...

    @tool(access="read")
    def stock() -> None: ...

    scripted.run(call("delegate", task="Look."), own=[search, stock])
    offered = [tool["name"] for tool in scripted.provider.requests[1].tools]
    assert offered == ["read_file", "list_files", "run_shell", "recall", "stock"]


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
