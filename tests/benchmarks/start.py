"""Launch to first request, beside the least that the SDK allows: python tests/benchmarks/start.py"""

import compileall
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(CHECKOUT / "tests"))

from support.command import COMMAND, Treadle  # noqa: E402
from support.server import Server  # noqa: E402

RUNS = 15
BARE_SDK = """
import gc, os, sys
gc.disable()
os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
if sys.version_info >= (3, 15):
    sys.set_lazy_imports("all")
import anthropic, asyncio
body = {"messages": [{"role": "user", "content": [{"type": "text", "text": "Go."}]}]}
asyncio.run(anthropic.AsyncAnthropic(open_telemetry=False).post("/v1/messages", body=body, cast_to=bytes))
os._exit(0)
"""
LAZY_SDK = "from treadle.cli import lazy_sdk; lazy_sdk.install()"
GROUPS = {
    "the SDK": ("anthropic",),
    "pydantic": ("pydantic", "pydantic_core", "annotated_types", "typing_inspection", "typing_extensions"),
    "HTTP and tracing": ("httpx2", "httpcore2", "h11", "anyio", "opentelemetry", "idna", "sniffio"),
    "Treadle": ("treadle", "treadle_tools", "platformdirs"),
}


def launch(treadle, server, argv):
    """The seconds until the request arrived, and what stderr held by then."""
    log, arrivals = treadle.home / "stderr", []
    server.otherwise = lambda _: arrivals.append((time.perf_counter(), log.read_text())) or "Done."
    with log.open("w") as stderr:
        started = time.perf_counter()
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": stderr}
        subprocess.run(argv, env=treadle.env, cwd=treadle.workspace, check=True, **options)
    return arrivals[0][0] - started, arrivals[0][1]


def import_times(report):
    times = Counter()
    for own, package in re.findall(r"import time: +(\d+) \|[^|]+\| +(\w+)", report):
        times[next((name for name, members in GROUPS.items() if package in members), "the rest")] += int(own) / 1000
    return times


if __name__ == "__main__":
    for source in ("agent", "tools"):
        compileall.compile_dir(CHECKOUT / source, quiet=1)
    programs = {
        "A bare SDK request": [sys.executable, "-c", BARE_SDK],
        "The same, with the SDK imported as Treadle does": [
            sys.executable,
            "-c",
            BARE_SDK.replace("import anthropic", f"{LAZY_SDK}\nimport anthropic"),
        ],
        "Treadle": [COMMAND, "--task", "Go."],
    }
    print("| Launch to first request | ms |\n|---|--:|")
    with tempfile.TemporaryDirectory() as folder, Server(keep=1) as server:
        treadle = Treadle(Path(folder), server)
        runs = [{name: launch(treadle, server, argv)[0] for name, argv in programs.items()} for _ in range(RUNS)]
        for name in programs:
            print(f"| {name} | {statistics.median(run[name] for run in runs) * 1000:.0f} |")
        treadle.env["PYTHONPROFILEIMPORTTIME"] = "1"
        profiles = [import_times(launch(treadle, server, programs["Treadle"])[1]) for _ in range(5)]
        for name, spent in min(profiles, key=Counter.total).most_common():
            print(f"| of which importing {name} | {spent:.0f} |")
