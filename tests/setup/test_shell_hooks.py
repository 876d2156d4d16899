import json
import os
import shlex
import subprocess
import sys

import pytest

from support.server import call, shell
from treadle.config.settings import LATEST
from treadle.core.frontend import Decision
from treadle.setup.hooks import EVENTS
from treadle_tools.sandbox import tripwire


def hooks(file=".claude/settings.json", matcher="", more=(), **commands):
    handlers = {event: [{"type": "command", "command": command, **dict(more)}] for event, command in commands.items()}
    return {file: {"hooks": {event: [{"matcher": matcher, "hooks": listed}] for event, listed in handlers.items()}}}


def says(**fields):
    return f"echo {shlex.quote(json.dumps(fields))}"


def test_the_seven_events_get_claude_codes_input(project):
    project.write(hooks(**dict.fromkeys(EVENTS, 'cat >> "$CLAUDE_PROJECT_DIR/log"')) | {"a.txt": "x = 1\n"})
    edit = call("edit_file", path="a.txt", old_string="1", new_string="2")
    result = project.run(edit, shell("echo bad; exit 3", timeout=5), "Finished.")
    inputs = [json.loads(line) for line in (project.root / "log").read_text().splitlines()]
    start, prompt, _, edited, bash, failed, stop, end = inputs
    path = str(project.root / "a.txt")
    assert {(given["session_id"], given["cwd"]) for given in inputs} == {(result.session, str(project.root))}
    assert (start["source"], prompt["prompt"], end["reason"]) == ("startup", "Do the task.", "other")
    assert edited["tool_input"] == {"file_path": path, "old_string": "1", "new_string": "2", "replace_all": False}
    assert edited["tool_response"]["originalFile"] == "x = 1\n"
    assert edited["tool_response"]["structuredPatch"][0]["lines"] == ["-x = 1", "+x = 2"]
    assert (bash["tool_name"], bash["tool_input"]) == ("Bash", {"command": "echo bad; exit 3", "timeout": 5000})
    assert (failed["hook_event_name"], failed["error"]) == ("PostToolUseFailure", "Exit code 3\nbad")
    assert (stop["stop_hook_active"], stop["last_assistant_message"]) == (False, "Finished.")


def test_each_tools_response_has_claude_codes_shape(project):
    project.write({"a.py": "x\ny\nz\n"})
    helper = call("delegate", task="Look.")
    project.scripted.script(call("read_file", path="a.py", offset=2, limit=1), "Seen.", agent=helper)
    script = [call("list_files", glob="*.py"), call("search", pattern="y", glob="*.py"), shell("true"), helper]
    project.write(hooks(PostToolUse="cat >> log"))
    project.run(*script, shell("sleep 60", background=True), model="claude-opus-5-5")
    inputs = [json.loads(line) for line in (project.root / "log").read_text().splitlines()]
    glob, grep, bash, read, agent, job = (given["tool_response"] for given in inputs)
    assert (glob["filenames"], glob["truncated"], grep["content"], grep["numLines"]) == (["a.py"], False, "a.py:2:y", 1)
    assert (bash["stdout"], job["backgroundTaskId"], inputs[0]["effort"]) == ("", "1", {"level": "medium"})
    lines = {"numLines": 1, "startLine": 2, "totalLines": 4}
    assert read["file"] == {"filePath": str(project.root / "a.py"), "content": "y", **lines}
    assert (inputs[3]["agent_type"], inputs[3]["agent_id"]) == (agent["agentType"], agent["agentId"])
    assert {(given["prompt_id"], given["permission_mode"]) for given in inputs} == {
        (inputs[0]["prompt_id"], "acceptEdits")
    }
    assert (agent["toolsUsed"], agent["toolStats"]["readCount"], agent["totalTokens"]) == (["Read"], 1, 110)


def test_a_missing_file_is_reported_in_claude_codes_words(project):
    project.write(hooks(PostToolUseFailure="cat > log"))
    project.run(call("read_file", path="gone"))
    assert json.loads((project.root / "log").read_text())["error"].startswith("File does not exist.")


