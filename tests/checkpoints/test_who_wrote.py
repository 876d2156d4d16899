"""On Linux, only what the agent's own processes changed is the agent's."""

import asyncio
import os
import sqlite3
import threading
from contextlib import closing
from functools import partial

import pytest

from support.meanwhile import DatabaseServer, play, rows_of
from support.shells import every_tier, python, until
from support.undo import REPOSITORY, picture, sh
from treadle_tools.checkpoints import saver
from treadle_tools.checkpoints.watch import Watch

VENV = "mkdir -p .venv/lib/six node_modules/x; touch .venv/pyvenv.cfg package.json; echo 0 > node_modules/x/i.js"
SEED = python(
    "import sqlite3; db = sqlite3.connect('dev.db'); db.execute(\"INSERT INTO t VALUES ('agent')\"); db.commit()"
)


@every_tier
def test_what_the_user_does_meanwhile_is_not_listed_reverted_or_undone(tmp_path, tier):
    async def scene(pair):
        mine = """echo mine > notes.md; echo mine > mine.py; rm old; git add mine.py; git commit -qm mine
            printf '#!/bin/sh' > .git/hooks/pre-push; git config core.editor vim; git remote add up ../up"""
        said = await pair.run("echo agent > a.txt", pair.meanwhile(mine), "mkdir new; touch new/f")
        assert "Reverted" not in said and ".git/config, .git/hooks/pre-push changed while a command ran" in said
        assert await pair.end() == ["a.txt", "new/f"]
        assert "notes.md" not in await pair.checkpoints.diff()
        expected = {path: state for path, state in picture(pair.root).items() if not path.startswith("new")}
        done = await pair.undo()
        assert (done.left, done.remarks()) == ({}, [])
        assert picture(pair.root) == expected | {"a.txt": (expected["a.txt"][0], b"one\n")}

    play(tmp_path, tier, f"{REPOSITORY}; echo 0 | tee notes.md old", scene)


@pytest.mark.parametrize("save", ["echo mine >> f", "cp f t; echo mine >> t; mv t f"])
@pytest.mark.parametrize("edit", ["echo agent >> f", "sed -i '$a agent' f"])
def test_a_file_that_both_write_keeps_the_users_line(tmp_path, save, edit):
    async def scene(pair):
        await pair.run(pair.meanwhile(f"sleep 0.02; {save}"), edit)
        await pair.end()
        assert ((await pair.undo()).left, pair.user("cat f")) == ({}, "0\nmine\n")
        pair.begin()
        await pair.run(edit, pair.meanwhile(save))
        assert await pair.end() == ["f"]
        assert (await pair.undo()).left == {"f": "someone else wrote it at the same time"}
        assert pair.user("cat f") == "0\nmine\nagent\nmine\n"

    play(tmp_path, "bubblewrap", "echo 0 > f", scene)


@every_tier
@pytest.mark.parametrize("inotify", [True, False], ids=["watched", "walked"])
def test_what_the_user_saves_over_a_running_commands_file_stays(tmp_path, tier, inotify, monkeypatch):
    if not inotify:
        monkeypatch.setattr(Watch, "add", lambda watch, *_: watch.close())

    async def scene(pair):
        journal = pair.checkpoints._recorder.journal
        agent = "mkdir new; echo agent | tee -a old new/{appended,replaced,again,own}; rm gone; exec 3>new/log"
        user = "echo mine | tee -a old gone new/{appended,again}; sed -i '$a mine' new/replaced"
        later = "echo agent | tee -a new/{again,own} >&3"
        await pair.run(agent, lambda: until(lambda: journal.unsettled() == ["new/log"]), pair.meanwhile(user), later)
        await pair.end()
        await pair.undo()
        kept = ["gone", "new/again", "new/appended", "new/replaced", "old"]
        assert pair.user("find * -type f | sort").split() == pair.user("grep -rl mine * | sort").split() == kept

    play(tmp_path, tier, "echo 0 | tee old gone", scene)


@every_tier
@pytest.mark.parametrize("save", ["echo mine >> new/log", "sed -i '$a mine' new/log"])
def test_a_save_while_the_command_has_the_file_open_stays(tmp_path, tier, save):
    async def scene(pair):
        agent = "mkdir new; exec 3>>new/log; echo agent | tee new/own >&3"
        await pair.run(agent, pair.meanwhile(save), lambda: asyncio.sleep(0.6))
        await pair.undo()
        assert pair.user("grep -r . new") == "new/log:agent\nnew/log:mine\n"

    play(tmp_path, tier, "true", scene)


