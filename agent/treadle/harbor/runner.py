"""Runs one turn in a task's container: `python -m treadle.harbor.runner LOGS [OPTIONS]`.

Some tasks are graded on a server that the agent started, and Treadle ends its background jobs when it exits. So the
turn runs in a detached process, which stays while any job does. The command itself returns as soon as the turn is over.
"""

import asyncio
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from treadle.cli.arguments import main_parser, settings_from
from treadle.config.settings import Settings
from treadle.core.frontend import Frontend
from treadle.errors import UsageError
from treadle.events import Event, is_durable, to_json
from treadle.harbor import EVENTS, INSTRUCTION, PID
from treadle.wiring import build_harness

_DONE = "done"
_NOTE = (
    "You are alone in a throwaway container, and may install packages and change any file. The work is checked after "
    "you stop. Start a server that must still be up then with `background`, and leave it running."
)


def main(logs: Path, options: list[str]) -> str | None:
    """Returns what went wrong, if the turn came to no outcome of its own."""
    reading, writing = os.pipe()
    if os.fork():
        os.close(writing)
        with open(reading) as pipe:
            report = pipe.read()
        return None if report == _DONE else f"treadle: {report or (logs / 'stderr.txt').read_text()}"
    os.setsid()
    with open(os.devnull) as nothing, (logs / "stderr.txt").open("w") as errors:
        for file, place in ((nothing, 0), (errors, 1), (errors, 2)):
            os.dup2(file.fileno(), place)

    def finish(report: str) -> None:
        (logs / PID).unlink(missing_ok=True)
        # The command may have been killed at its time limit, and the task is graded all the same.
        with suppress(BrokenPipeError), open(writing, "wb", buffering=0) as pipe:
            pipe.write(report.encode())

    try:
        # The task's own files are never trusted to loosen a setting or start a server.
        asyncio.run(_work(logs, settings_from(main_parser().parse_args(options), lambda *_: False), finish))
    except UsageError as error:
        finish(str(error))
    return None


async def _work(logs: Path, settings: Settings, finish: Callable[[str], None]) -> None:
    note = _NOTE
    if settings.workspace == Path("/"):  # checkpoints would copy the whole system
        settings = replace(settings, workspace=Path(tempfile.mkdtemp(prefix="workspace-")))
        note += " The task's relative paths start from /, not from the workspace."
    with (logs / EVENTS).open("w", buffering=1) as file:
        async with build_harness(settings, _EventWriter(file), home=Path(tempfile.mkdtemp())) as harness:
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, harness.interrupt)
            (logs / PID).write_text(str(os.getpid()))
            harness.agent.inbox.note(note)
            result = await harness.run_turn((logs / INSTRUCTION).read_text(encoding="utf-8"))
            asyncio.get_running_loop().remove_signal_handler(signal.SIGTERM)
            finish(str(result.reason) if result.status == "error" else _DONE)
            while any(job.running for job in harness.workspace.shell.jobs.values()):
                await asyncio.sleep(1)


class _EventWriter(Frontend):
    def __init__(self, file: TextIO) -> None:
        self._file = file

    def on_event(self, event: Event) -> None:
        if is_durable(event):
            print(to_json(event), file=self._file)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