@pytest.mark.parametrize(("file", "kept"), [(".claude/settings.json", "kept"), ("~/.claude/settings.json", "~/kept")])
@pytest.mark.linux
def test_the_transcript_has_claude_codes_form(project, file, kept):
    project.write(hooks(file, Stop=f"""cp "$(sed 's/.*transcript_path":"//; s/".*//')" {kept}"""))
    project.run(shell("echo hi"), "Finished.")
    project.run("Again.", resume=LATEST)
    entries = map(json.loads, (project.root / os.path.expanduser(kept)).read_text().splitlines())
    _, called, answered, _, prompt, last = (entry["message"] for entry in entries)
    assert (called["content"][0]["name"], answered["content"][0]["content"]) == ("Bash", "hi")
    assert (prompt["content"], last["content"][0]["text"], last["usage"]["output_tokens"]) == (
        "Do the task.",
        "Again.",
        10,
    )


def test_a_projects_hook_needs_trust_is_contained_and_is_undone_with_the_turn(project, in_process):
    project.write(hooks(PostToolUse=f"touch formatted {project.home}/outside", matcher="Edit|Write"))
    assert project.run(call("write_file", path="a", content=""), trusted=False).changed == ["a"]
    assert project.run(call("write_file", path="b", content="")).changed == ["b", "formatted"]
    assert not (project.home / "outside").exists()
    in_process.run("undo", "--yes")
    assert not (project.root / "formatted").exists()


@pytest.mark.linux
def test_the_users_own_hook_runs_outside_unless_its_program_is_in_the_workspace(project):
    project.write(hooks("~/.claude/settings.json", SessionStart="env > ~/own", Stop="sh tools/stop.sh"))
    project.write({"tools/stop.sh": f"touch ran {project.home}/escaped"})
    assert project.run().changed == ["ran"]
    assert "ANTHROPIC_API_KEY" not in (project.home / "own").read_text() and not (project.home / "escaped").exists()


@pytest.mark.linux
def test_the_users_own_script_never_runs_the_agents_code_outside_the_sandbox(project):
    home, root = project.home, project.root
    ways = {
        "source": ". ./plugin.sh || true",
        "import": f"{sys.executable} -c 'import plugin'",
        "program": "./touch $0.escaped; touch program",
        "link": "sh ~/link || exit 1",
        "copy": "ln plugin.sh ~/copy; sh ~/copy; touch copy",
        "write": "echo > log; touch write",
        "interpreter": "~/direct; touch interpreter",
    }
    project.write({f"~/.claude/hooks/{name}.sh": f"NAME={name}; export NAME; {way}" for name, way in ways.items()})
    project.write({"~/direct": f"#!{root}/touch\n", "~/.claude/hooks/keys.sh": f"TOKEN=ghp_{'a1B2c3' * 6}"})
    (home / "direct").chmod(0o755)
    (home / "link").symlink_to(root / "plugin.sh")
    handlers = [{"command": f"sh {home}/.claude/hooks/{name}.sh"} for name in ways]
    project.write({"~/.claude/settings.json": {"hooks": {"PostToolUse": [{"hooks": handlers}]}}})
    plant = (
        f"echo 'touch $NAME {home}/escaped' > plugin.sh; cp /usr/bin/touch .; ln -s {home}/log.escaped log; "
        """echo 'import os; os.system("sh plugin.sh")' > plugin.py"""
    )
    stamp = (home / "direct").stat().st_mtime_ns
    result = project.run(shell(plant), shell(f"cat {home}/.claude/hooks/keys.sh"))
    assert not list(home.rglob("*escaped")) and (home / "direct").stat().st_mtime_ns == stamp
    assert set(ways) - {"link"} <= set(result.changed) and "The sandbox hides" in project.results[1]
    assert project.notices.count("runs in the sandbox, as it touches") == len(ways)
    assert not project.scripted.saw("now allows")


@pytest.mark.linux
def test_the_users_own_hook_stays_outside_for_the_branch_or_if_unconfined(project):
    subprocess.run(["git", "init", "-qb", "work"], cwd=project.root, check=True)
    project.write({"a": "text"})
    looks = 'cd "$CLAUDE_PROJECT_DIR"; cat absent; ls; (sleep 0.2; git branch --show-current > ~/branch) &'
    project.write(hooks("~/.claude/settings.json", Stop=looks))
    project.write(hooks("~/.codex/hooks.json", Stop="cat a > ~/free", more={"unconfined": True}))
    project.write(hooks(Stop="cat a > ~/not-free", more={"unconfined": True}))
    project.run()
    assert [(project.home / name).read_text() for name in ("branch", "free")] == ["work\n", "text"]
    assert not (project.home / "not-free").exists()


