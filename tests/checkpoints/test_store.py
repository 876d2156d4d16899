"""Crashes, other processes, limits and a machine that says no."""

import asyncio
import errno
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from support.command import wait_for
from support.undo import REPOSITORY, Bench
from treadle_tools.checkpoints import checkpoints, prune, snapshot, tree
from treadle_tools.checkpoints.store import Store
from treadle_tools.grants import Grant
from treadle_tools.output import ToolError

KILLED = """
import os, sys
from pathlib import Path
from support.undo import Bench
bench = Bench(Path(sys.argv[1]), Path(sys.argv[2]))
bench.begin()
bench.step(sys.argv[3])
bench.step(sys.argv[4])
os.kill(os.getpid(), 9)
"""


def killed_in(bench, *commands):
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run([sys.executable, "-P", "-c", KILLED, bench.root, bench.store, *commands], env=environment)
    assert done.returncode == -9


def test_a_turn_killed_in_the_middle_of_a_command_is_undone(start):
    bench = start()
    bench.user(f"{REPOSITORY}; echo b > b")
    before = bench.picture()
    killed_in(bench, "rm b", "echo x > a.txt; touch new .git/hooks/pre-push; kill -9 $PPID")
    assert bench.run(bench.checkpoints.changed("s")) == ["a.txt", "b", "new"]
    assert "Reverted the change to .git/hooks/pre-push" in bench.checkpoints.take_notices("s")[0]
    bench.undo()
    assert bench.picture() == before


@pytest.mark.parametrize("last", ["echo agent > a; kill -9 $PPID", "echo agent > a"], ids=["in a step", "between"])
def test_edits_made_after_a_kill_are_the_users(start, last):
    bench = start()
    bench.user(f"{REPOSITORY}; echo 0 | tee a b")
    killed_in(bench, "true", last)
    bench.user("sleep 0.3; echo mine | tee b c .git/hooks/pre-push")
    bench.undo()
    assert bench.user("cat a b c .git/hooks/pre-push") == "0\nmine\nmine\nmine\n"


def test_two_treadles_keep_their_changes_apart(bench, start):
    other = start()
    other.session = "other"
    other.begin()

    def command():
        bench.user("touch first")
        with ThreadPoolExecutor() as thread:
            assert thread.submit(other.step, "touch theirs", "theirs").result().paths == ["theirs"]
        bench.user("touch second")

    assert bench.turn(command).paths == ["first", "second"]
    assert other.end().paths == ["theirs"]
    stale = bench.run(bench.checkpoints.plan_undo("s"))
    other.undo("s")
    assert list(bench.picture()) == ["theirs"]
    with pytest.raises(ToolError, match="Another Treadle"):
        bench.run(bench.checkpoints.apply(stale))


def test_what_a_background_command_may_have_done_is_recoverable_but_never_forced(bench):
    bench.user("echo 0 | tee deleted edited later")
    bench.begin()
    bench.step(lambda: bench.checkpoints.jobs_running(True))
    bench.user("rm deleted; echo whose > edited")
    assert bench.end().paths == ["deleted"]
    done = bench.undo()
    assert done.left == {"edited": "it changed outside any step, so it may be yours"}
    assert bench.user(f"cat deleted edited {done.kept_in}/edited") == "0\nwhose\n0\n"


def test_a_session_is_diffed_exported_and_told(bench, start, tmp_path):
    run, mine = bench.run, bench.checkpoints
    assert (run(mine.diff()), run(mine.changed("s")), mine.take_notices("s"), bench.undo()) == ("", [], [], None)
    assert not bench.store.exists()
    bench.user(f"{REPOSITORY}; echo 'PRIVATE KEY' | tee .env k.pem; mkdir __pycache__; echo 0 > b")
    start_picture = {
        path: state for path, state in bench.picture().items() if path not in (".env", "k.pem", "__pycache__")
    }
    bench.turn("echo two > a.txt; rm k.pem")
    bench.user("echo mine > b; touch c")
    bench.turn("echo K=canary > .env; chmod 755 a.txt; git branch x; mkdir d")
    assert run(mine.diff()).splitlines() == [
        "Changed .env: a secret file, not shown",
        "Changed a.txt: mode 644 to 755",
        "Created d: a folder",
        f"Changed .git: branch x created at {(commit := bench.user('git log --oneline'))[:7]}",
        f"  at {commit.strip()}",
    ]
    assert "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-one\n+two\n" in run(mine.diff("s"))
    assert run(mine.changed("s")) == [".env", ".git", "a.txt", "d", "k.pem"]
    run(mine.export_start("s", tmp_path / "task"))
    assert start(tmp_path / "task").picture() == start_picture

    start().undo()
    [notice] = mine.take_notices("s")
    assert notice.startswith('The user undid the file changes of turn 2, "request 2". Restored: .env, .git/, a.txt.')
    assert mine.take_notices("s") == []
    assert run(mine.changed("s")) == ["a.txt", "k.pem"]


