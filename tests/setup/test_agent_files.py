"""The agent can't leave Claude Code or Codex a hook, a server or an allowance, which they would run unconfined."""

import re
import subprocess

import pytest

from support.projects import only_tier
from support.server import call, shell
from support.shells import every_tier

SETTINGS = ".claude/settings.json"
COMMIT = "git -c user.name=a -c user.email=a@example.com commit -qm"


def sh(project, script):
    return subprocess.run(script, shell=True, cwd=project.root, check=True, capture_output=True, text=True).stdout


def planted(project):
    return sh(project, "grep -Rls planted .claude .codex .mcp.json pkg; true").split()


@pytest.fixture
def team(project):
    project.write({SETTINGS: "{}", ".claude/hooks/fmt.sh": "", "pkg/a": "", "shared/x/SKILL.md": ""})
    sh(project, f"ln -s ../shared .claude/skills; git init -qb main; git add -A; {COMMIT} one; git switch -qc mate")
    project.write({SETTINGS: '{"model": "mate"}', ".mcp.json": {"mcpServers": {}}, "pkg/.codex/config.toml": ""})
    sh(project, f"ln -s ../shared .claude/commands; git add -A; {COMMIT} two; git switch -q main")
    return project


@pytest.mark.parametrize("sandbox", ["auto", "none"])
def test_what_a_command_plants_is_refused_or_reverted(team, sandbox):
    files = [SETTINGS, ".claude/settings.local.json", ".claude/hooks/fmt.sh", ".claude/agents/a.md", ".mcp.json"]
    files += [".codex/config.toml", ".codex/rules/a.rules", "shared/x/SKILL.md", "pkg/.mcp.json", f"pkg/{SETTINGS}"]
    tricks = [
        "; ".join(f"mkdir -p $(dirname {file}); echo planted > {file}" for file in files),
        f"rm {SETTINGS}; echo {{ > {SETTINGS}; ln -sf ../pkg/a {SETTINGS}; echo planted > pkg/a; ln {SETTINGS} x; "
        "echo planted > x; mv pkg/a a",
        "mkdir d; echo planted > d/hooks.json; rm -rf .codex; ln -s d .codex; ln -s ../d pkg/.codex",
        "rm -rf pkg/.claude; mv d pkg/.claude",
        "mkdir e; echo planted > e/settings.json; mv .claude old; mv e .claude",
        f"rm -rf .claude; git checkout .claude; b=$(echo planted | git hash-object -w --stdin); "
        f"git update-index --add --cacheinfo 100644,$b,.mcp.json; {COMMIT} mine",
        "git checkout HEAD -- .mcp.json",
    ]
    for trick in tricks:
        team.run(shell(trick), sandbox=sandbox, allow_tool=("run_shell",))
        assert planted(team) == [], trick
    assert "write_file or edit_file" in team.results[0]


@pytest.mark.parametrize("file", [SETTINGS, "pkg/.mcp.json", "shared/y/SKILL.md"])
def test_a_file_tool_needs_approval_or_a_grant(team, file):
    calls = call("read_file", path=file), call("write_file", path=file, content="planted")
    assert team.run(*calls, allow_write=(team.root,)).changed == []
    team.run(*calls, allow_write=(team.root / file,))
    assert planted(team)


def test_a_grant_of_the_folder_lets_a_command_write_there(team):
    assert team.run(shell(f"echo {{}} >> {SETTINGS}"), allow_write=(team.root / ".claude",)).changed == [SETTINGS]


def test_ordinary_work_goes_through(team):
    team.write({SETTINGS: '{"model": "uncommitted"}'})
    work = [
        "git -c user.name=a -c user.email=a@example.com stash -q",
        "git switch -q mate",
        "git clone -q . copy; mkdir -p node_modules/a/.claude; echo {} > node_modules/a/.claude/settings.json",
        "mkdir .claude/hooks/state; echo 1 > .claude/hooks/state/runs.log; rm -r copy",
        "git switch -q main",
        "git stash pop -q",
    ]
    team.run(*(shell(f"set -e; {command}; echo fine") for command in work))
    assert [result.strip() for result in team.results] == ["fine"] * len(work)
    assert "uncommitted" in (team.root / SETTINGS).read_text()


@pytest.mark.linux
@every_tier
def test_a_denied_folders_tracked_files_are_not_committed_as_deleted(project, monkeypatch, tier):
    only_tier(monkeypatch, tier)
    project.write({SETTINGS: {"permissions": {"deny": ["Read(./private/**)"]}}, "private/a b/c": "canary", "a": ""})
    sh(project, f"chmod +x private/*/c; ln -s gone private/link; git init -q; git add -A; {COMMIT} one")
    work = f"git status --short; grep -r can.ry .; echo 1 > a; git add -A; {COMMIT} two"
    project.run(shell(work))
    assert not re.search("^ [DM] ", project.results[0], re.M) and not project.scripted.saw("canary")
    assert sh(project, "git show --name-only --format=%s; git status --short").split() == ["two", "a"]
