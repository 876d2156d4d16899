"""Times steps, long sessions and memory through the command: python tests/benchmarks/sessions.py

The replies are scripted. A step's time runs from the server's reply to the next request's first byte.
"""

import asyncio
import compileall
import json
import os
import random
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(CHECKOUT / "tests"))

from support.command import Treadle  # noqa: E402
from support.server import Reply, Server, call, shell, text  # noqa: E402
from treadle import Agent  # noqa: E402
from treadle.features.memory import Notes  # noqa: E402

chance = random.Random(1)
WORDS = ["".join(chance.choices("abcdefghijklmnop", k=chance.randint(3, 9))) for _ in range(20_000)]


def row(what, *figures):
    print(f"| {what} | {' / '.join(figures)} |", flush=True)


def ms(seconds):
    return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f} ms"


def best(work, runs=5):
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def sentence(length):
    """Common and rare words, in about the proportions of real text."""
    return " ".join(WORDS[int(len(WORDS) ** chance.random()) - 1] for _ in range(length))


def step_time(treadle, server, run, steps=100):
    server.script(*[shell(f"echo {n} > step.txt") for n in range(steps)])
    server.gaps.clear()
    run()
    return ms(statistics.median(server.gaps[1:]))


def interfaces(treadle, server):
    os.environ.clear()
    os.environ.update(treadle.env)
    runs = {
        "`--task`": treadle.task,
        "`--task`, Landlock": lambda: treadle.task("--sandbox", "landlock"),
        "the library": lambda: asyncio.run(Agent(treadle.workspace, mode="auto").run("Go.")),
    }
    for name, run in runs.items():
        row(f"A step that writes a file, {name}", step_time(treadle, server, run))


def repository_sizes(treadle, server):
    figures, made = [], 0
    for size in (100, 10_000, 80_000):
        for n in range(made, size):
            treadle.write(f"src/{n // 1000}/{n // 10}/file{n}.txt", sentence(10) * 60)
        made = size
        figures.append(step_time(treadle, server, treadle.task))
    row("That step among 100 / 10,000 / 80,000 files", *figures)


def long_run(treadle, server, steps=2000):
    samples, taken = {}, iter(range(steps + 1))
    treadle.write("big.txt", "\n".join(sentence(14) for _ in range(2000)))

    def reply(body):
        if "replaced by your summary" in json.dumps(body["messages"][-1])[:300]:
            return "Still reading."
        if (step := next(taken)) in (200, steps - 1):
            resident = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
            files = len(os.listdir(f"/proc/{process.pid}/fd"))
            samples[step] = (f"{resident / 1e6:.0f} MB", str(files), ms(statistics.median(server.gaps[-100:])))
        calls = [call("read_file", path="big.txt", offset=1 + step % 1000), shell(f"echo {step} > step.txt")]
        return calls if step < steps else "Done."

    server.otherwise = reply
    options = ["--context-window", 100_000, "--max-steps", 10**4, "--max-cost", 100, "--mode", "auto"]
    with (
        open(os.devnull, "w") as nowhere,
        treadle.start("--task", "Leave db/ alone.", *options, stderr=nowhere) as process,
    ):
        assert process.wait() == 0
    assert "Leave db/ alone." in json.dumps(server.requests[-1]) and not server.rejected
    for name, *figures in zip(("Memory", "Open files", "Step time"), *samples.values(), strict=True):
        row(f"{name} at step 200 / 2,000, with 50 KB results", *figures)

    server.otherwise = "Done."
    (log,) = treadle.logs()
    whole, fresh = log.read_bytes(), best(treadle.task, 3)
    figures = []
    for size in (5, 50):
        log.write_bytes(whole[: size * 10**6])
        figures.append(ms(best(lambda: treadle.task("--resume", log.stem), 3) - fresh))
    row("Resuming a 5 / 50 MB session, beyond start-up", *figures)


def listing(treadle, server):
    treadle.task()
    (log,) = treadle.logs()
    figures = []
    for count in (5, 5000):
        for n in range(1, count):
            log.with_stem(f"20270101-000000-{n:06x}").write_bytes(log.read_bytes())
        figures.append(ms(best(lambda: treadle.run("sessions"))))
    row("`treadle sessions` with 5 / 5,000 sessions", *figures)
    row(
        "`treadle --help` / `diff` / `doctor`",
        *(ms(best(partial(treadle.run, c))) for c in ("--help", "diff", "doctor")),
    )


def showing(treadle, server):
    figures = []
    for steps in (50, 500):
        server.script(*[[text(sentence(40)), shell(f"seq {n} 600", access="read")] for n in range(steps)])
        treadle.task("--max-steps", 1000)
        figures += [ms(best(partial(treadle.run, "show", *how), 3)) for how in ([], ["--html", "page.html"])]
    row("`treadle show` of 50 / 500 steps", *figures[::2])
    row("`treadle show --html` of 50 / 500 steps", *figures[1::2])


def streamed_file(treadle, server):
    figures = []
    for size in (500_000, 5_000_000):
        content = "\n".join(sentence(12) for _ in range(size // 80))[:size]
        server.script(Reply([call("write_file", path=f"{size}.txt", content=content)], piece=100))
        figures.append(ms(treadle.task("--context-window", 10**7)["seconds"]))
    row("A 0.5 / 5 MB file, written in streamed pieces of 100 bytes", *figures)


def recalling(treadle, server):
    notes, figures, made = Notes(treadle.home / "notes.db"), [], 0
    for count in (10_000, 100_000):
        for _ in range(made, count):
            notes.add_turn(sentence(20), sentence(60))
        made = count
        figures.append(ms(statistics.median(best(lambda: notes.search(sentence(4)), 1) for _ in range(21))))
    row("`recall` over 10,000 / 100,000 turns", *figures)


if __name__ == "__main__":
    for source in ("agent", "tools"):
        compileall.compile_dir(CHECKOUT / source, quiet=1)
    print("| What | Figure |\n|---|---|")
    for part in (interfaces, repository_sizes, long_run, listing, showing, streamed_file, recalling):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder, Server(keep=2) as server:
                part(Treadle(Path(folder), server), server)