def test_a_file_too_large_to_save_needs_a_grant_unless_the_turn_made_it(bench):
    bench.user("truncate -s 5G big")
    assert bench.unsaved() == [bench.root / "big"]
    bench.begin()
    bench.step("truncate -s 1G output")
    assert (bench.unsaved(), bench.protection("output")) == ([bench.root / "big"], None)
    bench.grants.add(Grant("write", str(bench.root / "big")))
    assert bench.unsaved() == []
    assert "can't bring back what was in big" in "\n".join(bench.step("mv big moved").notes)
    assert sorted(bench.undo().left) == ["big", "moved"]
    assert os.listdir(bench.root) == ["moved"]


@pytest.mark.parametrize("links", [True, False], ids=["linked", "copied"])
def test_large_packs_survive_deletion(start, monkeypatch, links):
    monkeypatch.setattr(snapshot, "LINK_OVER_BYTES", 100_000)
    for module in (tree, snapshot):
        monkeypatch.setattr(module, "MAX_FILE_BYTES", 200_000)
    if not links:
        monkeypatch.setattr(Store, "link", lambda *_: None)
    bench = start(max_bytes=2**20 if links else 2**24)
    bench.user(f"{REPOSITORY}; head -c 2500000 /dev/urandom > r; git add r; git commit -qm r; git gc -q; rm r")
    before = bench.picture()
    assert bench.unsaved() == []
    bench.turn("rm -rf .git")
    bench.undo()
    assert bench.picture() == before


def test_when_room_runs_out_it_is_the_data_that_is_protected_instead(start):
    bench = start(max_bytes=2**20)
    bench.user("mkdir -p data src; echo x > src/main.c")
    for number in range(400):
        (bench.root / f"data/{number}").write_bytes(os.urandom(5000))
    assert bench.unsaved() == [bench.root / "data"]
    assert bench.root / "data" in bench.guards().read_only
    bench.turn("echo y > src/main.c")
    bench.undo()
    assert bench.read("src/main.c") == "x\n"


def test_the_store_prunes_its_oldest_turns(start, tmp_path):
    bench = start(max_bytes=2**20)
    for _ in range(20):
        before = bench.picture()
        bench.turn("head -c 150000 /dev/urandom > f")
    bench.undo()
    assert bench.picture() == before
    with pytest.raises(ToolError, match="dropped to save space"):
        bench.undo("s", 1)
    bench.close()
    assert (bench.store / "store.db").stat().st_size <= 2**20


def test_the_number_of_turns_is_capped(start, monkeypatch):
    monkeypatch.setattr(prune, "MAX_TURNS", 4)
    bench = start()
    for number in range(9):
        bench.turn(f"echo {number} > f")
    assert len(list(iter(bench.undo, None))) == 3
    assert bench.read("f") == "5\n"


def test_a_full_disk_stops_the_next_write_and_loses_nothing(start):
    bench = start()
    bench.user(f"{REPOSITORY}; head -c 50000 /dev/urandom > f")
    before = bench.picture()
    bench.turn("true")
    database = bench.checkpoints._recorder.store.db
    pages = database.execute("PRAGMA page_count").fetchone()[0]
    database.execute(f"PRAGMA max_page_count = {pages + 10}")
    bench.begin()
    effect = bench.step("head -c 500000 /dev/urandom > f; touch .git/hooks/pre-push")
    assert effect.paths == ["f"] and "Reverted" in "\n".join(effect.notes)
    with pytest.raises(ToolError, match=r"disk is full.* Free some space"):
        bench.step("touch never")
    bench.undo()
    assert bench.picture() == before


def test_an_undo_that_ran_out_of_space_can_be_tried_again(start, monkeypatch):
    bench = start()
    bench.user(REPOSITORY)
    before = bench.picture()
    bench.turn("find . -mindepth 1 -delete")
    room, chunks = iter(range(10)), Store.chunks

    def until_full(store, ref):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return chunks(store, ref)

    with monkeypatch.context() as patch:
        patch.setattr(Store, "chunks", until_full)
        assert bench.undo().failed
    assert bench.undo().left == {}
    assert bench.picture() == before


def test_a_damaged_or_newer_store_is_named_and_a_deleted_one_begins_again(start):
    bench = start()
    bench.user("echo 0 > f")
    bench.turn("echo 1 > f")
    with closing(sqlite3.connect(bench.store / "store.db", isolation_level=None)) as database:
        database.execute("UPDATE chunks SET data = x'00'")
        assert bench.undo().left == {"f": "its saved copy is damaged"}
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(ToolError, match="newer Treadle"):
        start().undo()
    shutil.rmtree(bench.store)
    bench.turn("rm f")
    bench.undo()
    assert bench.read("f") == "1\n"
    bench.close()
    (bench.store / "store.db").write_bytes(b"junk" * 100)
    with pytest.raises(ToolError, match="Delete that folder"):
        start().step("true")


