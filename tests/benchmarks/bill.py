"""What a scripted hour costs by the API's cache rules, on a simulated clock: python tests/benchmarks/bill.py"""

import asyncio
import json
import os
import re
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS))

from support.cache import Cache, tokens_in  # noqa: E402
from support.command import Treadle  # noqa: E402
from support.scripted import Person  # noqa: E402
from support.server import Reply, Server, call, shell, text  # noqa: E402
from treadle.config.settings import Settings  # noqa: E402
from treadle.core.frontend import Decision  # noqa: E402
from treadle.wiring import build_harness  # noqa: E402

PAUSES = (6, 10, 14, 20)  # minutes, between five turns
MAX_TURNS = 10
STEPS = 12  # in a turn; the last is its answer
STEP_SECONDS = 10
RESULT_LINES = 104  # of each command, which brings the context to 150,000 tokens
MCP_TOOLS = 40
REMARK = "That part is as I expected, so I will read the next one and compare the two. " * 4
PROMPT = "Go through the next parts, and tell me what you find."


def prepare(workspace, folder):
    """Writes the files that the script reads. Returns the path of the MCP server's configuration."""
    for part in range(STEPS * MAX_TURNS):
        lines = (
            f"Part {part:02}, line {line:03}: the quick brown fox jumps over the dog.\n" for line in range(RESULT_LINES)
        )
        (workspace / f"part-{part}.txt").write_text("".join(lines))
    field = {"type": "string", "description": "One of the record's fields, as the tracker shows it."}
    schema = {"type": "object", "properties": dict.fromkeys(("project", "id", "title", "state", "owner"), field)}
    about = "Looks up or changes one kind of record in the tracker, and returns the record as it then is. " * 2
    tools = [{"name": f"record_{n}", "description": about, "inputSchema": schema} for n in range(MCP_TOOLS)]
    (folder / "results.json").write_text(json.dumps({"tools/list": {"tools": tools}}))
    entry = {
        "command": sys.executable,
        "args": [str(TESTS / "support/raw_mcp_server.py"), str(folder / "results.json")],
    }
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": {"tracker": entry}}))
    return folder / "mcp.json"


class Clock:
    """Real time, plus what has been skipped."""

    def __init__(self):
        self.skipped = 0
        self._still = asyncio.Lock()  # a skip during a request would time it out

    def running(self):
        wall, steady = time.time, time.monotonic
        return patch.multiple(time, time=lambda: wall() + self.skipped, monotonic=lambda: steady() + self.skipped)

    def time_replies(self, model):
        reply = model.reply

        async def timed(request, emit):
            async with self._still:
                replied = await reply(request, emit)
                self.skipped += STEP_SECONDS if request.purpose == "step" else 0
                return replied

        model.reply = timed

    async def pause(self, minutes):
        """In short hops, so that whatever falls due is done on time."""
        for _ in range(minutes * 12):
            async with self._still:
                self.skipped += 5
            await asyncio.sleep(0.001)


class Script:
    """Answers each request with the next step, and with the usage that the cache's rules give."""

    def __init__(self, run=shell, recall_every=0):
        """With `recall_every`, it takes an extra step to ask for each so-manyth result that has been pruned."""
        self._recall_every = recall_every
        self._recalled = set()
        self.steps = 0
        self.context = 0  # tokens in the latest request
        self._run = run
        self._cache = Cache()

    def __call__(self, body):
        usage = self._cache.usage(body, time.time())
        self.context = sum(usage.values())
        if body["max_tokens"] == 1:
            return Reply([text("I")], "max_tokens", usage | {"output_tokens": 1})
        if id := self._to_recall(body):
            calls = [call("recall", query=id)]
        else:
            calls = [self._run(f"cat part-{self.steps}.txt")] if (self.steps + 1) % STEPS else []
            self.steps += 1
        content = [text(REMARK), *calls]
        return Reply(content, usage=usage | {"output_tokens": tokens_in(content)}, piece=1000)

    def _to_recall(self, body):
        pruned = re.findall(r"call recall with the query \W+(\w+)", json.dumps(body)) if self._recall_every else []
        id = next((id for id in pruned[:: self._recall_every or 1] if id not in self._recalled), None)
        self._recalled.add(id)
        return id


async def hour(settings, clock, pauses):
    person = Person([Decision(True)])
    person.interactive = True
    async with build_harness(settings, person) as harness:
        clock.time_replies(harness.model)
        for minutes in pauses:
            result = await harness.run_turn(PROMPT)
            assert result.status == "done", result
            await clock.pause(minutes)
        return harness.session


def measure(name, pauses, recall_every=0, **options):
    clock = Clock()
    options["max_seconds"] = 10**6  # a budget starts by the real clock, and would count all that was skipped
    with tempfile.TemporaryDirectory() as folder, Server(keep=1) as server, clock.running():
        treadle = Treadle(Path(folder), server)
        server.otherwise = script = Script(recall_every=recall_every)
        settings = Settings(
            treadle.workspace, mode="auto", mcp_config=prepare(treadle.workspace, Path(folder)), **options
        )
        with patch.dict(os.environ, treadle.env, clear=True):
            session = asyncio.run(hour(settings, clock, pauses))
        assert script.steps == STEPS * len(pauses) and not server.rejected and server.saw("tracker (40 tools)")
    usage = session.usage
    tokens = f"{script.context:,} | {usage.cache_creation_input_tokens:,} | {usage.cache_read_input_tokens:,}"
    print(f"| {name} | {session.cost_usd:.2f} | {session.keep_warm_usd:.2f} | {tokens} |", flush=True)


if __name__ == "__main__":
    print("| | Dollars | Of which in pauses | Last context | Cache writes | Cache reads |\n|---|--:|--:|--:|--:|--:|")
    measure("Treadle", (*PAUSES, 0))
    measure("If the model recalls every fifth pruned result", (*PAUSES, 0), recall_every=5)
    measure("With `--keep-old-results`", (*PAUSES, 0), keep_old_results=True)
    measure("With `--let-cache-expire`", (*PAUSES, 0), let_cache_expire=True)
    measure("Left open for an hour afterwards", (*PAUSES, 60))
    for turns in (4, MAX_TURNS):
        pauses = (*islice(cycle(PAUSES), turns - 1), 0)
        measure(f"{turns} turns", pauses)
        measure(f"{turns} turns, with `--keep-old-results`", pauses, keep_old_results=True)
