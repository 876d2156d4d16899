"""Damaged set-up files, documents, hook output and tool calls cost a turn nothing but themselves."""

import asyncio
import json
import re

import pytest

from support.documents import PNG_BYTES, pdf
from support.fuzz import mangled_file, mangled_value, rounds
from support.server import call, shell
from treadle.config.settings import Settings
from treadle.config.setups import with_setup
from treadle.errors import UsageError

FRONT = "---\nname: {}\ndescription: Does it.\n{}\n---\n"
SETTINGS = {
    "permissions": {"deny": ["Read(./private/**)", "Bash(git push *)"], "allow": ["WebFetch(domain:example.com)"]},
    "env": {"A": "b"},
    "hooks": {"PreToolUse": [{"matcher": "Re.d|Edit", "hooks": [{"command": "true", "if": "Read(*)", "timeout": 9}]}]},
}
SET_UP = {
    "AGENTS.md": "Be brief. @docs/more.md @~/none.md\n<!-- hidden -->\n```\n@not/this\n```\n",
    ".claude/rules/r.md": "---\npaths:\n  - 'src/**/*.{py,js}'\n---\nA rule.\n",
    ".claude/skills/s/SKILL.md": FRONT.format("s", "paths: src/*\nmodel: haiku\neffort: low") + "A skill.\n",
    ".claude/commands/go.md": FRONT.format("go", "arguments: [a, b]\nallowed-tools: Bash(ls *), Read(./src/**)")
    + "Do $ARGUMENTS, $0, $a and $ARGUMENTS[1] with @src/a.py in ${CLAUDE_SKILL_DIR}. !`echo $1`\n",
    ".claude/agents/a.md": FRONT.format("a", "tools: Read, Grep\nmaxTurns: 3\nskills: [s]\neffort: low") + "Look.\n",
    ".codex/agents/b.toml": 'name = "b"\ndescription = "Looks."\ndeveloper_instructions = "Look."\n',
    ".claude/settings.json": json.dumps(SETTINGS),
}
OUTPUTS = [
    {"output_type": "stream", "name": "stdout", "text": ["1\n"]},
    {"output_type": "error", "ename": "E", "evalue": "v", "traceback": ["t"]},
    {"output_type": "display_data", "data": {"image/png": "AAAA", "text/plain": ["x"]}},
]
NOTEBOOK = {
    "metadata": {"language_info": {"name": "python"}},
    "cells": [{"cell_type": "code", "execution_count": 1, "source": ["x = 1\n", "x"], "outputs": OUTPUTS}],
}
CALLS = [
    call("read_file", path="src/a.py", offset=1, limit=5),
    call("write_file", path="new/b.txt", content="b\n"),
    call("edit_file", path="src/a.py", old_string="1", new_string="1 ", replace_all=True),
    call("list_files", path="src", glob="*.py"),
    call("search", pattern="x.=", path=".", glob="*.py"),
    shell("true", timeout=5, access="read", background=False),
    call("job", id=1, until="x", timeout=1),
    call("remember", text="A note."),
    call("recall", query="note"),
    call("delegate", task="Look.", write=False, agent="a"),
]


@pytest.fixture
def project(scripted, in_process, caplog):
    for name, content in (SET_UP | {"docs/more.md": "More.\n", "src/a.py": "x = 1\n"}).items():
        in_process.write(name, content)
    yield in_process
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == []


def trusted(root):
    return with_setup(Settings(root), lambda *_: True).setup


def check(scripted, result, cause):
    assert result.status in ("done", "blocked", "unverified"), (result.reason, cause)
    failures = [event.text for event in scripted.person.events if event.type == "call_finished" and event.is_error]
    assert not [text for text in failures if re.match(r"\w+ failed: \w+: ", text)], cause  # an uncaught exception
    for request in scripted.provider.requests:
        json.dumps([request.system, request.messages, request.tools], ensure_ascii=False, allow_nan=False).encode()
    scripted.provider.requests.clear()
    scripted.provider.scripts.clear()
    scripted.person.events.clear()


def test_set_up_files(scripted, project):
    for dice in rounds(40):
        damaged = {name: mangled_file(dice, SET_UP[name].encode()) for name in dice.sample(sorted(SET_UP), 3)}
        for name, content in (SET_UP | damaged).items():
            project.write(name, content)
        calls = [call("read_file", path="src/a.py"), call("delegate", task="Look.", agent=dice.choice("ab"))]
        prompt = dice.choice(["/go 'one two' \"three", "/s", "Go."])
        try:
            result = scripted.run(calls, prompt=prompt, setup=trusted(project.workspace))
        except UsageError:
            continue
        check(scripted, result, damaged)


def session(scripted, project, turns):
    """`turns` yields the cause and the calls of each."""

    async def main():
        async with scripted.harness(setup=trusted(project.workspace)) as harness:
            for cause, calls in turns:
                await harness.switch_session(None)
                scripted.script(*calls)
                check(scripted, await harness.run_turn("Go."), cause)

    asyncio.run(main())


@pytest.mark.parametrize(
    ("name", "sound", "count"),
    [("n.ipynb", json.dumps(NOTEBOOK).encode(), 80), ("p.png", PNG_BYTES, 40), ("p.pdf", pdf("One", "Two"), 8)],
    ids=["notebook", "image", "pdf"],
)
def test_documents(scripted, project, name, sound, count):
    def turns():
        for dice in rounds(count):
            project.write(name, damaged := mangled_file(dice, sound))
            yield (
                damaged,
                [call("read_file", path=name), call("edit_file", path=name, old_string="x =", new_string="y")],
            )

    session(scripted, project, turns())


def test_what_a_hook_prints(scripted, project):
    specific = {"permissionDecision": "allow", "additionalContext": "More.", "updatedInput": {"file_path": "src/a.py"}}
    sound = json.dumps({"continue": True, "systemMessage": "Hello.", "reason": "No.", "hookSpecificOutput": specific})
    hook = [{"hooks": [{"type": "command", "command": "cat said"}]}]
    project.write(".claude/settings.json", json.dumps({"hooks": {"PreToolUse": hook, "PostToolUse": hook}}))

    def turns():
        for dice in rounds(60):
            project.write("said", damaged := mangled_file(dice, sound.encode()))
            yield damaged, [call("read_file", path="src/a.py")]

    session(scripted, project, turns())


def test_tool_calls(scripted, project):
    def turns():
        for dice in rounds(60):
            calls = [call(made["name"], **mangled_value(dice, made["input"])) for made in dice.sample(CALLS, 3)]
            if "\\ud800" not in json.dumps(calls):  # a provider mends those, and the scripted one doesn't
                yield calls, [calls]

    session(scripted, project, turns())
