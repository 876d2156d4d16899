"""What set-up costs: reading it at the start, and a hook or a rule at each step. Scripted replies, in one process.

Run it with `python tests/benchmarks/set_up.py`.
"""

import asyncio
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.scripted import Scripted
from support.server import shell
from treadle.config.settings import Settings
from treadle.config.setups import with_setup

STEPS = 30
HOOK = json.dumps({"hooks": {"PreToolUse": [{"hooks": [{"command": "cat >/dev/null"}]}]}})
RULES = {"deny": [f"Read(./private{n}/**)" for n in range(20)], "allow": [f"Bash(tool{n} *)" for n in range(500)]}
SKILL = "---\ndescription: Does a thing. Use when: asked\nallowed-tools: Read, Grep\n---\n" + "Words. " * 500
CASES = {
    "nothing": {},
    "a project's hook": {"project/.claude/settings.json": HOOK},
    "the user's hook": {"home/.claude/settings.json": HOOK},
    "520 rules": {"project/.claude/settings.json": json.dumps({"permissions": RULES})},
    "500 skills": {f"project/.claude/skills/s{n}/SKILL.md": SKILL for n in range(500)},
}


async def measure(root):
    scripted = Scripted(root)
    scripted.script(*(shell(f"echo {n}") for n in range(STEPS)))
    started = time.perf_counter()
    async with scripted.harness(setup=with_setup(Settings(root), lambda *_: True).setup) as harness:
        opened = time.perf_counter() - started
        await harness.run_turn("Go.")
    return opened, statistics.median(event.seconds for event in scripted.person.events if event.type == "step_finished")


for name, files in [("warm-up", CASES["520 rules"]), *CASES.items()]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.clear()
        os.environ.update(HOME=f"{folder}/home", PATH=os.defpath)
        for path, text in {"home/.keep": "", "project/.keep": "", **files}.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_text(text)
        opened, step = asyncio.run(measure(Path(folder, "project").resolve()))
        print(f"{name:18} open {opened * 1000:6.1f} ms, step {step * 1000:6.1f} ms")
