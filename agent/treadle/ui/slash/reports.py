"""Commands that report on the session."""

import asyncio
import re
from collections.abc import Mapping

from treadle.config.setups import setup_of
from treadle.errors import UsageError
from treadle.session.timeline import timeline
from treadle.ui.slash.console import Console
from treadle.ui.text.escaping import one_line
from treadle.ui.text.findings import finding_lines
from treadle.ui.text.numbers import clock, dollars, tokens
from treadle.ui.text.style import Style, cells, fit, pad
from treadle.ui.trace.narrator import retold
from treadle_tools.text import counted

_BAR = 20
_NARROWEST_COLUMN = 24


def two_columns(table: Mapping[str, str], style: Style) -> list[str]:
    """In a narrow window the words go under their name."""
    width = max(map(cells, table)) + 2
    lines = []
    for name, words in table.items():
        if style.width() - width < _NARROWEST_COLUMN:
            lines += [f"  {style.paint(name, 'cyan')}", *style.wrap(f"    {words}", "    ")]
        else:
            lines += style.wrap(f"  {style.paint(pad(name, width), 'cyan')}{words}", " " * (width + 2))
    return lines


async def cost(console: Console, _: str) -> None:
    session = console.harness.session
    usage = session.usage
    kept = session.keep_warm_usd
    table = {
        "cost": dollars(session.cost_usd) or "unknown: set this model's price in config.toml",
        **({"in pauses": f"{dollars(kept)} of that, to keep the cache warm"} if kept else {}),
        "input": f"{usage.input_tokens:,} tokens",
        "cache writes": f"{usage.cache_creation_input_tokens:,} tokens",
        "cache reads": f"{usage.cache_read_input_tokens:,} tokens, {usage.cache_hit_rate:.0%} of all input",
        "output": f"{usage.output_tokens:,} tokens",
        "work": f"{counted(len(session.turns), 'turn')}, {clock(session.seconds)}",
    }
    console.tell(*two_columns(table, console.style))


async def context(console: Console, _: str) -> None:
    transcript = console.harness.session.transcript
    used = transcript.tokens
    window = console.harness.model.info.window
    parts = transcript.parts()
    style = console.style
    width = max(map(cells, parts), default=0)
    whole = sum(parts.values()) or 1
    bar = min(_BAR, style.width() - width - 13)
    rows = [
        f"  {pad(one_line(name), width)} {tokens(size):>7}  {style.paint('█' * round(bar * size / whole), 'cyan')}"
        for name, size in parts.items()
    ]
    console.tell(f"About {tokens(used)} of {tokens(window)} tokens ({used / window:.0%})", *rows)
    harness = console.harness
    if found := finding_lines(harness.findings(), setup_of(harness.settings, harness.dirs).places.shown):
        console.tell(*(line for text in found for line in style.wrap(text, "    ")))


async def jobs(console: Console, arguments: str) -> None:
    known = console.harness.workspace.shell.jobs
    match arguments.split():
        case ["stop", id] if id in known:
            await known[id].stop()
        case ["stop", id]:
            raise UsageError(f"There is no job {id}.")
        case [_, *_]:
            raise UsageError("Use /jobs or /jobs stop ID.")
    rows = [fit(f"{id:>4}  {job.state:8}  {one_line(job.command)}", console.style.width()) for id, job in known.items()]
    console.tell(*rows or ["No background commands."])


async def output(console: Console, which: str) -> None:
    if not (wanted := re.fullmatch(r"(?:(\d{1,9})\.)?(\d{1,9})|", which)):
        raise UsageError("Use /output, /output STEP or /output TURN.STEP.")
    turns = timeline(await asyncio.to_thread(console.harness.session.events))
    steps = {(turn.number, step.number): step.activity for turn in turns for step in turn.steps if step.activity}
    fitting = [key for key in steps if all(n is None or int(n) == k for n, k in zip(wanted.groups(), key, strict=True))]
    if not fitting:
        raise UsageError(f"No step {which} has made a call." if which else "No step has made a call yet.")
    turn, step = fitting[-1]
    console.tell(
        console.style.paint(f"turn {turn}, step {step}", "cyan"), *retold(steps[turn, step], console.style, full=True)
    )
