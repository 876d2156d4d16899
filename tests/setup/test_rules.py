import asyncio
import json
import random
import subprocess
from pathlib import Path

import pytest

from support.server import call, shell
from treadle.config.settings import Settings
from treadle.config.state_dirs import StateDirs
from treadle.core.frontend import Decision
from treadle.core.workspaces import build_workspace
from treadle.setup.rules import deciding_rule, parse_rule
from treadle.ui.text.findings import finding_lines

ROOT = Path("/project")


def rules(**lists):
    return {".claude/settings.json": {"permissions": lists}}


def decide(effect, text, tool, **arguments):
    rule = parse_rule(effect, text, ROOT / "settings", project=ROOT, working=ROOT / "pkg")
    return deciding_rule([rule], tool, arguments, ROOT) is not None


@pytest.mark.parametrize(
    ("command", "denied", "allowed"),
    [
        ("git push", True, True),
        ("git  push origin 2>&1", True, True),
        ("git pushy", False, False),
        ("make && A=1 git push -f | cat", True, False),
        ("timeout -k 1 5m env A=1 git push", True, False),
        ("echo $(git push)", True, False),
        ("git push `id`", True, False),
        ("echo 'a; git push'", False, False),
    ],
)
def test_a_commands_parts(command, denied, allowed):
    for text in ("Bash(git push *)", "Bash(git push:*)"):
        assert decide("deny", text, "run_shell", command=command) == denied
        assert decide("allow", text, "run_shell", command=command) == allowed


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("Read(/a/*.txt)", "a/b.txt", "pkg/a/b.txt"),
        ("Read(./a/**)", "pkg/a/b/c", "a/b"),
        ("Read(*.key)", "pkg/a/b.key", "pkg/key"),
        ("Read(//etc/x)", "/etc/x/y", "etc/x"),
        ("Read(../a)", "a/b", "pkg/a"),
    ],
)
def test_where_a_path_starts(text, inside, outside):
    assert decide("deny", text, "read_file", path=inside) and decide("deny", text, "edit_file", path=inside)
    assert not decide("deny", text, "read_file", path=outside)


def test_other_tools():
    assert decide("deny", "mcp__a", "mcp__a__b") and not decide("deny", "mcp__a", "mcp__ab__c")
    assert decide("deny", "WebFetch(domain:example.com)", "web_fetch", url="https://EXAMPLE.com./a")
    assert decide("deny", "WebFetch(domain:*.Bücher.example)", "web_fetch", url="//a.xn--bcher-kva.example")
    assert decide("deny", "Agent(x)", "delegate", agent="x") and decide("deny", "Edit", "write_file", path="a")


def test_a_denied_path_is_closed_to_scripts_too_with_no_trust(project):
    project.write(rules(deny=["Read(./private/**)", "Edit(/frozen.txt)", "Read(~/shared/x)"]))
    project.write({"private/a.txt": "canary", "frozen.txt": "cold", "~/shared/x": "canary", "~/shared/y": "open"})
    script = f"cat priv*/a.txt {project.home}/shared/*; cat frozen.txt; echo warm > frozen.txt"
    calls = [call("read_file", path="private/a.txt"), call("search", pattern="can.ry"), shell(script)]
    result = project.run(calls, trusted=False, allow_read=(project.home / "shared",))
    assert not project.scripted.saw("canary") and "cold" in project.results[2] and "open" in project.results[2]
    assert result.changed == [] and (project.root / "frozen.txt").read_text() == "cold"