@every_tier
def test_a_time_that_a_command_sets_later_does_not_look_like_the_user(tmp_path, tier):
    async def scene(pair):
        journal = pair.checkpoints._recorder.journal
        closed = partial(until, lambda: not journal.unsettled())
        await pair.run(
            "echo agent | tee old new", closed, python("import os; os.utime('old'); os.utime('new', (1, 1))")
        )
        assert ((await pair.undo()).left, pair.user("grep -r .")) == ({}, "old:0\n")

    play(tmp_path, tier, "echo 0 > old", scene)


@every_tier
def test_a_large_step_ends_ahead_of_its_checkpoint_and_spares_a_save_made_then(tmp_path, tier):
    async def scene(pair):
        before = picture(pair.root)
        await pair.run("true")
        busy = threading.Event()
        async with pair.checkpoints.track() as effect:
            await pair.workspace.shell.run("mkdir -p new/in; touch new/in/{1..600} brief; rm -r brief old")
            pair.checkpoints._submit(busy.wait, 20)
        assert effect.summary() == "changed 600 files, deleted 2"
        pair.user("sleep 0.02; echo mine > new/in/7")
        busy.set()
        assert await pair.end() == effect.paths
        assert list((await pair.undo()).left) == ["new/in/7"]
        pair.user("grep mine new/in/7; rm new/in/7; rmdir new/in new")
        assert picture(pair.root) == before

    play(tmp_path, tier, "mkdir old; echo 0 | tee old/{a,b}; sleep 0.05", scene)


def test_a_save_between_two_rewrites_by_one_command_is_noticed(tmp_path):
    async def scene(pair):
        await pair.run("sed -i s/0/1/ a", pair.meanwhile("echo mine >> a"), "sed -i s/1/2/ a; sed -i s/2/3/ a")
        assert list((await pair.undo()).left) == ["a"]
        assert pair.user("cat a") == "3\nmine\n"

    play(tmp_path, "landlock", "echo 0 > a; sleep 0.05", scene)


@pytest.mark.parametrize("command", ["rm a b", "echo 2 | tee c d; mv c a; mv d b"])
def test_a_save_that_the_command_goes_on_to_destroy_can_be_recovered(tmp_path, command):
    async def scene(pair):
        said = await pair.run("(sleep 0.02; echo 1) | tee -a a b", pair.meanwhile("echo mine >> a"), command)
        [recovery] = await pair.checkpoints.recoveries()
        assert f"treadle recover {recovery.id}" in said + "".join(pair.checkpoints.take_notes())
        assert await pair.checkpoints.recover(recovery.id, [], tmp_path / "back") == ["a"]
        assert (tmp_path / "back/a").read_text() == "0\n1\nmine\n"

    play(tmp_path, "landlock", "echo 0 | tee a b; sleep 0.05", scene)


def test_a_folder_that_the_agent_moves_takes_the_users_new_work_back_with_it(tmp_path):
    async def scene(pair):
        before = pair.meanwhile("sleep 0.02; echo mine | tee src/new >> src/a")
        await pair.run(before, "mv src lib; echo agent >> lib/b", pair.meanwhile("echo later > lib/later"))
        await pair.undo()
        assert pair.user("grep -r . src lib | sort").split() == [
            *("lib/later:later", "src/a:0", "src/a:mine", "src/b:0", "src/new:mine")
        ]

    play(tmp_path, "bubblewrap", "mkdir src; echo 0 | tee src/a src/b", scene)


def test_an_editor_that_polls_git_does_not_keep_a_commit_from_being_undone(tmp_path):
    async def scene(pair):
        poll = pair.meanwhile("touch -d 2020-01-0$((RANDOM % 9 + 1)) a.txt; git status")
        await pair.run("touch b; git add b", poll, "git commit -qm agent", poll)
        assert (await pair.undo()).left == {}
        assert pair.user("git log --format=%s; git status -s") == "first\n"

    play(tmp_path, "bubblewrap", REPOSITORY, scene)


