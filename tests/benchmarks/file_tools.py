"""Times the file tools on large inputs: python tests/benchmarks/file_tools.py [SCALE]

At the default scale of 1 it needs about 1.5 GB of temporary space.
"""

import asyncio
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(CHECKOUT / "tools"), str(CHECKOUT / "tests")]

from support.context import Bench  # noqa: E402
from treadle_tools.builtin.edit_file import edit_file  # noqa: E402
from treadle_tools.builtin.list_files import list_files  # noqa: E402
from treadle_tools.builtin.read_file import read_file  # noqa: E402
from treadle_tools.builtin.search import search  # noqa: E402
from treadle_tools.builtin.write_file import write_file  # noqa: E402

SCALE = float(sys.argv[1]) if len(sys.argv) > 1 else 1
chance = random.Random(1)


def code(lines):
    return "".join(f"    value_{chance.randrange(10**6)} = compute(item, {n})\n" for n in range(lines))


async def best(work):
    """The best of three runs, in milliseconds. `work` gets the run's number."""
    times = []
    for run in range(3):
        start = time.perf_counter()
        await work(run)
        times.append(time.perf_counter() - start)
    return f"{min(times) * 1000:,.1f}"


async def row(title, context, tool, arguments, ripgrep=None):
    ours = await best(lambda run: tool.run(arguments(run) if callable(arguments) else arguments, context))
    theirs = ""
    if ripgrep and shutil.which("rg"):
        command = ["rg", "--hidden", "--no-require-git", *ripgrep, "."]
        theirs = await best(
            lambda _: asyncio.to_thread(subprocess.run, command, cwd=context.files.root, capture_output=True)
        )
    print(f"| {title} | {ours} | {theirs} |", flush=True)


async def changes(context):
    lines = int(100_000 * SCALE)
    versions = [code(int(140_000 * SCALE)) for _ in range(3)]
    await write_file.run({"path": "small.py", "content": code(200) + "step 0"}, context)
    await write_file.run({"path": "long.py", "content": code(lines // 2) + "step 0\n" + code(lines // 2)}, context)

    def edit(path):
        return lambda run: {"path": path, "old_string": f"step {run}", "new_string": f"step {run + 1}"}

    def rename(run):
        return {"path": "long.py", "old_string": "0" + ")" * (run + 1), "new_string": "0" + ")" * (run + 2)}

    await row("`read_file`, 200 lines", context, read_file, {"path": "small.py"})
    await row("`edit_file`, 200 lines", context, edit_file, edit("small.py"))
    await row(f"`edit_file`, {lines:,} lines", context, edit_file, edit("long.py"))
    title = f"the same, `replace_all` with {lines // 10:,} hits"
    await row(title, context, edit_file, lambda run: rename(run) | {"replace_all": True})
    title = f"`write_file`, {len(versions[0]) / 1e6:.1f} MB rewritten"
    await write_file.run({"path": "big.py", "content": versions[-1]}, context)
    await row(title, context, write_file, lambda run: {"path": "big.py", "content": versions[run]})


async def log(context):
    blocks, block = max(2, int(1000 * SCALE)), (b"x" * 99 + b"\n") * 10_000
    with open(context.files.root / "log", "wb") as file:
        file.writelines([block] * blocks)
    for place, offset in {"start": 1, "middle": blocks * 5000, "end": -20}.items():
        title = f"`read_file`, 20 lines at the {place} of {blocks:,} MB"
        await row(title, context, read_file, {"path": "log", "offset": offset, "limit": 20})


async def tree(context):
    root, count, bodies = context.files.root, int(80_000 * SCALE), [code(110) for _ in range(100)]
    (root / ".gitignore").write_text("".join(f"*.x{n}\nbuild{n}/\n" for n in range(50)))
    for n in range(count):
        path = root / f"package{n // 2000}/module{n // 10 % 200}/file{n}.{'py' if n % 10 else 'md'}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(bodies[n % 100] + ("def rare_name():\n" if n % 5000 == 0 else ""))
    os.sync()
    await row(f"`list_files`, {count:,} files", context, list_files, {}, ["--files"])
    await row("the same, with a glob", context, list_files, {"glob": "*.md"}, ["--files", "-g", "*.md"])
    for title, pattern in {"a rare word": "rare_name", "a regex": r"def \w+\(", "a word in every file": "item"}.items():
        await row(f"`search`, {title}", context, search, {"pattern": pattern}, ["-n", "-m1", pattern])


if __name__ == "__main__":
    print("| Call | ms | ripgrep alone, ms |\n|---|--:|--:|")
    for part in (changes, log, tree):
        with tempfile.TemporaryDirectory() as folder:
            Bench(Path(folder)).run(part)
