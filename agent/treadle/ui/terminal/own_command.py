"""`!command`: the user's own command, whose output the model sees too."""

import time

from treadle.errors import UsageError
from treadle.ui.slash.console import Console
from treadle.ui.text.escaping import strip_controls
from treadle.ui.text.numbers import dotted, duration
from treadle.ui.trace.call_view import Running
from treadle.ui.trace.narrator import Narrator


async def run_own_command(console: Console, narrator: Narrator, command: str) -> None:
    if not command:
        raise UsageError("Put a command after the !, such as !git status")
    started = time.monotonic()
    running = narrator.running["!"] = Running("!", {"command": command})
    narrator.activity = "Running"
    try:
        done = await console.harness.run_own_command(command, running.add)
    finally:
        del narrator.running["!"]
    outcome = "timed out" if done.exit_code is None else f"exit {done.exit_code}"
    figures = dotted(outcome, duration(time.monotonic() - started), "the model will see this")
    output = strip_controls(done.output).rstrip()
    console.tell(
        *(output.split("\n") if output else []), console.style.paint(figures, "dim" if done.exit_code == 0 else "red")
    )