@every_tier
def test_a_background_jobs_changes_are_listed_and_undone(tmp_path, tier):
    async def scene(pair):
        job = "exec 3>log; until [ -e go ]; do sleep 0.01; done; sed -i s/0/1/ a; touch new; sleep 60"
        await pair.run(job, background=True)
        pair.user("echo mine > b; touch go")
        await until((pair.root / "new").exists)
        assert await pair.end() == ["a", "log", "new"]
        [why] = (await pair.checkpoints.plan_undo()).left.values()
        assert why.endswith("has it open")
        await pair.workspace.shell.jobs["1"].stop()
        assert (await pair.undo()).left == {}
        assert pair.user("ls; cat a b") == "a\nb\ngo\n0\nmine\n"

    play(tmp_path, tier, "echo 0 | tee a b", scene)


@pytest.mark.parametrize("when", ["meanwhile", "afterwards", "never"])
@pytest.mark.parametrize("killed", [True, False], ids=["killed", "alive"])
def test_a_database_that_a_server_holds_stays_whole(tmp_path, when, killed):
    async def scene(pair):
        with DatabaseServer(pair.root) as server:
            await pair.run(SEED, lambda: when == "meanwhile" and server.insert("user"))
            await pair.end()
            if when == "afterwards":
                server.insert("user")
            if killed:
                server.kill()
                server.wait()
            done = await pair.undo()
            assert list(done.left) == ["dev.db"]
            assert rows_of(pair.root / "dev.db") == (["agent"] if when == "never" else ["agent", "user"])
            assert rows_of(done.kept_in / "dev.db") == []

    play(tmp_path, "bubblewrap", "true", scene)


def test_a_database_goes_back_with_its_journal_but_not_from_under_a_process(tmp_path):
    async def scene(pair):
        with closing(sqlite3.connect(pair.root / "dev.db")) as db:
            db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (who)")
        await pair.run(SEED[:-1] + "; import os; os._exit(0)'")
        assert "dev.db-wal" in await pair.end()
        with open(pair.root / "dev.db"):
            assert (await pair.checkpoints.plan_undo()).left == {"dev.db": f"process {os.getpid()} has it open"}
        await pair.undo(paths=["dev.db"])
        assert (pair.user("ls"), rows_of(pair.root / "dev.db")) == ("dev.db\n", [])

    play(tmp_path, "bubblewrap", "true", scene)


@every_tier
def test_changes_in_installed_packages_are_undone_and_stay_out_of_a_shared_store(tmp_path, tier):
    async def scene(pair):
        before = picture(pair.root)
        chmod = python("import os; os.fchmod(os.open('.venv/lib/b.py', os.O_RDONLY), 0o755)")
        await pair.run(f"echo x >> .venv/lib/six/a.py; {chmod}; sed -i s/0/1/ node_modules/x/i.js")
        assert await pair.end() == [".venv/lib/b.py", ".venv/lib/six/a.py", "node_modules/x/i.js"]
        assert pair.user("cat ../store/a.py; find ../store -type f -perm -100") == "0\n"
        pair.begin()
        await pair.run("""echo 2 > node_modules/x/i.js; mv .venv/lib/six .venv/lib/seven; mkdir node_modules/.cache
            mkdir -p .venv/lib/new/__pycache__; touch .venv/lib/new/{m.py,__pycache__/m.pyc}
            rmdir node_modules/.cache""")
        await pair.end()
        assert (await pair.undo()).left == (await pair.undo()).left == {}
        assert picture(pair.root) == before

    store = "mkdir ../store; echo 0 | tee ../store/{a,b}.py; ln ../store/a.py .venv/lib/six; ln ../store/b.py .venv/lib"
    play(tmp_path, tier, f"{VENV}; {store}", scene)


@pytest.mark.parametrize(
    "reinstall",
    [
        "rm -r node_modules/*; mkdir node_modules/x; echo new | tee node_modules/x/{i.js,{1..30}}",
        "touch node_modules/x/new{1..30}; echo new > node_modules/x/i.js; rm node_modules/x/{7,link}",
        "mv node_modules $TMPDIR; mkdir node_modules",
    ],
)
def test_a_reinstall_is_named_and_what_it_replaced_can_be_got_back(tmp_path, monkeypatch, reinstall):
    monkeypatch.setattr(saver, "MAX_TREE_CHANGES", 20)

    async def scene(pair):
        listing = "cd node_modules; grep -R . | sort"
        before = pair.user(listing)
        said = await pair.run(f"rm -r .venv; {reinstall}")
        assert "the earlier node_modules back with `treadle recover 1`" in said
        assert "node_modules" in await pair.end()
        assert (await pair.undo()).left == {
            "node_modules": "it was reinstalled, and `treadle recover` has what it held"
        }
        assert pair.user("cat .venv/lib/six/a.py") == "0\n"
        await pair.checkpoints.recover(1, [], tmp_path / "back")
        assert sh(tmp_path / "back", listing) == before

    edited = "echo mine | tee node_modules/x/{i.js,{1..30}}; ln -s i.js node_modules/x/link"
    play(tmp_path, "bubblewrap", f"{VENV}; echo 0 > .venv/lib/six/a.py; {edited}", scene)