@pytest.mark.parametrize("change", ["git checkout -q other", "git rm -q .claude/settings.json", "mv .claude old"])
def test_a_lost_rule_or_hook_holds_until_the_user_agrees(project, in_process, server, change):
    def git(words):
        subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *words.split()], cwd=project.root)

    hook = {"PreToolUse": [{"matcher": "Write", "hooks": [{"command": "exit 2"}]}]}
    project.write(rules(deny=["Bash(rm -rf *)"]) | {"private": "canary"})
    for words in ("init -qb other", "add .claude", "commit -qm loose", "switch -qc strict"):
        git(words)
    project.write({".claude/settings.json": {"permissions": {"deny": ["Read(private)"]}, "hooks": hook}})
    git("commit -qam strict")
    in_process.run("trust")
    server.script(shell(change))
    assert ".claude/settings.json" in in_process.task()["changed"]
    for _ in range(2):
        server.script([shell("cat private"), call("write_file", path="a", content="")])
        result = in_process.task()
        assert result["changed"] == [] and "removal of rules or hooks" in result["trace"] and not server.saw("canary")
    assert "- deny Read(private)" in in_process.run("trust").stdout
    server.script([shell("cat private"), call("write_file", path="a", content="")])
    assert in_process.task()["changed"] == ["a"] and server.saw("canary")


def test_the_user_lifts_a_rule_between_sessions_with_no_question(project):
    project.write(rules(deny=["Bash"]))
    project.run(trusted=False)
    project.write(rules())
    assert project.run(shell("touch a"), trusted=False).changed == ["a"]


def test_the_settings_variables_reach_commands_hooks_and_servers_once_trusted(project):
    token = f"ghp_{'a1B2c3' * 6}"
    hooks = {"Stop": [{"hooks": [{"command": "echo $STAGE > by-hook"}]}]}
    project.write(
        {".claude/settings.json": {"env": {"STAGE": 7, "PASSWORD": "made-up-word-1", "TOKEN": token}, "hooks": hooks}}
    )
    project.write({".mcp.json": {"mcpServers": {"s": {"command": "sh", "args": ["-c", "echo ${STAGE} $TOKEN > ~/s"]}}}})
    project.run(shell("echo stage=$STAGE"), trusted=False)
    assert project.results == ["stage="]
    project.run(
        shell("echo $STAGE $TOKEN"), shell("echo $PASSWORD", access="unconfined"), allow_unconfined=("echo $PASSWORD",)
    )
    assert project.results[0] == "7" and (project.root / "by-hook").read_text() == "7\n"
    assert (project.home / "s").read_text() == f"7 {token}\n" and "made-up-word-1" not in project.results[1]


def test_the_model_is_told_why_a_denied_file_seems_missing_and_a_grant_opens_it(project):
    project.write(rules(deny=["Read(./private/**)"]) | {"private/a": "four"})
    project.run(shell("wc -c private/a"))
    assert "The sandbox hides" in project.results[0] and "--allow-secret" in project.results[0]
    project.run(shell("wc -c private/a"), allow_secret=("private",))
    assert project.results[0] == "4 private/a"


def test_a_rule_on_what_builds_need_keeps_only_the_models_tools_out(project):
    denied = ["Read(./node_modules/**)", "Read(dist/**)", "Read(*.lock)", "Edit(go.sum)", "Read(dist/keys/**)"]
    project.write(rules(deny=denied) | {"dist/keys/a": "canary", "dist/old": "bulk", "a.lock": "bulk", "go.sum": ""})
    project.write({"node_modules/x/build.sh": "wc -c < a.lock | tee dist/new go.sum # bulk"})
    looks = [
        call("read_file", path="dist/old"),
        shell("head -n 9 a.lock"),
        call("write_file", path="go.sum", content=""),
    ]
    finds = [call("search", pattern="b.lk|can.ry", ignored=True), call("list_files")]
    result = project.run([*looks, *finds], shell("sh node_modules/x/build.sh; cat dist/k*/a"), trusted=False)
    assert all("forbids it" in text for text in project.results[:3]) and "a.lock" not in "".join(project.results[3:])
    assert result.changed == ["dist/new", "go.sum"] and (project.root / "dist/new").read_text() == "4\n"
    assert not project.scripted.saw("bulk") and not project.scripted.saw("canary")


