import base64
import os
import random
import struct
import tracemalloc
import zlib

import pytest

from support.context import Bench
from treadle_tools.builtin.read_file import read_file
from treadle_tools.files import reading
from treadle_tools.output import Image, Output


def png(width, height):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes((width + 1) * height)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, end):
    bench = Bench(tmp_path, {"my café.txt": f"é{end}b{end}".encode(encoding)})
    assert bench.call(read_file, path="my café.txt", offset=None, limit=0) == Output("é\nb\n", summary="2 lines")


def test_a_part_says_how_to_get_the_rest(tmp_path):
    bench = Bench(tmp_path, {"f": "a\nb\nc\nd"})
    middle = bench.call(read_file, path="f", offset="2", limit=2)
    assert middle.text == "b\nc\n\n[Lines 2 to 3 of a file of 7 bytes. Continue with offset=4.]"
    assert bench.call(read_file, path="f", offset=-1).text == "d\n\n[Lines -1 to -1, the end of the file.]"
    assert "only 4 lines" in bench.error(read_file, path="f", offset=5)


def test_any_range_is_right_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_BLOCK", 4)
    bench, chance = Bench(tmp_path), random.Random(1)
    for _ in range(300):
        lines = [f"{n}{'x' * chance.randrange(6)}" for n in range(chance.randrange(1, 9))]
        (bench.root / "f").write_text("\n".join(lines) + chance.choice(["", "\n"]))
        offset, limit = chance.choice([*range(1, len(lines) + 1), *range(-12, 0)]), chance.randrange(1, 5)
        text = bench.call(read_file, path="f", offset=offset, limit=limit).text
        assert text.partition("\n\n[")[0].split() == lines[offset - (offset > 0) :][:limit]


def test_a_large_file_is_read_in_flat_memory(tmp_path):
    bench = Bench(tmp_path, {"log": (b"x" * 99 + b"\n") * 300_000})
    tracemalloc.start()
    output = bench.call(read_file, path="log", offset=250_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert output.text.endswith("Continue with offset=250500.]") and peak < 5_000_000


def test_one_huge_line_is_cut(tmp_path):
    text = Bench(tmp_path, {"f": "x" * 500_000}).call(read_file, path="f").text
    assert len(text) < 51_000 and "Line 1 is cut" in text


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("missing", "does not exist"),
        ("binary", "binary file"),
        ("pipe", "Not a regular file"),
        ("loop", "Too many levels"),
        ("binary/x", "Not a directory"),
        ("a\0b", "not a valid path"),
        ("\ud800", "not a valid path"),
        ("x" * 300, "too long"),
    ],
    ids=range(8),
)
def test_what_cannot_be_read_is_explained(tmp_path, path, words):
    bench = Bench(tmp_path, {"binary": b"\0\1"})
    os.mkfifo(bench.root / "pipe")
    (bench.root / "loop").symlink_to("loop")
    assert words in bench.error(read_file, path=path)


@pytest.mark.parametrize(
    ("real", "typed"),
    [("a\u202fb.txt", "a b.txt"), ("e\u0301.txt", "é.txt"), ("e\u0301/f", "é/f"), ("\udcff.txt", "\ufffd.txt")],
    ids=range(4),
)
@pytest.mark.linux
def test_the_one_look_alike_name_is_read(tmp_path, real, typed):
    note, text = Bench(tmp_path, {real: "hello"}).call(read_file, path=typed).text.split("\n")
    assert note.startswith("[No file has exactly that name.") and text == "hello"


def test_no_guess_is_made_between_look_alikes_or_at_a_secret(tmp_path):
    bench = Bench(tmp_path, {"a\u202fb": "1", "a\u00a0b": "2", ".env": "KEY=fake-canary"})
    assert "does not exist" in bench.error(read_file, path="a b")
    assert "does not exist" in bench.error(read_file, path=".env\u200b")


def test_images_are_judged_by_their_content(tmp_path):
    tree = {"good.jpg": png(3, 2), "wide.png": png(9000, 10), "text.png": "hello", "cut.png": png(3, 2)[:40]}
    bench = Bench(tmp_path, tree | {"heavy.png": png(1, 1) + bytes(4_000_000), "stub.gif": b"GIF89a"})
    assert bench.call(read_file, path="good.jpg").images == (Image("image/png", base64.b64encode(png(3, 2)).decode()),)
    assert bench.call(read_file, path="text.png") == Output("hello", summary="1 line")
    assert "9000x10" in bench.error(read_file, path="wide.png")
    assert "smaller copy" in bench.error(read_file, path="heavy.png")
    assert all("damaged" in bench.error(read_file, path=path) for path in ("cut.png", "stub.gif"))


def test_lines_are_numbered_on_request(tmp_path):
    bench = Bench(tmp_path, {"f": b"\xef\xbb\xbfa\r\nb\r\nc"})
    assert bench.call(read_file, path="f", line_numbers=True).text == "1\ta\n2\tb\n3\tc"
    last = bench.call(read_file, path="f", offset=-2, line_numbers=True)
    assert last.text == "2\tb\n3\tc\n\n[Lines 2 to 3, the end of the file.]"
