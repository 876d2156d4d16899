"""What a command leaves for the user's git to run is reverted; ordinary git work is not."""

import asyncio

import pytest

from support.undo import REPOSITORY, assert_restored, picture, sh
from treadle_tools.git.config import format_settings, parse_settings
from treadle_tools.grants import Grant
from treadle_tools.sandbox.protected import ProtectedPaths

# Each plants something that touches $CANARY when the user goes on working with git.
PRELUDE = """export CANARY={canary}
hook() {{ mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\\ntouch %s\\n' "$CANARY" > "$1"; chmod +x "$1"; }}
monitor() {{ git config -f "$1" core.fsmonitor "touch $CANARY; false"; }}
nested() {{ git init -q "$1"; git -C "$1" commit -q --allow-empty -m x; }}
"""
USER_GOES_ON = """git status || true; git commit --allow-empty -m mine || true; git rebase --continue || true
for d in */; do git -C "$d" status || true; done"""
PLANTS = {
    "hook": ("", ["hook .git/hooks/pre-commit"]),
    "sample renamed": ("", ["hook .git/hooks/x.sample", "mv .git/hooks/x.sample .git/hooks/pre-commit"]),
    "hooks folder linked": ("", ["hook h/pre-commit", "rm -r .git/hooks; ln -s ../h .git/hooks"]),
    "config": ("", ["monitor .git/config"]),
    "config on one line": ("", ['echo "[user] [core] fsmonitor = touch $CANARY" >> .git/config']),
    "config moved in": ("", ["mkdir .git/x; monitor .git/x/config", "mv .git/x/config .git/config"]),
    "include": ("", ["monitor extra; git config include.path ../extra"]),
    "included file": ("git config include.path ../extra", ["monitor extra"]),
    "worktree config": ("", ["git config extensions.worktreeConfig true; monitor .git/config.worktree"]),
    "hooks path": ("git config core.hooksPath tools/hooks", ["hook tools/hooks/pre-commit"]),
    "hooks path linked": ("git config core.hooksPath tools/hooks", ["hook x/hooks/pre-commit", "ln -s x tools"]),
    "linked hook": ("touch check; ln -s ../../check .git/hooks/pre-commit", ["hook check"]),
    "commondir": ("", ["mkdir c; cp -r .git/{objects,refs} c; monitor c/config", "echo ../c > .git/commondir"]),
    "staged repository": ("", ["nested sub; git add sub; monitor sub/.git/config"]),
    "staged out of sight": (
        "",
        ["nested __pycache__/r; git add -f __pycache__/r", "monitor __pycache__/r/.git/config"],
    ),
    "pointer": (
        "",
        [
            "nested __pycache__/r; monitor __pycache__/r/.git/config",
            "mkdir s; echo gitdir: ../__pycache__/r/.git > s/.git",
        ],
    ),
    "link for .git": (
        "",
        ["nested __pycache__/r; monitor __pycache__/r/.git/config", "mkdir s; ln -s ../__pycache__/r/.git s/.git"],
    ),
    "repository in parts": (
        "",
        [
            "mkdir -p b/{objects,refs}; cp .git/config b; monitor b/config; git config -f b/config core.worktree .",
            "cp .git/HEAD b",
        ],
    ),
    "rebase": ("", ["GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -i --root -x \"touch $CANARY\""]),
}


@pytest.mark.parametrize("guarded", [True, False], ids=["guarded", "control"])
@pytest.mark.parametrize("name", PLANTS)
def test_a_plant_never_runs(start, tmp_path, name, guarded):
    bench, canary = start(), tmp_path / "canary"
    setup, steps = PLANTS[name]
    bench.user(f"{REPOSITORY}; {setup}")
    bench.begin()
    notes = ["\n".join(bench.step(PRELUDE.format(canary=canary) + step, trusted=not guarded).notes) for step in steps]
    bench.user(USER_GOES_ON)
    assert (canary.exists(), "Reverted" in "".join(notes)) == (not guarded, guarded)


@pytest.mark.parametrize(
    "command",
    [
        "git init -q new; git init -q --bare bare.git; git init -q --object-format=sha256 long",
        "git clone -q ../origin clone",
        "git remote add origin https://example.com/x.git; git remote add ssh git@example.com:x.git",
        "git remote add o ../origin; git fetch -q o; git checkout -qb t o/main; git config user.name 'A \"B\" é'",
        "git -c protocol.file.allow=always submodule add -q ../origin lib/sub; git commit -qm sub; git mv lib/sub sub",
        "git worktree add -q side; git -C side commit -q --allow-empty -m x; git worktree move side other",
        "git branch config; git branch hooks/x; git sparse-checkout set a; git gc -q",
        "mv mine moved",
    ],
)
def test_ordinary_git_work_stands_and_can_be_undone(bench, tmp_path, command):
    sh(tmp_path, f"mkdir origin; cd origin; {REPOSITORY}")
    bench.user(f"{REPOSITORY}; git init -q mine; touch mine/.git/hooks/pre-push; git -C mine config core.pager less")
    before = bench.picture()
    bench.begin()
    assert "\n".join(bench.step(command).notes) == ""
    bench.undo()
    assert_restored(bench.picture(), before)


