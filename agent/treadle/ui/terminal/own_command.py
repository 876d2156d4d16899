"""`!command`: the user's own command, whose output the model sees too."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from treadle.errors import UsageError
from treadle.ui.text.escaping import strip_controls
from treadle.ui.text.numbers import dotted, duration
from treadle.ui.trace.call_view import Running

if TYPE_CHECKING:
    from treadle.ui.terminal.repl import Repl


async def run_own_command(repl: Repl, command: str) -> None:
    if not command:
        raise UsageError("Put a command after the !, such as !git status")
    narrator, started = repl.narrator, time.monotonic()
    running = narrator.running["!"] = Running("!", {"command": command})
    narrator.activity = "Running"
    try:
        done = await repl.harness.run_own_command(command, running.add)
    finally:
        del narrator.running["!"]
    outcome = "timed out" if done.exit_code is None else f"exit {done.exit_code}"
    figures = dotted(outcome, duration(time.monotonic() - started), "the model will see this")
    output = strip_controls(done.output).rstrip()
    repl.tell(
        *(output.split("\n") if output else []), repl.style.paint(figures, "dim" if done.exit_code == 0 else "red")
    )
