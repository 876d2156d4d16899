import asyncio
import os
import subprocess

import pytest

from support.server import call
from treadle import Decision
from treadle.events import Presented

AUTHOR = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]


@pytest.fixture
def git(scripted):
    def git(*arguments):
        subprocess.run(["git", *AUTHOR, *arguments], cwd=scripted.root, check=True, capture_output=True)

    git("init", "-b", "main")
    (scripted.root / "a.py").write_text("first\n")
    git("add", ".")
    git("commit", "-m", "Start here")
    return git


def first_words(scripted):
    return "\n".join(block["text"] for block in scripted.provider.requests[-1].messages[0]["content"])


def test_the_first_message_says_where_the_model_is_and_the_system_prompt_does_not(scripted, git, monkeypatch):
    monkeypatch.setattr("treadle.features.surroundings._GIT_SECONDS", 20)
    (scripted.root / "a.py").write_text("second\n")
    (scripted.root / ".env").write_text("API_KEY=made-up-0123456789abcdef\n")
    (scripted.root / "new").mkdir()
    (scripted.root / "new/.env").write_text("API_KEY=made-up-fedcba9876543210\n")
    scripted.run(call("list_files"))
    assert scripted.provider.requests[-1].messages[-1]["content"][-1]["text"].endswith(": new/.env.\n</treadle>")
    words = first_words(scripted)
    for fact in (f"repository: {scripted.root}", "Branch: main", " M a.py", "Start here", ": .env.", "Nobody is here"):
        assert fact in words
    assert scripted.root.name not in scripted.provider.requests[0].system


def test_asking_git_runs_nothing_that_the_repository_names(scripted, git, tmp_path, monkeypatch):
    monkeypatch.setattr("treadle.features.surroundings._GIT_SECONDS", 20)
    canary = tmp_path / "canary"
    (scripted.root / ".git/info/attributes").write_text("*.py filter=a.b\n*.txt filter=c\n")
    for key in ("core.fsmonitor", "filter.a.b.clean", "filter.c.process", "core.pager"):
        git("config", key, f"touch '{canary}'")
    (hook := scripted.root / ".git/hooks/post-index-change").write_text(f"#!/bin/sh\ntouch '{canary}'\n")
    hook.chmod(0o755)
    os.utime(scripted.root / "a.py", (1, 1))
    scripted.run(mode="read-only")
    assert "Nothing is uncommitted" in first_words(scripted) and not canary.exists()


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ("", {"unsaved", "untracked"}),
        ("look at the locking", {"unsaved", "untracked"}),
        ("main", {"second", "third"}),
        ("topic", {"second", "third"}),
        ("other", {"elsewhere"}),
        ("HEAD~1", {"second"}),
        ("HEAD~1..", {"third"}),
        ("\n\n@@ -1 +1 @@\n+piped", {"piped"}),
    ],
)
def test_a_review_is_given_the_change_that_was_named(scripted, git, arguments, shown):
    for branch, words in (("other", ["elsewhere"]), ("topic", ["second", "third"])):
        git("switch", "-c", branch, "main")
        for word in words:
            (scripted.root / word).write_text(f"{word}\n")
            git("add", ".")
            git("commit", "-m", "More")
    (scripted.root / "a.py").write_text("unsaved\n")
    (scripted.root / "new é.py").write_text("untracked\n")
    scripted.run(prompt=f"/review {arguments}")
    lines = first_words(scripted).split("\n")
    assert {line[1:] for line in lines if line.startswith("+") and not line.startswith("+++")} == shown


def test_a_reviewer_has_a_fresh_context_and_cannot_write(scripted, git):
    (scripted.root / "a.py").write_text("second\n")
    scripted.script(call("write_file", path="b", content="x"), "a.py:1 is wrong.", agent={"id": "review"})

    async def session():
        async with scripted.harness() as harness:
            return [await harness.run_turn(text) for text in ("Earlier words", "/review", "Mend it")]

    _, review, _ = asyncio.run(session())
    assert (review.status, review.answer, review.steps, review.changed) == ("done", "a.py:1 is wrong.", 2, [])
    assert [event.text for event in scripted.events(Presented)] == [review.answer]
    requests = list(map(str, scripted.provider.requests))
    assert "Earlier words" not in requests[1] and review.answer in requests[3]


@pytest.mark.parametrize(("arguments", "why"), [("", "nothing to review"), ("mian", "no branch, commit or file")])
def test_a_review_of_nothing_costs_nothing(scripted, git, arguments, why):
    result = scripted.run(prompt=f"/review {arguments}")
    assert (result.status, scripted.provider.requests) == ("error", []) and why in result.reason


def test_a_review_from_a_subfolder_covers_the_whole_repository(treadle, server, git):
    treadle.write("new.py", "untracked\n")
    treadle.workspace = treadle.write("app/main.py", "").parent
    assert treadle.run("-p", "/review").stdout == "Done.\n" and server.saw("+untracked")


def test_init_drafts_instructions_and_its_verify_command_needs_a_yes_even_in_auto_mode(scripted):
    config = call("write_file", path=".treadle/config.toml", content='verify = "make test"\n')
    instructions = call("write_file", path="AGENTS.md", content="Run `make test`.\n")
    result = scripted.run([instructions, config], prompt="/init in French", decisions=[Decision(True)])
    assert "Write AGENTS.md" in first_words(scripted) and "in French" in first_words(scripted)
    assert [proposal.path for proposal in scripted.person.proposals] == [".treadle/config.toml"]
    assert result.changed == [".treadle/config.toml", "AGENTS.md"]
