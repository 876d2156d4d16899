"""Git does its ordinary work in the sandbox with no approval, and is never left halfway."""

import shlex
import shutil
import sys

import pytest

from support.meanwhile import play
from support.shells import every_tier, lacks_tier, write
from support.undo import REPOSITORY, assert_restored, picture
from treadle_tools.checkpoints import saver
from treadle_tools.grants import Grant

ORIGIN = f"{REPOSITORY}; git branch x; mkdir vendor; git clone -q --bare . vendor/o.git; git branch -D x"
MATE = "git switch -qc mate; {}; echo mate > a.txt; git add -A; git commit -qm mate; git switch -q main"
HUSKY = "mkdir .husky; echo 'exit 0' > .husky/pre-commit; chmod +x .husky/*; git config core.hooksPath .husky"
WHERE = "git branch --show-current; git status -s"


@every_tier
def test_remotes_upstreams_renames_submodules_and_worktrees_work_and_are_undone(tmp_path, tier):
    async def scene(pair):
        before = picture(pair.root)
        said = await pair.run("""set -e; git remote add origin vendor/o.git; git fetch -q origin
            git checkout -qb x origin/x; git branch -m y; git config user.name 'A é'
            git -c protocol.file.allow=always submodule -q add "$PWD/vendor/o.git" lib; git commit -qm lib
            git submodule -q deinit lib; git submodule -q update --init; git worktree add -q side
            git rev-parse --abbrev-ref 'y@{u}'; ls lib side""")
        assert said.split() == ["origin/x", "lib:", "a.txt", "side:", "a.txt", "lib"], said
        assert await pair.run("git remote remove origin; git -C lib config pull.ff only") == "[no output]"
        await pair.end()
        diff = await pair.checkpoints.diff()
        assert "Changed .git: switched from branch main to branch y\n" in diff and " lib\n" in diff
        assert (await pair.undo()).left == {}
        assert_restored(picture(pair.root), before)

    play(tmp_path, tier, ORIGIN, scene)


@every_tier
def test_a_setting_that_runs_a_program_is_not_there_even_for_a_moment(tmp_path, tier):
    async def scene(pair):
        def check():
            assert "canary" not in (pair.root / ".git/config").read_text()

        attempts = [
            "git config core.fsmonitor canary",
            "git config user.name Me; printf '[core]\\npager = canary\\n' >> .git/config",
            "cp .git/config c; git config -f c alias.x '!canary'; mv c .git/config",
            "cp .git/config .git/config.lock; exec 3>>.git/config.lock; mv .git/config{.lock,}; echo '[a]canary' >&3",
        ]
        said = await pair.run(*(part for attempt in attempts for part in (attempt, check)))
        assert "refused to save core.fsmonitor in .git/config" in said
        assert pair.user("git config user.name") == "Me\n"

    play(tmp_path, tier, REPOSITORY, scene)


@every_tier
def test_a_branch_with_other_hooks_and_huge_files_is_switched_to_and_merged(tmp_path, tier):
    async def scene(pair):
        assert await pair.run(f"git switch -q mate; {WHERE}; git switch -q main") == "mate"
        assert await pair.run(f"git merge -q mate; {WHERE}; cat .husky/pre-commit") == "main\n# mate"
        assert pair.user("cat .husky/pre-commit; ls") == "# mate\na.txt\n"
        assert (await pair.undo()).left == {}
        assert pair.user(f"{WHERE}; stat -c %s big") == f"main\n{101 * 2**20}\n"

    huge = "truncate -s 101M big; git -c core.compression=1 add -A; git commit -qm hooks"
    mate = MATE.format("echo '# mate' > .husky/pre-commit; mv big ..; git rm -q big").removesuffix("git switch -q main")
    play(tmp_path, tier, f"{REPOSITORY}; {HUSKY}; {huge}; {mate} git switch -q main; git gc -q", scene)


