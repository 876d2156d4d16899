"""What is piped to `treadle --task`: the task itself, or text that goes with it."""

import os
import select
import sys

from treadle.config.reading import decode
from treadle.errors import UsageError
from treadle_tools.disk.encoding import as_utf8, is_binary
from treadle_tools.disk.open_files import is_fed_by_pipeline

MAX_BYTES = 16 << 20
FIRST_SECONDS = 3  # of silence, after which a pipe is taken for one that the caller merely left open
LATER_SECONDS = 120  # the same, once it has spoken
PIPELINE_SECONDS = 600  # in place of either, while an earlier command of the pipeline is still running
_ADVICE = 'To wait for a slow command, pipe in the task too and use "--task -"'


def read_task() -> str:
    _check_size(data := sys.stdin.buffer.read(MAX_BYTES + 1))
    return decode(data, "the task on stdin")


def read_piped() -> str:
    """Empty if nothing is piped in. A diff or a log may hold any bytes, so those that aren't UTF-8 are replaced."""
    if sys.stdin.isatty():
        return ""
    data = bytearray()
    cut = ""
    while _speaks_in_time(has_spoken=bool(data)):
        if not (chunk := _read()):
            break
        data += chunk
        _check_size(data)
    else:
        if not data:
            _say(f"stdin was silent, so the task goes without it. {_ADVICE}; or add </dev/null")
            return ""
        _say(f"stdin fell silent, so the task goes with what had come. {_ADVICE}")
        cut = "\n[The input fell silent here, and may be incomplete.]"
    if is_binary(text := as_utf8(bytes(data))):
        raise UsageError("what is on stdin is not text. Save it to a file, and attach that with @PATH")
    return text.decode("utf-8-sig", "replace").replace("\r\n", "\n").strip("\n") + cut


def _speaks_in_time(*, has_spoken: bool) -> bool:
    if select.select([sys.stdin], [], [], FIRST_SECONDS)[0]:
        return True
    seconds = PIPELINE_SECONDS if is_fed_by_pipeline(sys.stdin.fileno()) else LATER_SECONDS if has_spoken else 0
    if not seconds:
        return bool(select.select([sys.stdin], [], [], 0)[0])  # its command may have ended just now
    _say("waiting for the rest of stdin")
    return bool(select.select([sys.stdin], [], [], seconds - FIRST_SECONDS)[0])


def _read() -> bytes:
    try:
        return os.read(sys.stdin.fileno(), 1 << 20)
    except OSError:  # nohup leaves it open for writing only
        return b""


def _check_size(data: bytes | bytearray) -> None:
    if len(data) > MAX_BYTES:
        raise UsageError(f"what is on stdin is over {MAX_BYTES >> 20} MB. Put it in a file, and name that")


def _say(words: str) -> None:
    print(f"treadle: {words}", file=sys.stderr, flush=True)