def test_what_the_user_wrote_in_a_tree_that_the_turn_installed_can_be_got_back(tmp_path):
    async def scene(pair):
        await pair.run(VENV, pair.meanwhile("echo mine | tee .venv/lib/mine.py node_modules/x/i.js"))
        await pair.end()
        done = await pair.undo()
        assert pair.user("ls -A") == ""
        await pair.checkpoints.recover(done.recovery, [], tmp_path / "all")
        assert sh(tmp_path / "all", "cat .venv/lib/mine.py node_modules/x/i.js") == "mine\nmine\n"
        await pair.checkpoints.recover(done.recovery, [".venv/lib/mine.py"], tmp_path / "one")
        assert sh(tmp_path / "one", "grep -r .") == ".venv/lib/mine.py:mine\n"

    play(tmp_path, "bubblewrap", "true", scene)


def test_names_of_one_file_inside_the_workspace_stay_linked(tmp_path):
    async def scene(pair):
        assert await pair.run("echo 1 >> a; ln c brief; echo 1 >> brief; rm brief; cat b c") == "0\n1\n0\n1"
        assert await pair.end() == ["a", "b", "c"]

    play(tmp_path, "bubblewrap", "echo 0 | tee a c; ln a b", scene)


@every_tier
def test_huge_files_get_in_nobodys_way_and_come_back(tmp_path, tier):
    async def scene(pair):
        listing = "for f in $(find . -type f | sort); do echo $f $(stat -c %s $f) $(head -c 4 $f); done"
        before = pair.user(listing)
        said = await pair.run("rm gone; mv data moved; echo edit 1<>edited; echo edit 1<>vast")
        assert "--allow-write" in said and "refused a write to vast" in said and "bring back" not in said
        assert await pair.end() == ["data/big", "edited", "gone", "moved/big"]
        assert ((await pair.undo()).left, pair.user(listing)) == ({}, before)
        await pair.checkpoints.apply(await pair.checkpoints.plan_redo())
        assert pair.user("ls; head -c 4 edited") == "edited\nmoved\nvast\nedit"
        assert ((await pair.undo()).left, pair.user(listing)) == ({}, before)
        assert [proposal.title for proposal in pair.machine.asked] == ["Run"]

    files = "gone data/big edited vast"
    play(
        tmp_path,
        tier,
        f"mkdir data; echo kept | tee {files}; truncate -s 101M {files}; truncate -s 5G vast gone",
        scene,
    )


def test_changes_in_installed_packages_are_named_where_there_is_no_write_log(tmp_path):
    async def scene(pair):
        caches = "mkdir node_modules/.cache .venv/lib/six/__pycache__; touch .venv/lib/six/__pycache__/a.pyc"
        await pair.run(caches, access="unconfined")
        assert (await pair.checkpoints.end_turn()).notes == []
        pair.begin()
        await pair.run("sleep 0.02; echo 1 > node_modules/x/i.js; rm .venv/lib/six/a.py", access="unconfined")
        [note] = (await pair.checkpoints.end_turn()).notes
        assert note.startswith(".venv/lib/six, node_modules/x/i.js changed")
        assert (await pair.undo()).remarks() == ["Not covered: what changed in .venv/lib/six, node_modules/x/i.js."]

    play(tmp_path, "bubblewrap", f"{VENV}; echo 0 > .venv/lib/six/a.py; sleep 0.05", scene)


def test_a_command_outside_the_sandbox_leaves_its_changes_uncertain(tmp_path):
    async def scene(pair):
        await pair.run("touch sure")
        await pair.run("touch a", pair.meanwhile("echo mine > b"), access="unconfined")
        await pair.end()
        assert (await pair.checkpoints.plan_undo()).uncertain == ["a", "b"]
        done = await pair.undo()
        assert "treadle recover 1" in done.remarks()[-1]
        await pair.checkpoints.recover(1, ["b"], tmp_path / "back")
        assert (tmp_path / "back/b").read_text() == "mine\n"

    play(tmp_path, "bubblewrap", "true", scene)