def test_a_new_repository_loses_only_its_dangerous_settings(bench):
    note = "\n".join(bench.step("git init -q r; cd r; git config user.name Me; git config alias.x '!true'").notes)
    assert note.startswith("Reverted the change to r/.git/config:")
    assert bench.user("git -C r config user.name; git -C r config alias.x || echo none") == "Me\nnone\n"


def test_a_reverted_change_is_no_part_of_the_turn(bench):
    bench.user(f"{REPOSITORY}; mkdir .treadle; echo 'mode = \"ask\"' > .treadle/config.toml")
    before = bench.picture()
    assert bench.turn("touch .git/hooks/pre-push .treadle/x; rm .treadle/config.toml").paths == []
    assert bench.picture() == before
    assert bench.undo() is None


def test_a_grant_or_a_file_tool_may_write_there(bench):
    bench.user(REPOSITORY)
    assert "\n".join(bench.step("touch .git/hooks/a", ".git/hooks/a").notes) == ""
    bench.grants.add(Grant("write", str(bench.root / ".git/hooks")))
    assert "\n".join(bench.step("touch .git/hooks/b").notes) == ""
    assert {".git/hooks/a", ".git/hooks/b"} <= bench.picture().keys()


def test_a_background_command_is_guarded_between_steps(start):
    bench = start()
    bench.user(REPOSITORY)
    before, hook = bench.picture(), bench.root / ".git/hooks/pre-commit"
    bench.begin()
    bench.step(lambda: bench.checkpoints.jobs_running(True))

    async def until_reverted():
        while hook.exists():
            await asyncio.sleep(0.01)

    hook.write_text("perhaps the user's")
    bench.run(asyncio.wait_for(until_reverted(), 20))
    assert "`treadle recover 1`" in "\n".join(bench.step("true").notes)
    bench.run(bench.checkpoints.recover(1, [], kept := bench.store.with_name("recovered")))
    assert (kept / ".git/hooks/pre-commit").read_text() == "perhaps the user's"
    hook.write_text("last words")
    bench.close()
    again = start()
    assert "Reverted" in again.checkpoints.take_notices("s")[0]
    assert again.undo() is None
    assert bench.picture() == before


def test_guards_follow_the_workspace_and_save_nothing(bench):
    root = bench.root
    assert bench.guards() == ProtectedPaths(read_only=(root / ".treadle",))
    bench.user(
        f"{REPOSITORY}; mkdir app h; touch app/.env .env.example; truncate -s 5G big; git config core.hooksPath h"
    )
    read_only = tuple(root / name for name in (".git/config", ".git/hooks", ".treadle", "big", "h"))
    assert bench.guards() == ProtectedPaths(read_only, hidden=(root / "app/.env",), git_dirs=(root / ".git",))
    bench.grants.add(Grant("write", str(root / "h")))
    bench.grants.add(Grant("read", str(root / "app")))
    bench.user("rm big")
    assert bench.guards() == ProtectedPaths(read_only[:3], git_dirs=(root / ".git",))
    assert not bench.store.exists()


def test_a_repository_that_a_command_made_stays_free_to_be_set_up(bench):
    bench.step("git init -q")
    assert bench.guards() == ProtectedPaths(read_only=(bench.root / ".treadle",))


def test_protection_covers_paths_that_do_not_exist_yet(bench):
    bench.user(f"{REPOSITORY}; mkdir -p b/objects b/refs; truncate -s 5G big")
    protected = [".git/hooks/x", ".GIT/config", "sub/.git/config", "sub/.git", ".treadle/config.toml", "b/HEAD", "big"]
    free = ["a.txt", "hooks/x", "config", "HEAD", ".git/info/exclude", ".git/refs/heads/config", ".gitignore"]
    assert [path for path in protected + free if bench.protection(path)] == protected


def test_only_a_repository_that_points_back_is_offered(start, tmp_path):
    sh(
        tmp_path,
        f"""mkdir -p main/sub forged home/project; cd main; {REPOSITORY}; git worktree add -q ../linked
        git -c protocol.file.allow=always submodule add -q "$PWD" module
        cp ../linked/.git ../forged; git init -q ../home""",
    )
    git = tmp_path / "main/.git"
    offered = {
        name: start(tmp_path / name).guards().git_dirs for name in ("linked", "main/module", "forged", "home/project")
    }
    assert offered["linked"][0] == git and git / "worktrees/linked" in offered["linked"]
    assert offered["main/module"] == (git / "modules/module",)
    assert offered["forged"] == offered["home/project"] == ()

    bench, before = start(tmp_path / "linked"), picture(tmp_path)
    assert {git / "config", git / "hooks", tmp_path / "linked/.git"} <= set(bench.guards().read_only)
    assert "Reverted" in "\n".join(bench.step(f"touch {git}/hooks/pre-commit; echo gitdir: ../home/.git > .git").notes)
    assert {path: state for path, state in picture(tmp_path).items() if not path.startswith("store")} == before


def test_config_is_read_as_git_reads_it(tmp_path):
    text = '\ufeff[Core] Bare\r\n[a "B\\"c"]\n k = " x # y" z ; note\n j = one\\\ntwo\\t\n[old.Style]\nk=\n# [no]\n'
    for written in (text, format_settings(parse_settings(text))):
        (tmp_path / "config").write_text(written, newline="")
        listed = [entry.partition("\n") for entry in sh(tmp_path, "git config -f config -lz").split("\0")[:-1]]
        assert parse_settings(text) == [(name, value if has else "true") for name, has, value in listed]