@every_tier
def test_a_hook_that_the_agent_wrote_stays_out_even_if_git_checks_it_out(tmp_path, tier):
    async def scene(pair):
        await pair.run("echo canary > .husky/pre-commit; echo canary > .husky/pre-push")
        await pair.run("""blob=$(echo canary | git hash-object -w --stdin); export GIT_INDEX_FILE=$TMPDIR/index
            git read-tree HEAD; git update-index --cacheinfo 100755,$blob,.husky/pre-commit
            git update-index --cacheinfo 100644,$blob,a.txt
            git branch bad $(git commit-tree -m x $(git write-tree))""")
        assert "has been taken back" in await pair.run("git switch -q bad")
        pair.user("git gc -q")
        assert "has been taken back" in await pair.run("git switch -q bad")
        assert pair.user(f"{WHERE}; cat .husky/* a.txt") == "main\nexit 0\none\n"

    play(tmp_path, tier, f"{REPOSITORY}; {HUSKY}; git add -A; git commit -qm hooks", scene)


@pytest.mark.parametrize("packed", ["true", "git gc -q"])
def test_a_teammates_hook_still_passes_once_the_agent_has_repacked_it(tmp_path, packed):
    async def scene(pair):
        await pair.run("git commit -q --allow-empty -m agent; git gc -q")
        assert await pair.run(f"git switch -q mate; {WHERE}") == "mate"

    mate = MATE.format("echo '# mate' > .husky/pre-commit")
    play(tmp_path, "bubblewrap", f"{REPOSITORY}; {HUSKY}; git add -A; git commit -qm hooks; {mate}; {packed}", scene)


@every_tier
@pytest.mark.parametrize("command", ["git switch -q mate && git commit -qam x", "git stash -q"])
def test_git_that_is_stopped_halfway_is_taken_back(tmp_path, tier, command):
    async def scene(pair):
        pair.machine.allow = False
        pair.machine.grants.add(Grant("commands"))
        before = picture(pair.root.parent)
        said = await pair.run(command)
        assert "doesn't let git change" in said and "has been taken back." in said
        assert_restored(picture(pair.root.parent), before)

    setup = f"mkdir app; echo 0 | tee app/f > b; {REPOSITORY}; {MATE.format('echo 1 > app/f')}; echo 1 | tee b > app/g"
    play(tmp_path, tier, f"{setup}; git add app/g", scene, root="app")


@every_tier
def test_a_worktree_that_the_sandbox_hides_stays_registered_and_keeps_its_commits(tmp_path, tier):
    async def scene(pair):
        theirs = pair.meanwhile("cd ../other; git commit -q --allow-empty -m theirs")
        await pair.run("git worktree prune; git commit -q --allow-empty -m agent", theirs)
        assert (await pair.undo()).left == {}
        assert pair.user("git log --format=%s; git -C ../other log --format=%s") == "first\ntheirs\nfirst\n"

    play(tmp_path, tier, f"{REPOSITORY}; git worktree add -q ../other", scene)


@every_tier
def test_git_lfs_works(tmp_path, tier):
    if not shutil.which("git-lfs"):
        lacks_tier("git-lfs is not installed")

    async def scene(pair):
        said = await pair.run("""set -e; git lfs install --local; git lfs track '*.bin'; echo data > a.bin
            git add -A; git commit -qm lfs; git switch -qc x HEAD~; git switch -q main; git lfs ls-files -n""")
        assert said.splitlines() == ["Updated Git hooks.", "Git LFS initialized.", 'Tracking "*.bin"', "a.bin"]
        assert pair.user("git lfs update; cat a.bin; touch -d 2020-01-01 a.bin") == "Updated Git hooks.\ndata\n"
        assert await pair.run("git status -s", access="read") == "[no output]"

    play(tmp_path, tier, REPOSITORY, scene)


@pytest.mark.parametrize("tier", ["bubblewrap", "landlock"])
def test_a_granted_project_is_covered_and_its_hooks_stay_guarded(tmp_path, tier):
    async def scene(pair):
        for folder in (pair.root.parent, pair.machine.home / "plain"):
            pair.machine.grants.add(Grant("write", str(folder)))
        await pair.run("echo 1 | tee f ../lib/f ../../plain/f; echo canary > ../.git/hooks/pre-push")
        assert await pair.end() == ["../../plain/f", "../lib/f", "f"]
        assert (await pair.undo()).remarks() == []
        assert pair.user("cat f ../lib/f; ls ../../plain; test ! -e ../.git/hooks/pre-push") == "0\n0\n"

    play(tmp_path, tier, f"mkdir app lib ../plain; echo 0 | tee app/f lib/f; {REPOSITORY}", scene, root="app")


