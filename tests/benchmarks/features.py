"""Each feature through each interface, at a usual size and ten times that: python tests/benchmarks/features.py [NAME…]

A figure is the milliseconds from launch to the end of one scripted turn, in a project that an earlier run has seen.
"""

import compileall
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(CHECKOUT / "tests"))

from support.command import Treadle  # noqa: E402
from support.editor import Editor  # noqa: E402
from support.server import Server, call, shell  # noqa: E402
from support.terminal import Terminal  # noqa: E402

RUNS = 2
PROMPT = "Do the task."
LIBRARY = """
import asyncio, json, sys, treadle
asyncio.run(treadle.Agent(".", mode="auto", **json.loads(sys.argv[1])).run(sys.argv[2]))
"""


def write_files(treadle, count):
    for n in range(count):
        treadle.write(f"src/{n // 100}/file{n}.py", f"value_{n} = {n}\n" * 200)


def edit():
    return shell("date +%N >> out.txt")


# Each sets a project up, and returns the options and the calls of the turn's one step. Sub-agents make one `edit`.


def plain(treadle, files=1000):
    write_files(treadle, files)
    return {}, lambda: [edit()]


def verify(treadle, files=1000):
    write_files(treadle, files)
    return {"verify": "test -s out.txt"}, lambda: [edit()]


def draft(treadle, files=1000):
    write_files(treadle, files)
    return {"draft": True}, lambda: [edit()]


def race(treadle, files=1000):
    write_files(treadle, files)
    return {"race": 3, "verify": "test -s out.txt"}, lambda: [edit()]


def writing_delegate(treadle, files=1000):
    write_files(treadle, files)
    return {}, lambda: [call("delegate", task="Change it.", write=True)]


def delegates(treadle, delegates=3):
    return {}, lambda: [call("delegate", task=f"Look at part {n}.") for n in range(delegates)]


def rules_and_a_hook(treadle, calls=10):
    rules = {"deny": [f"Bash(tool{n} *)" for n in range(calls * 5)]}
    hooks = {"PreToolUse": [{"hooks": [{"command": "cat >/dev/null"}]}]}
    (treadle.home / ".claude").mkdir()
    (treadle.home / ".claude/settings.json").write_text(json.dumps({"permissions": rules, "hooks": hooks}))
    treadle.run("trust")
    return {}, lambda: [shell(f"echo {n}") for n in range(calls)]


def skills(treadle, skills=20):
    for n in range(skills):
        treadle.write(f".agents/skills/s{n}/SKILL.md", f"---\ndescription: Does thing {n}.\n---\n" + "Words. " * 500)
    return {}, lambda: [call("read_file", path=".agents/skills/s0/SKILL.md")]


def mcp(treadle, tools=40):
    schema = {"type": "object", "properties": {"id": {"type": "string"}}}
    listed = [
        {"name": f"record_{n}", "description": "Gets a record. " * 9, "inputSchema": schema} for n in range(tools)
    ]
    (results := treadle.home / "results.json").write_text(json.dumps({"tools/list": {"tools": listed}}))
    entry = {"command": sys.executable, "args": [str(CHECKOUT / "tests/support/raw_mcp_server.py"), str(results)]}
    (config := treadle.home / "mcp.json").write_text(json.dumps({"mcpServers": {"tracker": entry}}))
    return {"mcp_config": str(config)}, lambda: [edit()]


def secrets(treadle, secrets=20):
    treadle.write(".env", "".join(f"TOKEN_{n}=q7Zx{n:04}Lm2Pw9Rt5Vb8Nc3K\n" for n in range(secrets)))
    return {}, lambda: [shell("cat .env; seq 100000")]


def long_answer(treadle, paragraphs=100):
    return {}, lambda: ["Some **bold** words and a little `code`, wrapped at the edge.\n\n" * paragraphs, edit()]


FEATURES = (
    plain,
    verify,
    draft,
    race,
    writing_delegate,
    delegates,
    rules_and_a_hook,
    skills,
    mcp,
    secrets,
    long_answer,
)


def flags(options):
    words = [(f"--{name.replace('_', '-')}", *([] if value is True else [value])) for name, value in options.items()]
    return ["--mode", "auto", *(word for pair in words for word in pair)]


def results(treadle):
    lines = (line for log in treadle.logs() for line in log.read_text().splitlines(keepends=True))
    return [json.loads(line) for line in lines if line.startswith('{"type":"result"') and line.endswith("\n")]


def until_the_result(treadle, wait=time.sleep):
    deadline = time.monotonic() + 120
    while not results(treadle):
        assert time.monotonic() < deadline, [log.read_text()[-2000:] for log in treadle.logs()]
        wait(0.005)
    return time.perf_counter()


def through_task(treadle, options):
    with treadle.start("--task", PROMPT, *flags(options), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        return until_the_result(treadle)


def through_repl(treadle, options):
    with Terminal(treadle, *flags(options), PROMPT) as terminal:
        terminal._stream.feed = lambda data: None  # emulating a screen would be the slowest part
        return until_the_result(treadle, terminal.read)


def through_acp(treadle, options):
    editor = Editor(treadle, *flags(options))
    editor.new_session()
    editor.prompt(PROMPT)
    ended = time.perf_counter()
    editor.close()
    return ended


def through_library(treadle, options):
    argv = [sys.executable, "-c", LIBRARY, json.dumps(options), PROMPT]
    with subprocess.Popen(argv, cwd=treadle.workspace, env=treadle.env):
        return until_the_result(treadle)


INTERFACES = {"`--task`": through_task, "REPL": through_repl, "ACP": through_acp, "Library": through_library}


def measure(feature, size):
    with tempfile.TemporaryDirectory() as folder, Server(keep=1) as server:
        treadle = Treadle(Path(folder), server)
        options, calls = feature(treadle, size)

        def answer(body):
            if len(body["messages"]) > 1:
                return "Done."
            return calls() if PROMPT in json.dumps(body["messages"]) else [edit()]

        def timed(through):
            for log in treadle.logs():
                log.unlink()
            started = time.perf_counter()
            ended = through(treadle, options)
            assert [result["status"] for result in results(treadle)] == ["done"], results(treadle)
            return (ended - started) * 1000

        server.otherwise = answer
        timed(through_task)
        return [min(timed(through) for _ in range(RUNS)) for through in INTERFACES.values()]


if __name__ == "__main__":
    for source in ("agent", "tools"):
        compileall.compile_dir(CHECKOUT / source, quiet=1)
    print(f"| Feature | Sizes | {' | '.join(INTERFACES)} |\n|---|---|{'--:|' * len(INTERFACES)}")
    for feature in FEATURES:
        if feature.__name__ in sys.argv[1:] or not sys.argv[1:]:
            (usual,), unit = feature.__defaults__, feature.__code__.co_varnames[1]
            pairs = zip(measure(feature, usual), measure(feature, usual * 10), strict=True)
            figures = " | ".join(f"{small:,.0f} / {large:,.0f}" for small, large in pairs)
            print(
                f"| {feature.__name__.replace('_', ' ')} | {usual:,} / {usual * 10:,} {unit} | {figures} |", flush=True
            )
