import asyncio
import os
import resource
import threading

import pytest

from support.context import Bench
from support.server import call, shell
from treadle_tools.builtin import revise
from treadle_tools.builtin.edit_file import edit_file
from treadle_tools.builtin.read_file import read_file
from treadle_tools.builtin.write_file import write_file
from treadle_tools.grants import Grant, Proposal
from treadle_tools.output import Edit


def test_a_new_file_is_proposed_as_a_diff_and_follows_the_umask(tmp_path):
    bench = Bench(tmp_path)
    umask = os.umask(0o027)
    try:
        output = bench.call(write_file, path="a/b.txt", content="x\n")
    finally:
        os.umask(umask)
    diff = "--- /dev/null\n+++ b/a/b.txt\n@@ -0,0 +1 @@\n+x\n"
    edits = (Edit("a/b.txt", 1, "", "x\n"),)
    proposal = Proposal("write_file", "write", "Write a/b.txt", Grant("edits"), diff, "diff", "x\n", "a/b.txt", edits)
    assert bench.proposals == [proposal]
    assert (output.text, output.diff) == ("Created a/b.txt (1 line).", diff)
    assert (bench.root / "a/b.txt").stat().st_mode & 0o777 == 0o640


def test_a_denied_write_makes_nothing(tmp_path):
    bench = Bench(tmp_path, answer=Bench.deny)
    bench.error(write_file, path="a/b.txt", content="x")
    assert list(bench.root.iterdir()) == []


def test_line_ends_and_the_byte_order_mark_are_kept(tmp_path):
    bench = Bench(tmp_path, {"f": b"\xef\xbb\xbfa\r\n"})
    bench.call(read_file, path="f")
    bench.call(write_file, path="f", content="b\nc\n")
    assert (bench.root / "f").read_bytes() == b"\xef\xbb\xbfb\r\nc\r\n"
    assert bench.call(write_file, path="f", content="b\nc\n").summary == "no change"


def test_an_unread_file_is_not_overwritten(tmp_path):
    bench = Bench(tmp_path, {"f": "mine\n"})
    assert "Call read_file" in bench.error(write_file, path="f", content="x")
    assert (bench.root / "f").read_text() == "mine\n"


@pytest.mark.parametrize("during_the_prompt", [False, True])
def test_the_users_change_is_kept_and_shown(tmp_path, during_the_prompt):
    def change(_=None):
        (bench.root / "f").write_text("a\nmine\n")

    bench = Bench(tmp_path, {"f": "a\n"}, answer=change)
    bench.call(read_file, path="f")
    if not during_the_prompt:
        change()
    for _ in range(2):
        assert bench.error(write_file, path="f", content="b\n").endswith(" a\n+mine\n")
    assert (bench.root / "f").read_text() == "a\nmine\n"


def test_a_file_made_during_the_prompt_is_kept(tmp_path):
    def make(_):
        (bench.root / "f").write_text("mine")

    bench = Bench(tmp_path, answer=make)
    bench.error(write_file, path="f", content="x")
    assert (bench.root / "f").read_text() == "mine"


def test_a_touch_is_no_change(tmp_path):
    bench = Bench(tmp_path, {"f": "a\n"})
    bench.call(read_file, path="f")
    os.utime(bench.root / "f", (1, 1))
    assert bench.call(write_file, path="f", content="b\n").summary == "+1 -1"


def test_the_persons_version_is_written_and_the_model_is_told(tmp_path):
    bench = Bench(tmp_path, {"f": b"a\r\n"}, answer=lambda proposal: proposal.editable + "theirs\n")
    bench.call(read_file, path="f")
    output = bench.call(write_file, path="f", content="b\n")
    assert (bench.root / "f").read_bytes() == b"b\r\ntheirs\r\n"
    assert "The user edited" in output.text and "+theirs" in output.text and output.summary == "+2 -1"


def test_links_are_respected(tmp_path):
    bench = Bench(tmp_path, {"../twin": "a"})
    os.link(tmp_path / "twin", bench.root / "f")
    (bench.root / "link").symlink_to("f")
    bench.call(read_file, path="link")
    assert "hard-linked" in bench.call(write_file, path="link", content="b").text
    assert (bench.root / "link").is_symlink()
    assert [path.read_text() for path in (bench.root / "f", tmp_path / "twin")] == ["b", "a"]


@pytest.mark.parametrize(
    ("path", "words"),
    [("./~/x", "named ~"), ("new/", "folder"), ("d", "is a folder"), ("d/f/x", "Not a dir"), ("d/f", "read-only")],
)
def test_bad_targets(tmp_path, path, words):
    bench = Bench(tmp_path, {"d/f": "a"})
    (bench.root / "d/f").chmod(0o444)
    assert words in bench.error(write_file, path=path, content="x")


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(tmp_path):
    bench = Bench(tmp_path, {"f": "a"})
    bench.call(read_file, path="f")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4_000_000, limits[1]))
    try:
        assert "too large" in bench.error(write_file, path="f", content="x" * 5_000_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path.name: path.read_text() for path in bench.root.iterdir()} == {"f": "a"}


def test_an_interrupt_waits_for_a_write_that_has_begun(tmp_path, monkeypatch):
    bench, begun, replace_file = Bench(tmp_path), threading.Event(), revise.replace_file

    def slowly(*arguments):
        begun.set()
        threading.Event().wait(0.1)
        return replace_file(*arguments)

    async def interrupt(context):
        task = asyncio.create_task(write_file.run({"path": "f", "content": "whole"}, context))
        await asyncio.to_thread(begun.wait, 10)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled(), (bench.root / "f").read_text()

    monkeypatch.setattr(revise, "replace_file", slowly)
    assert bench.run(interrupt) == (True, "whole")


def test_a_file_is_replaced_only_once_all_of_it_has_been_read(tmp_path):
    bench = Bench(tmp_path, {"f": "".join(f"line {n}\n" for n in range(500))})
    for part in ({"limit": 1}, {"offset": -100}, {"offset": 2, "limit": 398}):
        bench.call(read_file, path="f", **part)
        assert "only part" in bench.error(write_file, path="f", content="x")
    bench.call(read_file, path="f", offset=400, limit=1)
    assert bench.call(write_file, path="f", content="x\n").summary == "+1 -500"
    assert bench.call(write_file, path="f", content="y\n").summary == "+1 -1"


def test_an_edit_needs_no_read_and_counts_as_none(tmp_path):
    bench = Bench(tmp_path, {"f": "a\nb\n"})
    bench.call(edit_file, path="f", old_string="a", new_string="c")
    assert "only part" in bench.error(write_file, path="f", content="x")
    bench.call(read_file, path="f")
    (bench.root / "f").write_text("c\nb\nmine\n")
    bench.call(edit_file, path="f", old_string="b", new_string="d")
    assert "only part" in bench.error(write_file, path="f", content="x")
    assert (bench.root / "f").read_text() == "c\nd\nmine\n"


def test_a_file_that_a_command_printed_whole_has_been_read(scripted):
    for name in ("whole", "part"):
        (scripted.root / name).write_text(f"{name}\r\nand more\r\n")
    writes = [call("write_file", path=name, content="x") for name in ("whole", "part")]
    assert scripted.run(shell("cat whole; head -1 part"), writes).changed == ["whole"]
