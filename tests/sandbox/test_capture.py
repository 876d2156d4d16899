import asyncio
import re
import tracemalloc
from pathlib import Path

import pytest

from support.shells import every_tier
from treadle_tools.sandbox import capture
from treadle_tools.sandbox.capture import Capture

LIMIT = capture.HEAD_BYTES + capture.TAIL_BYTES + 300


def spill_of(text):
    return Path(re.search(r" in (/\S+\.txt) ", text)[1])


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (b"\033[2J\033[?25l\033]0;t\a10%\r100%\n", "100%\n"),
        (b"a\r\nb\r\r\n\tc\r", "a\nb\n\tc"),
        (b"\033]8;;http://example.com\033\\link\033]8;;\033\\ \033(B\033[1;31mred\033[m", "link red"),
        (b"\033]0;never ended\nnext\0\b\xc2\x9b\xff", "0;never ended\nnext\ufffd"),
    ],
)
def test_clean(tmp_path, raw, text):
    capture = Capture(tmp_path)
    capture.add(raw)
    assert capture.take() == text


def test_many_lines_keep_both_ends_and_are_saved_whole(tmp_path):
    lines = b"".join(b"%d\n" % number for number in range(1000))
    collected = Capture(tmp_path)
    collected.add(lines)
    text = collected.take()
    assert text.startswith("0\n1\n") and text.endswith("998\n999\n") and "\n500\n" not in text
    assert spill_of(text).read_bytes() == lines
    assert collected.take() == ""


def test_endless_output_takes_flat_memory_and_bounded_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(capture, "SPILL_BYTES", 1 << 20)
    monkeypatch.setattr(capture, "_ALL_SPILLS_BYTES", 3 << 20)
    collected = Capture(tmp_path, lambda _: None)
    tracemalloc.start()
    for _ in range(5):
        for _ in range(200):
            collected.add("é".encode() * 30_000)
        text = collected.take()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 << 20
    assert len(text.encode()) < LIMIT and "12,000,000 bytes" in text and "\ufffd" not in text
    assert [path.stat().st_size for path in tmp_path.iterdir()] == [1 << 20] * 3


@pytest.mark.linux
def test_a_full_disk_loses_only_the_middle(tmp_path, monkeypatch):
    monkeypatch.setattr(capture, "open", lambda *_: open("/dev/full", "wb"), raising=False)  # noqa: SIM115
    collected = Capture(tmp_path)
    collected.add(b"start\n" + b"x\n" * 200_000 + b"end\n")
    text = collected.take()
    assert text.startswith("start\n") and text.endswith("end\n")
    assert "could not be saved (No space left on device)" in text
    assert not list(tmp_path.iterdir())


def test_the_screen_gets_whole_clean_lines(tmp_path):
    shown = []
    collected = Capture(tmp_path, shown.append)
    for chunk in (b"\033[3", b"1mcaf\xc3", b"\xa9\nnext", b"\n"):
        collected.add(chunk)
    assert shown == ["café\n", "next\n"]


@every_tier
def test_a_later_command_can_read_what_was_left_out(machine, tier):
    async def session():
        async with machine.shell(tier) as shell:
            path = spill_of((await shell.run("seq 100000")).output)
            assert (await shell.run(f"sed -n 50000p {path}", access="read")).output == "50000\n"
            assert (await shell.run(f"rm {path}")).exit_code == 1

    asyncio.run(session())