@every_tier
def test_a_granted_folder_outside_any_repository_is_undone_until_too_much_changes(tmp_path, tier, monkeypatch):
    monkeypatch.setattr(saver, "MAX_TREE_CHANGES", 20)

    async def scene(pair):
        plain = pair.machine.home / "plain"
        pair.machine.grants.add(Grant("write", str(plain)))
        agent = "cd ../plain; echo 1 | tee -a edited both; rm gone; mv in out; mkdir -p new/deep; touch new/deep/f"
        await pair.run(agent, pair.meanwhile("echo mine > ../plain/mine"))
        async with pair.checkpoints.track(plain / "by/tool"):
            write(plain / "by/tool", "1")
        await pair.end()
        pair.user("echo mine > ../plain/both")
        assert (await pair.undo()).left == {f"{plain}/both": "you changed it since"}
        assert pair.user("cd ../plain; ls; grep -r . | sort").split() == [
            *("both", "edited", "gone", "in", "mine"),
            *("both:mine", "edited:0", "gone:0", "in/f:0", "mine:mine"),
        ]
        pair.begin()
        assert "Undo doesn't cover what changes in" in await pair.run("touch f ../plain/{1..30}")
        assert await pair.end() == ["f"]
        assert (await pair.undo()).remarks() == [f"Not covered: what changed in {plain}."]

    play(tmp_path, tier, "mkdir -p ../plain/in; echo 0 | tee ../plain/{edited,both,gone,in/f}", scene)


@pytest.mark.parametrize("granted", ["other", "other/lib"])
def test_undos_cover_opens_no_more_than_a_grant_does_and_for_no_longer(tmp_path, granted):
    async def scene(pair):
        machine = pair.machine
        machine.allow = False
        machine.grants.add(Grant("commands"))
        machine.grants.add(grant := Grant("write", str(machine.home / granted)))
        await pair.run("echo 1 > ../other/lib/f; touch ../other/.git/first")
        assert (machine.home / "other/.git/first").exists() == (granted == "other")
        machine.grants.remove(grant)
        before = picture(machine.home / "other")
        await pair.run("echo 2 > ../other/lib/f; touch ../other/.git/second")
        assert picture(machine.home / "other") == before
        await pair.undo()
        assert pair.user("cat ../other/lib/f") == "0\n"

    play(tmp_path, "bubblewrap", f"mkdir -p ../other/lib; cd ../other; echo 0 > lib/f; {REPOSITORY}", scene)


@every_tier
def test_the_users_global_hooks_filters_and_ignores_apply(tmp_path, tier):
    async def scene(pair):
        assert await pair.run("git status -s", access="read") == "?? .gitattributes\n?? f.up"
        assert await pair.run("git add -A; git commit -qm x; git show HEAD:f.up") == "global hook\nTEXT"

    setup = f"""{REPOSITORY}; echo '*.up filter=up' > .gitattributes; echo text | tee f.up > junk; cd ..
        mkdir -p .githooks .tools .config/git; echo junk > .config/git/ignore
        printf '#!/bin/sh\\necho global hook' > .githooks/pre-commit; printf '#!/bin/sh\\ntr a-z A-Z' > .tools/up
        chmod +x .githooks/* .tools/*
        printf '[core]\\nhooksPath=~/.githooks\\n[filter "up"]\\nclean=~/.tools/up' >> .gitconfig"""
    play(tmp_path, tier, setup, scene)


@every_tier
def test_pytest_runs_in_a_command_that_only_reads(tmp_path, tier):
    async def scene(pair):
        command = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {shlex.quote(sys.executable)} -m pytest -q -W error"
        assert "1 passed in" in await pair.run(command, access="read")

    play(tmp_path, tier, "echo 'def test(): pass' > test_x.py", scene)
