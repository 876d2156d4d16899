"""What an agent finds in a private copy, and what it can't reach from one."""

import os

import pytest

from support.projects import commit_all, contents, git, node_project, only_tier, python_project
from support.server import call, shell
from support.shells import every_tier, write
from treadle.config.state_dirs import StateDirs
from treadle.events import CallFinished
from treadle.session import drafts


def in_draft(scripted, *calls, **options):
    """The calls' results, and the draft's changes."""
    result = scripted.run(*calls, draft=True, **options)
    return scripted.events(CallFinished), drafts.load(StateDirs(scripted.root), result.draft).copy.changes()


@every_tier
def test_it_runs_its_own_code_and_leaves_the_workspace_alone(scripted, monkeypatch, tier):
    only_tier(monkeypatch, tier)
    root = scripted.root
    check = python_project(root)
    write(root / "uncommitted", "here")
    before = contents(root), git(root, "log")
    results, changes = in_draft(
        scripted,
        call("edit_file", path=f"{root}/src/calc/__init__.py", old_string="0", new_string="42"),
        shell(f"{check} && grep here uncommitted && git mv tests checks && git commit -qam Move && git log --oneline"),
        shell(f"pwd; touch '{root}/made' '{root}/.venv/made' .venv/pyvenv.cfg; echo >> .venv/pyvenv.cfg; true"),
    )
    assert [result.outcome for result in results] == ["ok"] * 3, results
    assert results[2].text.startswith(str(root)) == (tier != "landlock")
    assert {"src/calc/__init__.py", "checks/test_calc.py", "tests/test_calc.py"} <= set(changes.paths)
    assert (contents(root), git(root, "log")) == before


@every_tier
def test_file_tools_read_dependencies_and_never_write_the_users(scripted, monkeypatch, tier):
    only_tier(monkeypatch, tier)
    node_project(scripted.root)
    before = contents(scripted.root)
    path = "node_modules/greeting/index.js"
    calls = [call("read_file", path=path), call("edit_file", path=path, old_string="hello", new_string="bye")]
    results, _ = in_draft(scripted, *calls, allow_write=(scripted.root.parent,))
    assert "hello" in results[0].text and results[1].is_error and contents(scripted.root) == before


@pytest.mark.linux
def test_file_tools_see_what_commands_did_to_dependencies(scripted):
    node_project(scripted.root)
    path = "node_modules/greeting/index.js"
    results, changes = in_draft(scripted, shell(f"echo patched > {path}"), call("read_file", path=path))
    assert results[1].text.strip() == "patched" and [change.path for change in changes.dependencies] == [path]
    assert not scripted.saw("Undo can't bring back")


@every_tier
def test_secrets_stay_secret(scripted, monkeypatch, tier):
    only_tier(monkeypatch, tier)
    write(scripted.root / ".gitignore", "data\n")
    commit_all(scripted.root)
    for folder in ("", "data/"):
        write(scripted.root / f"{folder}.env", f"API_TOKEN=canary-{len(folder)}-4f9a8b7c6d5e\n")
    with (scripted.root / "data/large").open("wb") as file:
        file.truncate(65 << 20)
    _, changes = in_draft(scripted, shell("cat .env data/.env"), call("read_file", path=f"{scripted.root}/.env"))
    assert not scripted.saw("4f9a8b7c6d5e") and not changes


@pytest.mark.linux
def test_a_large_ignored_folder_is_shared_not_copied(scripted):
    write(scripted.root / ".gitignore", "data\n")
    with write(scripted.root / "data/large").open("wb") as file:
        file.truncate(1 << 30)
    results, changes = in_draft(scripted, shell("stat -c %s data/large; echo new > data/new"))
    assert str(1 << 30) in results[0].text and [change.path for change in changes.dependencies] == ["data/new"]
    assert sum(path.lstat().st_size for path in StateDirs(scripted.root).copies.rglob("*")) < 10 << 20


@pytest.mark.parametrize("tier", ["bubblewrap", "landlock"])
def test_a_linked_worktree_gets_a_repository_of_its_own(scripted, monkeypatch, tier):
    only_tier(monkeypatch, tier)
    main = scripted.root
    write(main / "a")
    commit_all(main)
    scripted.root = main.with_name("linked")
    git(main, "worktree", "add", "-qb", "side", scripted.root)
    results, changes = in_draft(scripted, shell("git mv a b && git commit -qm Move && git log --format=%s%d"))
    assert "Move (HEAD -> side)" in results[0].text and changes.paths == ["a", "b"]
    assert git(main, "log", "--all", "--format=%s") == "Start\n"


@every_tier
def test_hidden_paths_stay_hidden(scripted, monkeypatch, tier):
    only_tier(monkeypatch, tier)
    write(scripted.root / "private/plans", "canary-7d1e")
    results, changes = in_draft(
        scripted,
        call("read_file", path="private/plans"),
        shell("cat private/plans", access="read"),
        hide=("/private/",),
    )
    assert all(result.is_error for result in results) and not scripted.saw("canary-7d1e") and not changes


def test_a_command_outside_the_sandbox_starts_in_the_copy(scripted):
    _, changes = in_draft(scripted, shell("touch made", access="unconfined"), allow_unconfined=("touch made",))
    assert changes.paths == ["made"] and contents(scripted.root) == {}


@every_tier
@pytest.mark.parametrize("pattern", ["data", "data/private"])
def test_sharing_a_large_folder_shows_nothing_hidden(scripted, monkeypatch, tier, pattern):
    only_tier(monkeypatch, tier)
    write(scripted.root / ".gitignore", "data\n")
    write(scripted.root / "data/private/plans", "canary-7d1e")
    with write(scripted.root / "data/open/large").open("wb") as file:
        file.truncate(1 << 30)
    calls = [call("read_file", path="data/private/plans"), shell("cat data/private/plans", access="read")]
    results, _ = in_draft(scripted, *calls, shell("ls data/open/large"), hide=(pattern,))
    assert [result.is_error for result in results] == [True, True, pattern == "data"] and not scripted.saw(
        "canary-7d1e"
    )
    assert sum(path.lstat().st_size for path in StateDirs(scripted.root).copies.rglob("*")) < 10 << 20


@pytest.mark.parametrize("umask", [0o022, 0o077])
def test_modes_are_copied_whatever_the_umask(scripted, umask):
    modes = {"shared": 0o666, "plain": 0o644, "program": 0o755, "fixed": 0o400}
    for name, mode in modes.items():
        write(scripted.root / name, name).chmod(mode)
    usual = os.umask(umask)
    try:
        draft = drafts.load(StateDirs(scripted.root), scripted.run(draft=True).draft)
    finally:
        os.umask(usual)
    assert {path.name: path.stat().st_mode & 0o777 for path in draft.copy.tree.iterdir()} == modes
    assert not draft.copy.changes()
