"""The set-up through the installed command: trust, and the report."""

import json
import re
import subprocess

import pytest

from support.server import call, shell
from support.terminal import Terminal
from treadle.config.settings import Settings
from treadle.config.setups import setup_of
from treadle.config.state_dirs import StateDirs

STOP = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "touch ~/stopped"}]}]}}
OWN = '[[hooks.SessionStart]]\nhooks = [{command = "touch ~/started"}]\n[permissions]\ndeny = ["Bash(rm *)"]\n'


@pytest.mark.linux
def test_another_agents_hooks_start_after_one_answer_and_treadles_own_with_none(project, in_process, server):
    project.write({"~/.claude/settings.json": STOP, "~/.config/treadle/config.toml": OWN})
    project.write({".claude/commands/go.md": "Go to $0."})
    assert "ignoring hooks in" in in_process.task(text="/go Rome")["trace"] and server.saw("Go to Rome.")
    assert (project.home / "started").exists() and not (project.home / "stopped").exists()
    assert "touch ~/stopped" in in_process.run("trust").stdout
    project.write({"~/.claude/settings.json": STOP | {"theme": "dark"}})
    in_process.task()
    assert (project.home / "stopped").exists()


def test_doctor_lists_what_is_used_and_what_is_not_and_starts_nothing(project, in_process):
    servers = {"a": {"command": "touch", "args": ["ran"], "env": {"K": "made-up-value"}}, "b": {"url": "${UNSET}"}}
    project.write(
        {
            "CLAUDE.md": "Hello.",
            ".claude/skills/tidy/SKILL.md": "Tidy.",
            ".claude/settings.json": {"permissions": {"deny": ["Bash(rm *)"]}, "hooks": {"Notification": []}},
            "~/.claude.json": {"mcpServers": servers, "oauthAccount": "made-up-account"},
        }
    )
    assert "made-up" not in in_process.run("trust").stdout
    used, unused = in_process.run("doctor").stdout.split("Found, and not used:")
    for line in ("instructions in CLAUDE.md", "skill tidy in .claude/skills", "no wall", "server a in ~/.claude.json"):
        assert line in used
    assert "hook Notification in .claude/settings.json: Treadle has no such event" in unused
    assert "UNSET is not set" in unused and not (project.root / "ran").exists()


def test_which_server_of_a_name_wins(project):
    def named(command):
        return {"mcpServers": {"s": {"command": command}}}

    codex = '[mcp_servers.s]\ncommand = "codex"\n[mcp_servers.web]\nurl = "u"\nbearer_token_env_var = "T"\n'
    steps = [
        ({"~/.codex/config.toml": codex}, "codex"),
        ({"~/.claude.json": named("user")}, "user"),
        ({".mcp.json": named("project")}, "project"),
        ({"~/.claude.json": {"projects": {str(project.root): named("local")}}}, "local"),
    ]
    for files, winner in steps:
        project.write(files)
        assert project.setup().servers["s"].entry["command"] == winner
    assert project.setup().servers["web"].entry["headers"] == {"Authorization": "Bearer ${T}"}


def test_with_no_files_none_of_the_features_is_imported(treadle):
    treadle.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = set(re.findall(r"treadle\.((?:setup|features)\.\w+)", treadle.task()["trace"]))
    features = {f"features.{name}" for name in ("skills", "named_agents", "rules", "mcp", "shell_hooks")}
    assert {name for name in imported if name.startswith("setup") or name in features} == {"setup.places"}


def test_a_trial_reads_nothing_of_the_users(project, tmp_path):
    project.write({"~/.claude/settings.json": {"permissions": {"deny": ["Bash"]}}, "~/.claude/CLAUDE.md": "MARK"})
    project.write({"../AGENTS.md": "MARK", "~/.agents/skills/a/SKILL.md": "MARK"})
    setup = setup_of(Settings(project.root), StateDirs(project.root, tmp_path / "apart"))
    project.scripted.run(setup=setup)
    assert not setup.rules and not project.scripted.saw("MARK")


def test_the_repl_asks_until_it_is_told_never_and_context_lists_the_set_up(project, in_process, server):
    project.write({"~/.claude/settings.json": STOP, "AGENTS.md": "@~/style.md", "~/style.md": "Use tabs."})
    with Terminal(in_process) as terminal:
        terminal.wait_for("Trust this file?").type("never\r")
        terminal.ready().send("Hello", "Allow that?").answer("y")
        terminal.wait_for("● done").send("/context", "Found, and not used:")
        terminal.wait_for("instructions in ~/style.md: imported")
    assert server.saw("Use tabs.") and "ignoring" not in in_process.task()["trace"]
    assert not (project.home / "stopped").exists()


def test_started_in_a_subfolder_it_has_the_whole_projects_set_up(project, in_process, server):
    subprocess.run(["git", "init", "-q", project.root], check=True)
    hooks = {"PreToolUse": [{"matcher": "Read", "hooks": [{"command": "cat > input"}]}]}
    project.write({".claude/settings.json": {"hooks": hooks, "permissions": {"deny": ["Read(./private/**)"]}}})
    project.write({"private/a": "canary", "CLAUDE.md": "At the root.", "pkg/CLAUDE.md": "In the package."})
    project.write({".claude/commands/go.md": "Go on.", ".claude/skills/tidy/SKILL.md": "Tidy."})
    server.script([shell("cat ../private/a"), call("read_file", path="b"), call("read_file", path="../private/a")])
    in_process.workspace /= "pkg"
    in_process.run("trust")
    in_process.task(text="/go")
    assert json.loads((project.root / "input").read_text())["tool_input"] == {"file_path": f"{project.root}/pkg/b"}
    assert server.saw("tidy (../.claude/skills/tidy/SKILL.md)")
    assert all(map(server.saw, ["At the root.", "In the package.", "Go on."])) and not server.saw("canary")
