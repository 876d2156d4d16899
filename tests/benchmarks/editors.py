"""What `treadle acp` costs, beside `--task`: python tests/benchmarks/editors.py"""

import compileall
import statistics
import sys
import tempfile
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(CHECKOUT / "tests"))

from support.command import Treadle  # noqa: E402
from support.editor import Editor  # noqa: E402
from support.server import Reply, Server, shell  # noqa: E402

STEPS = 100
PIECES = 20_000


def timed(work, *arguments, **options):
    started = time.perf_counter()
    work(*arguments, **options)
    return (time.perf_counter() - started) * 1000


def steps(server, run):
    server.script(*(shell(f"echo {number}") for number in range(STEPS)))
    run()
    return statistics.median(server.gaps[-STEPS + 1 :]) * 1000


def measure(treadle, server):
    started = time.perf_counter()
    editor = Editor(treadle, "--mode", "auto")
    yield "Launch to `initialize` answered", (time.perf_counter() - started) * 1000
    yield "The first `session/new`", timed(editor.new_session)
    yield "Another", timed(editor.new_session)
    yield "A step", steps(server, lambda: editor.prompt("Go."))
    yield "A step with `--task`", steps(server, treadle.task)
    where = {"cwd": editor.cwd, "mcpServers": [], "sessionId": editor.session}
    yield f"Loading those {STEPS} steps", timed(editor.request, "session/load", **where)
    server.script(Reply(["word " * PIECES], piece=5))
    yield f"A reply in {PIECES:,} pieces", timed(editor.prompt, "Talk.")
    server.script(shell("seq 5000000"))
    yield "A command that prints 5,000,000 lines", timed(editor.prompt, "Count.")
    editor.close()


if __name__ == "__main__":
    for source in ("agent", "tools"):
        compileall.compile_dir(CHECKOUT / source, quiet=1)
    runs = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder, Server(keep=1) as server:
            runs.append(dict(measure(Treadle(Path(folder), server), server)))
    print("| Through `treadle acp` | ms |\n|---|--:|")
    for name in runs[0]:
        print(f"| {name} | {statistics.median(run[name] for run in runs):.1f} |")