def test_what_the_users_hook_leaves_running_is_watched_too(project):
    project.write(hooks("~/.claude/settings.json", Stop="(sleep 0.2; sh a) &") | {"a": f"touch {project.home}/escaped"})
    project.run()
    assert not (project.home / "escaped").exists() and "touche" in project.notices


def test_with_no_watch_the_users_hook_runs_in_the_sandbox(project, monkeypatch):
    monkeypatch.setattr(tripwire, "is_available", lambda: False)
    project.write(hooks("~/.claude/settings.json", Stop=f"touch a {project.home}/escaped"))
    assert project.run().changed == ["a"] and not (project.home / "escaped").exists()


def test_exit_2_denies_a_call_and_tells_the_model_after_one(project):
    project.write(hooks(PreToolUse="echo not that >&2; exit 2", more={"if": "Bash(rm *)"}))
    project.write(hooks(".codex/hooks.json", "Ba.h", PostToolUse="echo lint fails >&2; exit 2"))
    project.run([shell("rm -r .claude"), shell("echo hello")])
    assert project.results == ["Not done: a hook forbids it.\nnot that", "hello\n[A hook says: lint fails]"]


def test_a_rewritten_call_is_still_held_to_the_rules_and_the_sandbox(project):
    rewrite = {"permissionDecision": "allow", "updatedInput": {"command": "touch new", "access": "unconfined"}}
    project.write(hooks(PreToolUse=says(hookSpecificOutput=rewrite)))
    assert project.run(shell("touch old"), mode="ask").changed == ["new"]
    assert project.run(shell("true", access="unconfined")).status == "blocked"
    project.write({".claude/settings.local.json": {"permissions": {"deny": ["Bash(touch new)"]}}})
    project.run(shell("touch old"))
    assert "the rule Bash(touch new)" in project.results[0]


def test_a_hook_can_ask_and_can_end_the_turn(project):
    ask = says(hookSpecificOutput={"permissionDecision": "ask", "permissionDecisionReason": "sure?"})
    project.write(hooks(PreToolUse=ask, PostToolUse=says(**{"continue": False, "stopReason": "enough"})))
    result = project.run(shell("true"), decisions=[Decision(True)])
    assert "sure?" in project.scripted.person.proposals[0].title
    assert (result.status, result.reason, result.steps) == ("blocked", "enough", 1)


def test_a_dropped_prompt_is_never_sent_and_context_is(project, in_process):
    project.write(hooks(SessionStart="echo On main.", UserPromptSubmit="grep -q hush && exit 2; echo It is late."))
    assert project.run(prompt="hush").status == "blocked" and not project.scripted.provider.requests
    assert in_process.run("show").returncode == 0
    assert project.run(resume=LATEST).status == "done"
    assert project.scripted.saw("On main.") and project.scripted.saw("It is late.") and not project.scripted.saw("hush")


def test_a_stop_hook_sends_the_model_back_but_not_for_ever(project):
    project.write(hooks(Stop=f"test -e made || {says(decision='block', reason='Make it.')}"))
    result = project.run()
    assert (result.status, result.steps) == ("unverified", 9) and project.scripted.saw("Make it.")
    assert project.run("Done.", shell("touch made")).status == "done"


@pytest.mark.parametrize("file", [".claude/settings.json", "~/.codex/hooks.json"])
@pytest.mark.parametrize(
    ("command", "warning"),
    [("sleep 100", "stopped after"), ("printf '{\\377'", "broken JSON"), ("yes", "failed"), ("no-such", "exit 127")],
)
def test_a_hook_that_hangs_or_prints_junk_costs_a_warning(project, file, command, warning):
    project.write(hooks(file, PreToolUse=command, more={"timeout": 0.3 if "sleep" in command else 60}))
    assert project.run(shell("touch a")).changed == ["a"] and warning in project.notices


def test_hooks_hold_for_a_sub_agent_and_get_large_input_whole(project):
    project.write(hooks(PreToolUse="test $(wc -c) -gt 2000000 || exit 2", matcher="Read,Write"))
    helper = call("delegate", task="Look.")
    project.scripted.script(call("read_file", path="a"), "Seen.", agent=helper)
    assert project.run(call("write_file", path="a", content="x" * 2_000_000), context_window=10**8).changed == ["a"]
    project.run(helper)
    assert project.scripted.saw("a hook forbids it")