def test_a_flood_of_events_is_not_missed(start):
    bench = start()
    bench.user("mkdir d; touch a b d/f")

    def flood():
        for _ in range(10_000):
            os.utime(bench.root / "a"), os.utime(bench.root / "b")
        (bench.root / "d/f").unlink()

    assert bench.turn(flood).paths == ["d/f"]


def test_a_slow_first_snapshot_shows_progress_and_can_be_abandoned(start, monkeypatch):
    monkeypatch.setattr(checkpoints, "_PROGRESS_SECONDS", 0.01)
    put, shown = Store.put, []
    bench = start(progress=shown.append)
    bench.user("for i in {1..1000}; do echo $i > $i; done")

    async def for_a_while():
        bench.checkpoints.start()
        while not any("first checkpoint" in text for text in shown):
            await asyncio.sleep(0.01)
        await bench.checkpoints.protected_paths()

    with monkeypatch.context() as patch:
        patch.setattr(Store, "put", lambda *arguments: time.sleep(0.1) or put(*arguments))
        bench.run(for_a_while())
        bench.close()
    assert shown[-1] == ""
    again = start()
    again.turn("rm *")
    again.undo()
    assert len(again.picture()) == 1000


def test_a_later_session_reads_only_what_changed(start, monkeypatch):
    first = start()
    first.user("mkdir d; echo 1 > d/a; echo 2 > d/b; sleep 0.05")
    first.turn("true")
    first.close()
    first.user("echo 3 > d/b; sleep 0.05")
    put, read = Store.put, []
    monkeypatch.setattr(Store, "put", lambda store, chunk: read.append(chunk) or put(store, chunk))
    start().turn("true")
    assert read == [b"3\n"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_closing_leaks_nothing(start, tmp_path):
    def in_use():
        return len(os.listdir("/proc/self/fd")), threading.active_count()

    before = in_use()
    for number in range(5):
        bench = start(store=tmp_path / f"store{number}")
        bench.turn(f"touch {number}")
        bench.guards()
        bench.close()
    wait_for(lambda: all(now <= then for now, then in zip(in_use(), before, strict=True)))


@pytest.fixture
def ordinary(start):
    """A workspace of someone whom permissions bind."""
    start().guards()  # imports all that is needed while it can still be read
    root = os.geteuid() == 0
    if root:
        os.setresuid(65534, 65534, 0)
    try:
        with tempfile.TemporaryDirectory(dir="/tmp") as name:
            folder = Path(name).resolve()
            (folder / "work").mkdir()
            with closing(Bench(folder / "work", folder / "state/store")) as bench:
                yield bench
    finally:
        if root:
            os.setresuid(0, 0, 0)


@pytest.mark.parametrize(
    "command",
    [
        "find . -mindepth 1 -delete || true",
        "chmod -R u+w .; find . -mindepth 1 -delete",
        "chmod u+w ro; touch ro/new; mkdir ro/sub; touch ro/sub/f; chmod -R a-w .",
        "rm d/f; chmod 0 d a.txt",
        "rm d/f; chmod 0 .",
    ],
)
def test_permissions_do_not_stop_an_ordinary_users_undo(ordinary, command):
    ordinary.user(f"{REPOSITORY}; mkdir ro d; echo x | tee ro/f d/f; chmod 555 ro")
    before = ordinary.picture()
    ordinary.turn(command)
    assert ordinary.undo().left == {}
    assert ordinary.picture() == before


def test_an_unreadable_folder_is_protected_and_hides_no_plant(ordinary):
    ordinary.user(f"{REPOSITORY}; mkdir private; touch private/f; chmod 0 private")
    assert ordinary.unsaved() == [ordinary.root / "private"]
    assert "Reverted" in "\n".join(
        ordinary.step("touch .git/hooks/pre-push; chmod 111 .git/hooks; chmod 700 private").notes
    )
    ordinary.undo()
    assert ordinary.user("chmod 700 private; ls private") == "f\n"


def test_a_read_only_state_folder_stops_writes_but_not_reads(ordinary):
    ordinary.store.parent.mkdir(0o500)
    with pytest.raises(ToolError, match=r"Permission denied.* Make that folder writable"):
        ordinary.step("touch f")
    assert ordinary.guards().read_only and ordinary.picture() == {}
    ordinary.store.parent.chmod(0o700)
    assert ordinary.step("touch f").paths == ["f"]


@pytest.mark.linux
def test_a_first_snapshot_that_runs_out_of_time_guards_the_rest_until_a_later_one(start, monkeypatch):
    bench = start()
    bench.user("echo old > a")
    with monkeypatch.context() as hurry:
        hurry.setattr(snapshot, "MAX_SAVING_SECONDS", 0)
        assert (bench.unsaved(), bench.protection("a")) == ([bench.root / "a"], "undo couldn't save it")
        bench.turn("echo 1 > b")
        bench.turn("echo 2 > b")
        bench.undo()
        assert bench.read("b") == "1\n"
        bench.close()
    later = start()
    assert later.unsaved() == []
    later.turn("rm a")
    later.undo()
    assert later.read("a") == "old\n"
