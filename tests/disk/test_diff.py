import random
import subprocess

import pytest

from treadle_tools.disk.diff import tally, unified


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (b"a\n", b"a\n", ""),
        (b"a\nb\n", b"a\nc\n", "--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"),
        (None, b"a", "--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+a\n\\ No newline at end of file\n"),
        (b"a\n", None, "--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n"),
        (b"a\r\n", b"a\n", "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\r\n+a\n"),
        (b"\xfc\n", b"\xdf\n", "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-\\xfc\n+\\xdf\n"),
        (b"\0a", b"\0b", "Binary files a/f and b/f differ\n"),
    ],
)
def test_shows_the_real_bytes(before, after, expected):
    assert unified("f", before, after) == expected


def test_git_applies_random_diffs(tmp_path):
    chance, expected, patch = random.Random(1), {}, ""
    for case in range(300):
        words = [b"%d\n" % n for n in range(chance.choice([2, 5, 500]))]
        old = chance.choices(words, k=chance.randrange(1, 60))
        new = list(old)
        for _ in range(chance.randrange(1, 6)):
            at = chance.randrange(len(new) + 1)
            new[at : at + chance.randrange(4)] = chance.choices(words, k=chance.randrange(4))
        before, after = (b"".join(lines) + chance.choice([b"", b"end"]) for lines in (old, new))
        (tmp_path / str(case)).write_bytes(before)
        expected[str(case)] = after
        patch += unified(str(case), before, after)
    subprocess.run(["git", "apply"], input=patch.encode(), cwd=tmp_path, check=True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == expected


def test_many_changes_among_repeated_lines_stay_minimal():
    before = b"same\nold\n\n}\n" * 10_000
    assert tally(unified("f", before, before.replace(b"old", b"new"))) == "+10000 -10000"
    assert tally(unified("f", before, before.replace(b"old", b"new\nmore"))) == "+20000 -10000"


def test_the_tally_is_not_fooled_by_lines_like_headers():
    assert tally(unified("f", b"-- a\n", b"++ b\n++ c\n")) == "+2 -1"