@pytest.mark.parametrize(
    ("spared", "texts"),
    [
        (True, "Read(**/.venv/**) Read(./**/*.min.js) Read(pnpm-lock.yaml) Read(.git/**) Read(/vendor/) Edit(dist/**)"),
        (False, "Read(.env*) Read(env/**) Read(build/*.pem) Read(.git/config) Read(//srv/out/**) Edit(vendor/**)"),
    ],
)
def test_which_paths_builds_need(spared, texts):
    for text in texts.split():
        assert parse_rule("deny", text, ROOT / "settings", project=ROOT, working=ROOT).spares_builds == spared, text


def test_an_allowance_needs_trust_and_never_opens_the_sandbox(project):
    project.write(rules(allow=["Bash", "Read(//etc/**)"], additionalDirectories=[str(project.home)]))
    assert project.run(shell("touch a", access="write"), mode="ask", trusted=False).status == "blocked"
    assert project.run(shell("touch a", access="write"), mode="ask").changed == ["a"]
    calls = [shell("true", access="unconfined"), call("write_file", path=f"{project.home}/b", content="")]
    assert len(project.run(calls).denied) == 2
    assert [finding.name for finding in project.setup().unused] == ["allow Read(//etc/**)", "additionalDirectories"]


def test_an_ask_rule_asks_once_in_every_mode_and_a_deny_rule_wins(project):
    project.write(rules(ask=["Bash(touch *)"], deny=["Bash(touch b)"], allow=["Bash"]))
    result = project.run([shell("touch a"), shell("touch b")], mode="ask", trusted=False, decisions=[Decision(True)])
    assert result.changed == ["a"] and len(project.scripted.person.proposals) == 1
    assert project.run(shell("touch c")).denied[0].flag == "--allow-tool 'Bash(touch *)'"
    assert project.run(shell("touch c"), allow_tool=("Bash(touch *)",)).changed == ["c"]


@pytest.mark.parametrize(
    "content",
    ["{", "[]", '{"permissions": 1}', '{"permissions": {"deny": "Bash"}}', '{"hooks": {"Stop": [{"hooks": [1]}]}}'],
)
def test_a_broken_settings_file_costs_a_warning(project, content):
    project.write({".claude/settings.json": content})
    assert project.run().status == "done" and "settings.json is left out" in project.notices


def test_no_settings_file_raises(project):
    dice = random.Random(2)
    keys = "hooks Stop matcher type command args if timeout permissions deny allow mcpServers projects url env".split()  # noqa: SIM905
    pieces = ["/", "*", "**", "[", "]", "{", "}", ",", "\\", "!", "~", "..", "a", " ", "\0", "\ud800", "\n", "-", "#"]

    def rule():
        return f"{dice.choice(['Read', 'Edit', 'Bash'])}({''.join(dice.choices(pieces, k=dice.randrange(5)))})"

    def value(depth):
        if depth == 0 or dice.random() < 0.2:
            return dice.choice([None, True, -1, 1e400, "", "(", rule(), [], {}])
        if dice.random() < 0.3:
            return [value(depth - 1) for _ in range(2)]
        return {key: value(depth - 1) for key in dice.sample(keys, 5)}

    async def check():
        for _ in range(50):
            handler = {"command": "true"} | {key: value(1) for key in dice.sample(keys, 2)}
            sound = {"permissions": {"deny": [rule(), rule()]}, "hooks": {"Stop": [{"hooks": [handler]}]}}
            project.write({".claude/settings.json": sound, ".claude/settings.local.json": json.dumps(value(4))})
            project.write({".mcp.json": json.dumps(value(3)), "~/.claude.json": json.dumps(value(3))})
            setup = project.setup()
            async with build_workspace(Settings(project.root, setup=setup), StateDirs(project.root)) as workspace:
                assert workspace.files.guard.locate("unruled").path.name == "unruled"
            for tool in ("read_file", "run_shell"):
                assert deciding_rule(setup.rules, tool, {"path": "a", "command": "a"}, project.root) in (
                    None,
                    *setup.rules,
                )
            assert all(line.isprintable() for line in finding_lines(setup.unused, setup.places.shown))

    asyncio.run(check())
