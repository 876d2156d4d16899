"""What checkpoints cost by size of workspace: python tests/benchmarks/undo.py [FILES…]

Files average 4 KB, ten to a folder. A step is `track` and `guards`, less the time of the change itself.
"""

import asyncio
import os
import random
import resource
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from treadle_tools.checkpoints.checkpoints import Checkpoints
from treadle_tools.grants import Grants
from treadle_tools.secrets.secrets import Secrets


def populate(root, files):
    rng = random.Random(0)
    for number in range(files):
        folder = root / f"p{number // 1000}" / f"m{number // 10}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"f{number}.py").write_bytes(rng.randbytes(rng.randint(0, 8192)))


async def timed(work):
    start = time.perf_counter()
    await work
    return f"{(time.perf_counter() - start) * 1000:,.1f} ms"


async def step(checkpoints, change=lambda: None):
    start = time.perf_counter()
    async with checkpoints.track():
        await checkpoints.protected_paths()
        entered = time.perf_counter()
        change()
        changed = time.perf_counter()
    return (entered - start + time.perf_counter() - changed) * 1000


async def median_step(checkpoints, change):
    return f"{statistics.median([await step(checkpoints, change) for _ in range(50)]):.2f} ms"


async def undo(checkpoints):
    await checkpoints.apply(await checkpoints.plan_undo())


async def measure(folder, files):
    root, store, row = folder / "work", folder / "store", {}
    populate(root, files)
    await asyncio.sleep(0.05)  # files that have only just been written are read twice
    first = Checkpoints(root, store, Grants(), Secrets(root, Grants()))
    row["First snapshot"] = await timed(step(first))
    await first.close()
    row["Store"] = f"{sum(path.stat().st_size for path in store.rglob('*')) / 1e6:,.1f} MB"

    checkpoints = Checkpoints(root, store, Grants(), Secrets(root, Grants()))
    row["Start of a later session"] = await timed(step(checkpoints))
    checkpoints.begin_turn("benchmark", 1, "")
    row["Step, no change"] = await median_step(checkpoints, lambda: None)
    row["Step, one file"] = await median_step(checkpoints, lambda: (root / "p0/m0/f0.py").write_bytes(os.urandom(4096)))
    row["End of turn"] = await timed(checkpoints.end_turn())
    row["Peak memory so far"] = f"{peak_megabytes():.0f} MB"
    row["Undo of that turn"] = await timed(undo(checkpoints))

    checkpoints.begin_turn("benchmark", 2, "")
    doomed = sorted(root.iterdir())[:10]
    spent = await step(checkpoints, lambda: [shutil.rmtree(path) for path in doomed])
    row["Step that deletes up to 10,000 files"] = f"{spent:,.1f} ms"
    row["Undo of that"] = await timed(undo(checkpoints))
    row["Close"] = await timed(checkpoints.close())
    return row


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main():
    sizes, rows = [int(size) for size in sys.argv[1:]] or [100, 10_000, 80_000], []
    for files in sizes:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(asyncio.run(measure(Path(folder), files)))
    print("| |", " | ".join(f"{files:,} files" for files in sizes), "|")
    print("|---" * (len(sizes) + 1) + "|")
    for name in rows[0]:
        print(f"| {name} |", " | ".join(row[name] for row in rows), "|")


if __name__ == "__main__":
    main()
