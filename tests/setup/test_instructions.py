import re

import pytest

from support.server import call
from treadle.config.settings import LATEST


def marks(text):
    return re.findall(r"MARK-([\w-]+)", str(text))


def test_every_file_is_read_once_and_in_claude_codes_order(project):
    hops = {f"docs/{a}.md": f"MARK-{a} @{b}.md" for a, b in zip("abcde", "bcdef", strict=True)}
    root = "MARK-root @docs/a.md. `@no.md` me@no.md\n<!-- MARK-comment -->\n```\n@no.md\n```\n@AGENTS.md @b\\ c.md#top"
    project.write(
        hops
        | {
            "~/.config/treadle/AGENTS.md": "MARK-own",
            "~/.claude/CLAUDE.md": "MARK-claude @~/notes.md",
            "~/notes.md": "MARK-notes",
            "~/.claude/rules/x/y.md": "MARK-own-rule",
            "~/.codex/AGENTS.md": "MARK-codex",
            "../CLAUDE.md": "MARK-above",
            "AGENTS.md": "MARK-agents @CLAUDE.local.md",
            "CLAUDE.md": b"\xef\xbb\xbf" + root.replace("\n", "\r\n").encode(),
            "b c.md": "MARK-spaced",
            "no.md": "MARK-no",
            ".claude/rules/all.md": "---\ndescription: MARK-front\n---\nMARK-rule",
            "CLAUDE.local.md": "MARK-local @AGENTS.md",
        }
    )
    (project.root / ".claude/CLAUDE.md").symlink_to("../AGENTS.md")
    project.run()
    assert " ".join(marks(project.system)) == (
        "own claude notes own-rule codex above root a b c d agents local spaced rule"
    )


def test_a_subfolders_files_and_a_rule_with_paths_wait_for_a_file_that_matches(project):
    rule = '---\npaths:\n  - "src/**/*.{py,pyi}"\n---\nMARK-python'
    project.write({".claude/rules/py.md": rule, "src/CLAUDE.md": "MARK-src", "src/a.py": "", "src/b.txt": ""})
    project.run(*(call("read_file", path=f"src/{name}") for name in ("b.txt", "a.py", "a.py")))
    told = [marks(request) for request in project.scripted.provider.requests]
    assert told == [[], ["src"], ["src", "python"], ["src", "python"]]


@pytest.mark.parametrize("importer", ["AGENTS.md", "~/.claude/CLAUDE.md"])
def test_no_import_brings_in_a_secret_even_with_approval(project, importer):
    secrets = [f"{project.root}/.env", "~/.aws/config", "~/.claude.json", "~/.claude/.credentials.json"]
    project.write({name: "{}" if name == "~/.claude.json" else "MARK-secret" for name in secrets})
    project.write({importer: " ".join("@" + name.replace(" ", "\\ ") for name in secrets)})
    project.run(answers="y")
    assert not marks(project.system) and project.notices.count("are left out") == 4


def test_an_import_or_a_link_from_outside_the_project_is_asked_about_once(project):
    project.write({"AGENTS.md": "@~/style.md", "~/style.md": "MARK-style", "~/linked.md": "MARK-linked"})
    (project.root / "CLAUDE.md").symlink_to(project.home / "linked.md")
    project.run()
    assert not marks(project.system) and "style.md is outside the project" in project.notices
    project.run(answers="y")
    assert marks(project.system) == ["linked", "style"]
    project.run()
    assert marks(project.system) == ["linked", "style"] and not project.scripted.person.questions


def test_utf_16_is_named_as_the_cause(project):
    project.write({"AGENTS.md": "Use tabs.".encode("utf-16")})
    project.run()
    assert "UTF-16" in project.notices and "\0" not in project.system


def test_a_resumed_session_hears_of_an_edit_once_and_keeps_its_system_prompt(project):
    project.write({"AGENTS.md": "MARK-kept\n\nMARK-dropped"})
    project.run()
    project.run(resume=LATEST)
    project.write({"AGENTS.md": "MARK-kept"})
    project.run(resume=LATEST)
    project.run(resume=LATEST)
    requests = project.scripted.provider.requests
    assert [marks(request.messages) for request in requests] == [[], [], ["kept"], ["kept"]]
    assert requests[0].system == requests[-1].system


def test_one_setting_turns_off_other_agents_files(project):
    names = ["CLAUDE.md", "~/.claude/CLAUDE.md", "~/.codex/AGENTS.md", ".claude/skills/a/SKILL.md"]
    project.write(dict.fromkeys(names, "MARK-other") | {"AGENTS.md": "MARK-own"})
    project.scripted.run(ignore_other_agents=True)
    assert marks(project.system) == ["own"]
