"""What the write log costs real work: python tests/benchmarks/write_log.py [TIER…] [WORD…]

Each command runs bare, and as a sandboxed, checkpointed step, in turns. The figure is the best of several.
A step has two times: until the model has its result, and until its checkpoint is complete, which can be later.
Words pick the rows that have them.
"""

import asyncio
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.meanwhile import together
from support.shells import TIERS, Machine

ROUNDS = 5
SETUP = """git init -q; mkdir src; for i in $(seq 20); do echo "int f$i(void) { return $i; }" > src/$i.c; done
    for i in $(seq 200); do
    printf 'import unittest\\nclass T(unittest.TestCase):\\n def test(self): sum(range(10**5))' \\
    > src/test_$i.py; done
    for i in $(seq 20); do echo "require('node:test')('$i', () => {})" > src/$i.test.js; done
    for i in $(seq 100); do mkdir -p many/$i; seq $((i * 100000)) $((i * 100000 + 19999)) | split -l 200 - many/$i/
    done; tar cf many.tar many"""
CLEAN = "rm -rf many .venv src/*.o src/__pycache__"
UNPACK = "tar xf many.tar"
WORK = {  # what comes first, untimed, and the command
    "20 runs of cc": ("", "for f in src/*.c; do cc -O2 -c $f -o $f.o; done"),
    "200 test files": ("", "python3 -m unittest discover -s src 2>&1"),
    "node --test on 20 files": ("", "node --test src/*.test.js > /dev/null"),
    "python3 -m venv": ("", "python3 -m venv .venv"),
    "Create 5,000 empty files": ("", "mkdir many; cd many; seq 5000 | xargs touch"),
    "Unpack 10,000 files": ("", UNPACK),
    "Delete 10,000 files": (UNPACK, "rm -r many"),
}


async def measure(tier, folder, words):
    machine = Machine(folder)
    machine.allow = True

    def bare(command):
        subprocess.run(["bash", "-ec", command], cwd=machine.root, env=machine.env, capture_output=True, check=True)

    async def timed(pair, first, command, *, sandboxed):
        await pair.end()
        pair.begin()
        bare(f"{CLEAN}; {first}")
        await asyncio.sleep(0.05)  # files that have only just been written are read twice
        await pair.run("true")
        start = time.perf_counter()
        if sandboxed:
            said = await pair.run(f"set -e; {command}; echo finished")
            assert said.endswith("finished"), said
        else:
            bare(command)
        answered = time.perf_counter()
        await pair.checkpoints._submit(time.perf_counter)  # this waits its turn behind the checkpoint
        return (answered - start) * 1000, (time.perf_counter() - start) * 1000

    bare(SETUP)
    async with together(machine, tier) as pair:
        for name, work in WORK.items():
            if (words and not any(word in name for word in words)) or ("node" in name and not shutil.which("node")):
                continue
            rounds = []
            for _ in range(ROUNDS):
                plain, _ = await timed(pair, *work, sandboxed=False)
                rounds.append((plain, *await timed(pair, *work, sandboxed=True)))
            plain, *stepped = map(min, zip(*rounds, strict=True))
            cells = " | ".join(f"{ms:,.0f} | {ms / plain:.2f}" for ms in stepped)
            print(f"| {tier} | {name} | {plain:,.0f} | {cells} |", flush=True)


print("| Tier | Command | Bare, ms | To the result, ms | Ratio | To the checkpoint, ms | Ratio |")
print("|---|---|--:|--:|--:|--:|--:|")
for tier in [word for word in sys.argv[1:] if word in TIERS] or TIERS:
    with tempfile.TemporaryDirectory() as name:
        asyncio.run(measure(tier, Path(name), [word for word in sys.argv[1:] if word not in TIERS]))
