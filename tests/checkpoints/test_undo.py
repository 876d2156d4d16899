import asyncio
import os
import shutil

import pytest

from support.undo import DIRTY, REPOSITORY, assert_restored, picture, sh
from treadle_tools.output import ToolError


@pytest.mark.parametrize(
    "command",
    [
        "find . -mindepth 1 -delete",
        "rm -rf app",
        "git clean -qffdx",
        "git reset -q --hard",
        "git checkout -q -- .",
        "sed -i s/one/two/ a.txt; rm staged.txt; echo x > h",
        "git commit -qam second && git checkout -qb other && git stash drop -q && git gc -q --prune=now",
        "rm -rf .git && git init -q",
        "mv app other; mv nested app; rm link; mkdir link; chmod 700 .; chmod +x a.txt",
    ],
)
def test_a_dirty_repository_comes_back_exactly(bench, command):
    bench.user(DIRTY)
    before = bench.picture()
    assert bench.turn(command).paths
    after = bench.picture()
    assert bench.undo().left == {}
    assert_restored(bench.picture(), before)
    assert bench.undo() is None
    bench.redo()
    assert_restored(bench.picture(), after)
    assert bench.redo() is None
    bench.undo()
    assert_restored(bench.picture(), before)
    bench.user("git fsck")


def test_the_effect_names_files_links_and_empty_folders(bench):
    bench.user(f"{REPOSITORY}; mkdir old; touch old/1 old/2")
    bench.begin()
    effect = bench.step("rm -r old; mkdir -p new/deep empty __pycache__; touch new/deep/f; git branch b")
    assert effect.paths == [".git", "empty", "new/deep/f", "old/1", "old/2"]
    assert (effect.summary(), "\n".join(effect.notes)) == ("changed 2 files and .git, deleted 2", "")
    assert bench.step("rm new/deep/f a.txt").summary() == "deleted 2 files"
    assert bench.step("true").summary() == ""
    assert bench.end().paths == [".git", "a.txt", "empty", "new/deep", "old/1", "old/2"]


def test_a_turn_that_changes_nothing_leaves_no_entry(bench):
    bench.user(REPOSITORY)
    bench.turn("echo two > a.txt")
    bench.user("echo same > b; git add b; touch -d 2020-01-01 b")
    assert bench.turn("touch a.txt t", "rm t; git status; mkdir __pycache__").paths == []
    assert bench.undo().lines() == ['Undo turn 1, "request 1"', "  restored a.txt"]


def test_an_edit_that_keeps_size_and_time_is_seen(bench):
    bench.user("echo aaa > f; touch -d 2020-01-01 f")
    assert bench.turn("echo bbb > f; touch -d 2020-01-01 f").paths == ["f"]


def test_a_write_through_one_hard_link_restores_both_names(bench):
    bench.user("mkdir x y; echo one > x/f; ln x/f y/f")
    assert bench.turn("echo two >> x/f").paths == ["x/f", "y/f"]
    bench.undo()
    assert bench.read("y/f") == "one\n"


def test_a_write_through_a_hard_link_that_is_gone_again_is_seen(bench):
    bench.user("echo one | tee f g; ln g twin")
    bench.begin()
    assert bench.step("echo two >> twin; rm twin").paths == ["g", "twin"]
    bench.step("ln f brief; echo two >> brief; rm brief")
    assert bench.end().paths == ["f", "g", "twin"]


def test_later_edits_are_reported_and_left(bench):
    bench.user("echo 0 | tee a b c")
    bench.turn("echo agent | tee a c; mkdir d; touch d/new")
    bench.user("echo mine | tee -a a b d/mine")
    done = bench.undo()
    assert done.lines()[1:-1] == [
        "  restored c",
        "  removed  d/new",
        "  left     a: you changed it since",
        "  left     d: it holds files that stay",
    ]
    assert [bench.read(name) for name in ("a", "b", "c", "d/mine")] == ["agent\nmine\n", "0\nmine\n", "0\n", "mine\n"]
    assert (done.kept_in / "a").read_text() == "0\n"


def test_an_edit_between_steps_survives(bench):
    bench.user("echo 0 | tee a b")
    bench.begin()
    bench.step("echo agent >> a")
    bench.user("echo mine | tee -a a b")
    assert bench.step("rm a").paths == ["a"]
    assert bench.undo().lines()[1:] == ["  restored a (as far back as your own edit)"]
    assert (bench.read("a"), bench.read("b")) == ("0\nagent\nmine\n", "0\nmine\n")


def test_an_edit_after_the_preview_survives(bench):
    bench.turn("echo agent > a")
    plan = bench.run(bench.checkpoints.plan_undo())
    assert plan.summary() == "remove 1 path"
    bench.user("echo mine >> a")
    assert bench.run(bench.checkpoints.apply(plan)).summary() == "left 1 path alone"
    assert bench.read("a") == "agent\nmine\n"


def test_undo_never_writes_through_a_link_that_replaced_a_folder(bench, tmp_path):
    (tmp_path / "outside").mkdir()
    bench.user("mkdir d; echo x > d/f")
    bench.turn("rm d/f")
    bench.user("rmdir d; ln -s ../outside d")
    assert bench.undo().left == {"d/f": "its folder is now a file"}
    assert picture(tmp_path / "outside") == {}


