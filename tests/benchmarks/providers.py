"""What each API costs Treadle in CPU time, against servers in another process: python tests/benchmarks/providers.py"""

import compileall
import resource
import statistics
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(CHECKOUT / "tests"))

from support.command import Treadle  # noqa: E402
from support.openai_server import OpenAIServer  # noqa: E402
from support.server import Reply, Server, call, text, thinking  # noqa: E402

RUNS = 5
STEPS = 100
PIECES = 20_000
CHOICES = {
    "Messages": ("anthropic", "opus"),
    "Messages, a model from the price table": ("anthropic", "gpt-6.2-sol"),
    "Responses": ("openai", "gpt-6.2-sol"),
    "Chat Completions": ("openai-chat", "gpt-6.2-sol"),
}
SCRIPTS = {
    "one reply": list,
    "steps": lambda: [[thinking("Hm."), call("read_file", path="lines", offset=n + 1, limit=40)] for n in range(STEPS)],
    "stream": lambda: [Reply([text("a few words\n" * PIECES)], piece=12)],
}


def cpu_seconds(treadle, *options):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    assert treadle.task(*options, "--tools", "read_file")["status"] == "done"
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if __name__ == "__main__":
    for source in ("agent", "tools"):
        compileall.compile_dir(CHECKOUT / source, quiet=1)
    print(
        f"| API | A run of one reply, ms | Each of {STEPS} steps, ms | Each piece of a stream, µs |\n|---|--:|--:|--:|"
    )
    for name, (provider, model) in CHOICES.items():
        with (
            tempfile.TemporaryDirectory() as folder,
            Server() if provider == "anthropic" else OpenAIServer("vllm") as server,
        ):
            treadle = Treadle(Path(folder), server)
            treadle.write("lines", "".join(f"This is line {n} of a file that the model reads.\n" for n in range(200)))
            times = {kind: [] for kind in SCRIPTS}
            for _ in range(RUNS):
                for kind, script in SCRIPTS.items():
                    server.script(*script())
                    times[kind].append(
                        cpu_seconds(treadle, "--provider", provider, "--base-url", server.url, "--model", model)
                    )
        one, steps, stream = map(statistics.median, times.values())
        print(f"| {name} | {one * 1e3:.0f} | {(steps - one) / STEPS * 1e3:.1f} | {(stream - one) / PIECES * 1e6:.0f} |")
