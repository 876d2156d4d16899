import os
import random

import pytest

from support.context import Bench
from treadle_tools.builtin.edit_file import edit_file
from treadle_tools.builtin.read_file import read_file


def opened(tmp_path, content):
    bench = Bench(tmp_path, {"f": content})
    bench.call(read_file, path="f")
    return bench


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\nc\n"),
        (b"a\r\nb\nc\r\nd", "a\nb\nc\nd", "A\nb\nC\nd\ne", b"A\r\nb\nC\r\nd\r\ne"),
        (b"a\r\nb\r\n", "a\r\nb", "c\nd", b"c\r\nd\r\n"),
        (b"a\rb\x0c\n", "b", "c", b"a\rc\x0c\n"),
        (b"# Gr\xfc\xdfe\nn=1\n", "n=1", "n=2", b"# Gr\xfc\xdfe\nn=2\n"),
        (b"Gr\xfc\xdfe=1\n", "Gr\ufffd\ufffde=1", "Gr\ufffd\ufffde=2", b"Gr\xfc\xdfe=2\n"),
        (b"\xef\xbb\xbfa\n", "a", "é", b"\xef\xbb\xbf\xc3\xa9\n"),
        ("a\r\nb\r\n".encode("utf-16"), "a\n", "é\nx\n", "é\r\nx\r\nb\r\n".encode("utf-16")),
        ("t='x²—y'  \nsay(“hi”)\n".encode(), 'say("hi")', 'say("yo")', "t='x²—y'  \nsay(“yo”)\n".encode()),
        ("k='a'\nk=‘a’\n".encode(), "k='a'", "k=‘b’", "k=‘b’\nk=‘a’\n".encode()),
        (b"a\n", "a", "\ud83d", "\ufffd\n".encode()),
    ],
    ids=range(11),
)
def test_only_the_bytes_asked_for_change(tmp_path, before, old, new, after):
    bench = opened(tmp_path, before)
    bench.call(edit_file, path="f", old_string=old, new_string=new)
    assert (bench.root / "f").read_bytes() == after


@pytest.mark.parametrize(
    ("content", "old", "new", "words"),
    [
        (b"all:\n\tcc a.c\n", "    cc a.c", "    cc b.c", "from line 2 (→ is a tab, · a space):\n→cc a.c"),
        (b"x\ndef total(items):\n", "def totals(item):", "y", "from line 2:\ndef total(items):"),
        (b"alpha\n", "1\talpha", "beta", "Leave out line numbers"),
        (b"alpha\n", "zzz", "y", "call read_file"),
        (b"a\nb\na\n", "a", "c", "2 times (lines 1, 3)"),
        (b"a\na\na\n", "a\na", "c", "2 times (lines 1, 2)"),
        (b"# \xfc\nn=1\n", "n=1", "n='é'", "not UTF-8"),
        (b"a", "", "b", "write_file"),
        (b"a", "a", "a", "the same"),
    ],
)
def test_a_refusal_says_what_to_do_and_asks_nobody(tmp_path, content, old, new, words):
    bench = opened(tmp_path, content)
    assert words in bench.error(edit_file, path="f", old_string=old, new_string=new)
    assert ((bench.root / "f").read_bytes(), bench.proposals) == (content, [])


def test_random_edits_agree_with_plain_replacement(tmp_path):
    bench, chance = Bench(tmp_path), random.Random(1)
    for _ in range(100):
        text = "".join(chance.choices("ab\n", k=30))
        start, end = chance.randrange(25), chance.choice(["\n", "\r\n"])
        old, new = text[start : start + chance.randrange(1, 5)], "".join(chance.choices("ab\n", k=5))
        (bench.root / "f").write_bytes(text.replace("\n", end).encode())
        bench.call(read_file, path="f")
        bench.call(edit_file, path="f", old_string=old, new_string=new, replace_all=True)
        assert (bench.root / "f").read_bytes() == text.replace(old, new).replace("\n", end).encode()


def test_a_file_must_exist_but_need_not_have_been_read(tmp_path):
    bench = Bench(tmp_path, {"f": "a"})
    assert bench.call(edit_file, path="f", old_string="a", new_string="b").summary == "+1 -1"
    assert "write_file" in bench.error(edit_file, path="g", old_string="a", new_string="b")


def test_edits_follow_one_another_without_another_read(tmp_path):
    bench = opened(tmp_path, "a\n")
    bench.call(edit_file, path="f", old_string="a", new_string="b")
    output = bench.call(edit_file, path="f", old_string="b", new_string="c\nd")
    assert (output.text, output.summary) == ("Changed f (+2 -1).", "+2 -1")
    assert output.diff == "--- a/f\n+++ b/f\n@@ -1 +1,2 @@\n-b\n+c\n+d\n"


def test_mode_owner_and_attributes_survive(tmp_path):
    bench = opened(tmp_path, "a")
    path = bench.root / "f"
    path.chmod(0o755)
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    try:
        os.setxattr(path, "user.k", b"v")
    except (OSError, AttributeError):
        pytest.skip("no extended attributes here")
    before = path.stat()
    bench.call(edit_file, path="f", old_string="a", new_string="b")
    after = path.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)
    assert os.getxattr(path, "user.k") == b"v"