@pytest.mark.parametrize("version", [2, 4])
def test_git_status_does_not_stand_in_the_way_of_undoing_a_commit(bench, version):
    bench.user(f"{REPOSITORY}; git update-index --index-version {version}")
    bench.turn("echo two > a.txt; git commit -qam second")
    index = (bench.root / ".git/index").read_bytes()
    bench.user("touch -d 2020-01-01 a.txt; git status; touch .git/FETCH_HEAD")
    assert (bench.root / ".git/index").read_bytes() != index
    assert bench.undo().left == {}
    assert bench.user("git log --format=%s; git status --short") == "first\n"


STATE = "git branch --show-current; git log --all --format=%s%d --decorate-refs=refs/ | sort; git status -s; git fsck"
COMMIT = "echo two > a.txt; git commit -qam second"
SWITCH = "git switch -q other"


@pytest.mark.parametrize(
    ("agent", "user", "state", "left"),
    [
        (COMMIT, "git branch keep", "main|first (main)|other (other)|second (keep)", []),
        (COMMIT, "touch b; git add b", "main|first (main)|other (other)|A  b", []),
        (COMMIT, "git gc -q", "main|first (main)|other (other)", []),
        (f"{COMMIT}; git gc -q", "git branch -qD other", "main|first (main)", []),
        (
            "git branch x; git tag -am t t",
            "git tag u; git pack-refs --all",
            "main|first (tag: u, main)|other (other)",
            [],
        ),
        (SWITCH, "git fetch -q . main:refs/remotes/o/m", "main|first (o/m, main)|other (other)", []),
        (
            COMMIT,
            "git commit -q --allow-empty -m mine",
            "main|first|mine (main)|other (other)|second| M a.txt",
            [".git/index", ".git/refs/heads/main"],
        ),
        (
            SWITCH,
            "git commit -q --allow-empty -m mine",
            "other|first (main)|mine (other)|other",
            [".git/HEAD", "a.txt"],
        ),
        ("git branch x", "git switch -q x", "x|first (x, main)|other (other)", [".git/refs/heads/x"]),
        ("git branch x", "git worktree add -q ../w x", "main|first (x, main)|other (other)", [".git/refs/heads/x"]),
    ],
)
def test_only_what_the_agent_did_in_git_goes_back(start, agent, user, state, left):
    bench = start()
    bench.user(f"{REPOSITORY}; git switch -qc other; echo o > a.txt; git commit -qam other; git switch -q main")
    bench.turn(agent)
    bench.user(user)
    assert sorted(bench.undo().left) == left
    assert bench.user(f"{{ {STATE} --no-dangling; }} 2>&1").splitlines() == state.split("|")


def test_undo_waits_for_a_git_that_holds_the_index_for_a_moment(start):
    bench = start()
    bench.user(REPOSITORY)
    bench.turn(COMMIT)
    bench.user("touch .git/index.lock; (sleep 0.2; rm .git/index.lock) >/dev/null 2>&1 &")
    assert bench.run(bench.checkpoints.plan_undo()).left == {}


def test_undo_says_that_a_remote_still_has_a_push(start):
    bench = start()
    bench.user(f"{REPOSITORY}; git init -q --bare ../far; git remote add origin ../far; git push -q origin main")
    bench.turn(f"{COMMIT}; git push -q origin main")
    assert bench.undo().remarks()[0] == "The remote still has what was pushed to origin/main."
    assert bench.user("git log -1 --format=%s main; git log -1 --format=%s origin/main") == "first\nsecond\n"


def test_a_commit_of_the_users_between_steps_is_what_a_deleted_git_folder_comes_back_as(bench):
    bench.user(REPOSITORY)
    bench.begin()
    bench.step("git branch agent")
    bench.user("git commit -q --allow-empty -m mine")
    bench.step("rm -rf .git")
    bench.undo()
    assert bench.user("git fsck; git log --format=%s") == "mine\nfirst\n"


def test_turns_go_back_one_at_a_time_or_together(bench):
    pictures = [bench.picture()]
    for number in range(4):
        bench.turn(f"echo {number} >> log; touch {number}")
        pictures.append(bench.picture())
    bench.undo()
    assert bench.picture() == pictures[3]
    assert bench.undo("other", 1) is None
    assert bench.undo("s", 2).lines()[0] == 'Undo turns 2 to 3, "request 2"'
    assert bench.picture() == pictures[1]
    bench.redo()
    assert bench.picture() == pictures[3]
    bench.turn("touch new")
    assert bench.redo() is None


def test_a_file_tool_claims_only_its_own_paths(bench, tmp_path):
    bench.begin()
    assert bench.step("mkdir -p a/b; echo x > a/b/f; echo mine > other", "a/b/f").paths == ["a/b/f"]
    outside = bench.step("echo x > ../outside", tmp_path / "outside")
    assert (outside.paths, outside.notes) == (["../outside"], [])
    bench.undo()
    assert (list(bench.picture()), (tmp_path / "outside").exists()) == (["other"], False)


