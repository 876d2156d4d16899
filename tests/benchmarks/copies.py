"""What a private copy costs, beside `cp -a` and `git worktree add`: python tests/benchmarks/copies.py [FILES…]

Source files average 4 KB, twenty to a folder, and are committed. `node_modules` holds 20,000 more. A copy's time runs
until its first command has ended. Up to 10,000 files, each figure is the median of three interleaved runs.
"""

import asyncio
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from treadle_tools.copies.private_copy import PrivateCopy
from treadle_tools.grants import Grants
from treadle_tools.workspace import Workspace, WorkspaceOptions

DEPENDENCIES = 20_000


def run(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout


def populate(root, files):
    chance = random.Random(0)
    for top, count in (("src", files), ("node_modules", DEPENDENCIES)):
        for number in range(count):
            folder = root / top / f"p{number // 100}" / f"m{number // 20}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"f{number}.js").write_text(chance.randbytes(chance.randint(0, 4096)).hex())
    (root / "package.json").write_text("{}")
    (root / ".gitignore").write_text("node_modules\n")
    for arguments in ("init", "add -A", "-c user.name=A -c user.email=a@example.com -c gc.auto=0 commit -m A"):
        run("git", *arguments.split(), cwd=root)


def clocks():
    return time.perf_counter(), sum(os.times()[:4])


def since(start, folder):
    wall, cpu = (now - then for now, then in zip(clocks(), start, strict=True))
    return wall * 1000, cpu * 1000, int(run("du", "-sk", folder).split()[0]) / 1024


async def measure(folder, files):
    populate(root := folder / "work", files)
    rows = {}
    options = WorkspaceOptions(folder / "store", folder / "cache", hidden=[folder / "copies"])
    async with Workspace(root, options, Grants(), None) as real:
        await real.shell.run("true")
        for round in range(3 if files <= 10_000 else 1):
            start = clocks()
            copy = await PrivateCopy.make(real, folder / "copies")
            async with await copy.open(real) as workspace:
                await workspace.shell.run("true")
                rows.setdefault("private copy", []).append(ready := since(start, copy.folder))
                start = clocks()
                async with workspace.checkpoints.track():
                    pass
                wall, cpu, disk = since(start, copy.folder)
                rows.setdefault("then its first checkpoint", []).append((wall, cpu, disk - ready[2]))
            await copy.delete()
            for name, command in {
                "cp -a": ("cp", "-a", "."),
                "git worktree add": ("git", "worktree", "add", "-d"),
            }.items():
                start = clocks()
                run(*command, to := folder / f"{command[0]}-{round}", cwd=root)
                rows.setdefault(name, []).append(since(start, to))
                run("rm", "-r", to)
    print(f"{files:,} files")
    for name, runs in rows.items():
        wall, cpu, disk = map(statistics.median, zip(*runs, strict=True))
        print(f"  {name:<32}{wall:>8,.0f} ms{cpu:>8,.0f} ms of CPU{disk:>7,.0f} MB", flush=True)


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or (1000, 10_000, 80_000)):
        with tempfile.TemporaryDirectory() as temporary:
            asyncio.run(measure(Path(temporary).resolve(), count))
