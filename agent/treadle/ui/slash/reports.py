"""Commands that report on the session."""

from __future__ import annotations

import asyncio
import re
from typing import TYPE_CHECKING

from treadle import events
from treadle.errors import UsageError
from treadle.ui.text.escaping import one_line
from treadle.ui.text.numbers import clock, dollars, tokens
from treadle.ui.text.style import Style, fit
from treadle.ui.trace.narrator import retold
from treadle_tools.output import counted

if TYPE_CHECKING:
    from treadle.ui.terminal.repl import Repl

_BAR = 20
_NARROWEST_COLUMN = 24
_CALLS = (events.CallStarted, events.CallFinished, events.Delegated, events.Checked)


def two_columns(table: dict[str, str], style: Style) -> list[str]:
    """In a narrow window the words go under their name."""
    width, lines = max(map(len, table)) + 2, []
    for name, words in table.items():
        if style.width() - width < _NARROWEST_COLUMN:
            lines += [f"  {style.paint(name, 'cyan')}", *style.wrap(f"    {words}", "    ")]
        else:
            lines += style.wrap(f"  {style.paint(name, 'cyan')}{' ' * (width - len(name))}{words}", " " * (width + 2))
    return lines


async def cost(repl: Repl, _: str) -> None:
    session = repl.harness.session
    usage = session.usage
    table = {
        "cost": dollars(session.cost_usd) or "unknown: set this model's price in config.toml",
        "input": f"{usage.input_tokens:,} tokens",
        "cache writes": f"{usage.cache_creation_input_tokens:,} tokens",
        "cache reads": f"{usage.cache_read_input_tokens:,} tokens, {usage.cache_hit_rate:.0%} of all input",
        "output": f"{usage.output_tokens:,} tokens",
        "work": f"{counted(len(session.turns), 'turn')}, {clock(repl.seconds)}",
    }
    repl.tell(*two_columns(table, repl.style))


async def context(repl: Repl, _: str) -> None:
    used, window = repl.harness.context_used()
    parts, style = repl.harness.context_parts(), repl.style
    width, whole = max(map(len, parts), default=0), sum(parts.values()) or 1
    bar = min(_BAR, style.width() - width - 13)
    rows = [
        f"  {one_line(name):{width}} {tokens(size):>7}  {style.paint('█' * round(bar * size / whole), 'cyan')}"
        for name, size in parts.items()
    ]
    repl.tell(f"About {tokens(used)} of {tokens(window)} tokens ({used / window:.0%})", *rows)


async def jobs(repl: Repl, arguments: str) -> None:
    known = repl.harness.shell.jobs
    match arguments.split():
        case ["stop", id] if id in known:
            await known[id].stop()
        case ["stop", id]:
            raise UsageError(f"There is no job {id}.")
        case [_, *_]:
            raise UsageError("Use /jobs or /jobs stop ID.")
    rows = [fit(f"{id:>4}  {job.state:8}  {one_line(job.command)}", repl.style.width()) for id, job in known.items()]
    repl.tell(*rows or ["No background commands."])


async def output(repl: Repl, which: str) -> None:
    if not (wanted := re.fullmatch(r"(?:(\d{1,9})\.)?(\d{1,9})|", which)):
        raise UsageError("Use /output, /output STEP or /output TURN.STEP.")
    steps = _calls_by_step(await asyncio.to_thread(repl.harness.session.events))
    fitting = [key for key in steps if all(n is None or int(n) == k for n, k in zip(wanted.groups(), key, strict=True))]
    if not fitting:
        raise UsageError(f"No step {which} has made a call." if which else "No step has made a call yet.")
    turn, step = fitting[-1]
    repl.tell(repl.style.paint(f"turn {turn}, step {step}", "cyan"), *retold(steps[turn, step], repl.style, full=True))


def _calls_by_step(stored: list[events.Event]) -> dict[tuple[int, int], list[events.Event]]:
    steps: dict[tuple[int, int], list[events.Event]] = {}
    turn = step = 0
    for event in stored:
        if isinstance(event, events.TurnStarted):
            turn = event.turn
        elif isinstance(event, events.StepStarted):
            step = event.step
        elif isinstance(event, _CALLS):
            steps.setdefault((turn, step), []).append(event)
    return steps