def test_rebuildable_trees_are_known_by_evidence(bench):
    bench.user("""mkdir -p target venv build node_modules/x rust/target .venv/bin; touch package.json
        touch target/a.c venv/b.py venv/pyvenv.cfg build/c.sh node_modules/x/i.js
        touch rust/target/CACHEDIR.TAG .venv/pyvenv.cfg""")
    effect = bench.turn("find . -mindepth 1 -delete")
    assert "Undo can't bring back what was in" in "\n".join(effect.notes)
    assert sorted(bench.undo().left) == [".venv", "node_modules", "rust/target"]
    files = sorted(path for path, (_, content) in bench.picture().items() if content is not None)
    assert files == ["build/c.sh", "package.json", "target/a.c", "venv/b.py", "venv/pyvenv.cfg"]


def test_a_rebuildable_tree_is_removed_only_if_the_turn_made_all_of_it(bench):
    install = "mkdir -p {0}/node_modules/x; touch {0}/package.json {0}/node_modules/x/i.js"
    bench.turn(install.format("a"), install.format("b"))
    bench.user("sleep 0.02; echo mine >> b/node_modules/x/i.js; mkdir a/__pycache__; touch a/__pycache__/m.pyc")
    assert list(bench.undo().left) == ["b/node_modules"]
    assert os.listdir(bench.root) == ["b"]


def test_losing_its_evidence_does_not_make_a_trees_files_the_turns(bench):
    bench.user("mkdir node_modules; touch package.json node_modules/i.js")
    bench.turn("rm package.json; touch node_modules")
    bench.undo()
    assert sorted(bench.picture()) == ["node_modules", "node_modules/i.js", "package.json"]


def test_source_that_gains_evidence_is_still_restored(bench):
    bench.user("mkdir target; echo source > target/a.c")
    bench.turn("touch target/CACHEDIR.TAG; echo junk > target/a.c")
    bench.undo()
    assert bench.read("target/a.c") == "source\n"


def test_a_file_tool_is_covered_inside_a_rebuildable_tree(bench, start):
    bench.user("mkdir -p node_modules/x; touch package.json; echo 0 | tee node_modules/x/{a,b}")
    bench.begin()
    for name in "ab":
        assert bench.step(f"echo 1 > node_modules/x/{name}", f"node_modules/x/{name}").paths == [
            f"node_modules/x/{name}"
        ]
    bench.user("echo mine > node_modules/x/b")
    start().undo()
    assert bench.user("cat node_modules/x/*") == "0\nmine\n"


def test_deep_nesting(start):
    bench = start()
    bench.user("p=$(printf 'd/%.0s' {1..300}); mkdir -p $p; echo x > $p/f")
    before = bench.picture()
    bench.turn("rm -r d")
    bench.undo()
    assert bench.picture() == before
    bench.turn("for i in {1..30}; do n=$(printf 'x%.0s' {1..200}); mkdir $n; cd $n; done; touch f")
    assert list(bench.undo().left.values()) == ["undo doesn't know what is in it"]


@pytest.mark.parametrize(("opaque", "claimed"), [(True, ["f"]), (False, [])])
def test_a_cancelled_step_is_recorded_unless_its_command_never_began(bench, opaque, claimed):
    async def cancelled():
        async def step():
            async with bench.checkpoints.track(opaque=opaque):
                bench.user("touch f")
                task.cancel()
                await asyncio.sleep(10)

        task = asyncio.create_task(step())
        await asyncio.wait([task])
        return task.cancelled()

    assert bench.run(cancelled())
    bench.user("touch mine")
    assert bench.end().paths == claimed


def test_a_deleted_workspace_stops_writes_and_can_be_brought_back(bench):
    bench.user("mkdir d; echo x > d/f")
    before = bench.picture()
    assert bench.turn(lambda: shutil.rmtree(bench.root)).paths == ["d/f"]
    with pytest.raises(ToolError, match="no longer exists"):
        bench.step("true")
    bench.guards()
    bench.undo()
    assert bench.picture() == before
    assert bench.turn("rm d/f").paths == ["d/f"]


def test_treadles_own_folders_are_skipped_inside_the_workspace(start, tmp_path):
    root = tmp_path / "work"
    bench = start(store=root / ".local/treadle/store", skip=[root / ".local/treadle"])
    assert bench.turn("touch f .local/treadle/log").paths == ["f"]


@pytest.mark.parametrize("where", ["linked", "main/sub"])
def test_a_repository_outside_the_workspace_is_covered(start, tmp_path, where):
    sh(tmp_path, f"mkdir -p main/sub; cd main; {REPOSITORY}; git worktree add -q ../linked")
    bench, before = start(tmp_path / where), picture(tmp_path / "main")
    effect = bench.turn("touch f; git add f; git commit -qm second", "find . -mindepth 1 -delete")
    assert os.path.relpath(tmp_path / "main/.git", bench.root) in effect.paths
    bench.close()
    assert start(tmp_path / where).undo().left == {}
    assert_restored(picture(tmp_path / "main"), before)
    assert bench.user("git log --format=%s; git status --short") == "first\n"
