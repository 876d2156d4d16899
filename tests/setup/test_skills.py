import random

import pytest

from support.server import call, shell
from treadle.setup.front_matter import FrontMatter
from treadle.setup.reader import MAX_FILES


def prompt(project):
    return next(event.text for event in project.scripted.person.events if event.type == "turn_started")


@pytest.mark.parametrize(
    ("written", "text", "items"),
    [
        ("Tidy. Use when: unsorted", "Tidy. Use when: unsorted", ["Tidy. Use when: unsorted"]),
        ("[a] [b]", "[a] [b]", ["a] [b"]),
        ('"a, b"', "a, b", ["a", "b"]),
        (">\n  one\n  two", "one two", ["one two"]),
        ("\n  - Bash(a, b)\n  - Read", "- Bash(a, b) - Read", ["Bash(a, b)", "Read"]),
        ("**/*.{js,ts}, lib/*", "**/*.{js,ts}, lib/*", ["**/*.{js,ts}", "lib/*"]),
        ("true # why", "true", ["true"]),
    ],
)
def test_front_matter_as_people_write_it(written, text, items):
    front = FrontMatter(f"---\nbroken: [\nkey: {written}\n---\nBody")
    assert (front.text("key"), front.items("key"), front.body) == (text, items, "Body")


def test_no_front_matter_raises():
    dice = random.Random(1)
    pieces = [
        "a:",
        "b: ",
        "\n",
        "  ",
        "- ",
        "[",
        "]",
        "{",
        "}",
        '"',
        "'",
        "*x",
        "&x",
        "!!",
        "|",
        "#",
        "---",
        "\t",
        "? ",
    ]
    for _ in range(500):
        front = FrontMatter("---\n" + "".join(dice.choices(pieces, k=12)) + "\n---\n")
        assert isinstance(front.text("a"), str) and isinstance(front.items("b"), list)


def test_a_command_takes_arguments_and_they_are_never_run(project):
    body = 'all=$ARGUMENTS 0=$0 1=$ARGUMENTS[1] 2=$2 $who $HOME !`echo "$0|$1" $ARGUMENTS` @notes.txt @.env'
    project.write({".claude/commands/a/b.c.md": f"---\narguments: who\n---\n{body}", "notes.txt": "Noted."})
    project.write({".env": "KEY=made-up-value-123"})
    result = project.run(prompt="/a:b.c one '$(touch ran)'")
    typed = "one '$(touch ran)'"
    assert f"all={typed} 0=one 1=$(touch ran) 2=$2 one $HOME one|$(touch ran) {typed} @notes" in prompt(project)
    assert "Noted." in prompt(project) and "KEY=" not in prompt(project) and result.changed == []


def test_inline_shell_is_contained_and_writes_only_where_no_question_would_be_put(project):
    body = f"!`touch made; touch {project.home}/outside; true`"
    project.write({".claude/commands/go.md": f"---\nallowed-tools: Bash\n---\n{body}"})
    assert project.run(prompt="/go", mode="ask").changed == []
    assert "allowed-tools" in project.notices and "treadle trust" in project.notices
    assert project.run(prompt="/go").changed == ["made"]
    assert not (project.home / "outside").exists()


def test_allowed_and_disallowed_tools_hold_for_that_turn(project):
    front = "allowed-tools: Bash(touch *)\ndisallowed-tools: Write\nmodel: haiku\neffort: low"
    project.write({"~/.claude/commands/go.md": f"---\n{front}\n---\nGo."})
    calls = [
        shell("touch a", access="write"),
        shell("mkdir b", access="write"),
        call("write_file", path="c", content=""),
    ]
    result = project.run(calls, prompt="/go now", mode="ask")
    assert (result.changed, len(result.denied)) == (["a"], 1) and "the rule Write" in project.results[2]
    assert prompt(project).endswith("Go.\n\nARGUMENTS: now")
    assert {event.model for event in project.scripted.person.events if event.type == "replied"} != {"claude-opus-5-5"}


def test_who_may_start_a_skill(project):
    project.write(
        {
            ".claude/skills/deploy/SKILL.md": "---\ndisable-model-invocation: true\n---\nShip it.",
            ".claude/commands/deploy.md": "The command.",
            ".claude/skills/lore/SKILL.md": "---\nuser-invocable: false\n---\n# Old ways\n\nMore.",
        }
    )
    project.run(prompt="/deploy")
    assert "Ship it." in prompt(project) and "deploy" not in project.system and "SKILL.md): Old ways" in project.system
    project.run(prompt="/lore")
    assert prompt(project) == "/lore" and "no command /lore" in project.notices


def test_a_denied_skill_is_not_offered_to_the_model(project):
    project.write({f".claude/skills/{name}/SKILL.md": "Do it." for name in ("ship", "tidy")})
    project.write({".claude/settings.json": {"permissions": {"deny": ["Skill(ship *)"]}}})
    project.run()
    assert "- tidy" in project.system and "- ship" not in project.system


def test_the_scripts_of_a_linked_personal_skill_run(project):
    project.write({"~/dots/tidy/SKILL.md": "Tidy.", "~/dots/tidy/run.sh": "echo tidied", "~/.claude/skills/x": ""})
    (project.home / ".claude/skills/tidy").symlink_to(project.home / "dots/tidy")
    project.run(shell(f"sh {project.home}/dots/tidy/run.sh"))
    assert f"{project.home}/dots/tidy/SKILL.md" in project.system and project.results == ["tidied"]


def test_a_subfolders_skills_are_listed_once_a_file_there_is_touched(project):
    project.write({"web/.claude/skills/lint/SKILL.md": "Lint the pages.", "web/src/a.js": ""})
    project.run(call("list_files"), call("read_file", path="web/src/a.js"))
    told = [
        "lint (web/.claude/skills/lint/SKILL.md): Lint the pages." in str(r) for r in project.scripted.provider.requests
    ]
    assert told == [False, False, True]


def test_skills_past_the_limits_are_refused_in_words(project):
    project.write({f".agents/skills/s{n:03}/SKILL.md": "word " * 200 for n in range(MAX_FILES + 2)})
    project.write({".claude/skills/big/SKILL.md": "x" * 300_000})
    project.run()
    assert "holds 502, and only the first 500" in project.notices and "over 200 KB" in project.notices
    assert "s499" in project.system and "s500" not in project.system and len(project.system) < 70_000
