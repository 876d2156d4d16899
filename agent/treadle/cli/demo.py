"""`treadle demo`: a recorded run of the sample task, played with real tools in a temporary folder."""

import asyncio
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from treadle.cli import task
from treadle.cli.arguments import Parser
from treadle.config.layers import checked
from treadle.config.settings import Settings
from treadle.model.providers.replay import ReplayProvider
from treadle.model.recording import Recording

RECORDING = Path(__file__).with_name("demo.jsonl")
TODO = "buy milk\nwrite blog post about agents\nbuy milk\n"


def main(parser: Parser, argv: list[str]) -> int:
    parser.add_settings("sandbox", "output")
    flags = checked(vars(parser.parse_args(argv)))
    recording = Recording.load(RECORDING)
    source = "scripted replies" if recording.scripted else f"a recorded run of the model {recording.model}"
    _say(f"This is a replay of {source}. No model is called, but the tools are real, and work in a temporary folder.")
    with tempfile.TemporaryDirectory(prefix="treadle-demo-") as temporary:
        (workspace := Path(temporary).resolve() / "workspace").mkdir()
        (workspace / "todo.txt").write_text(TODO)
        replay = ReplayProvider(recording)
        settings = replay.adjust(replace(Settings(workspace, mode="auto"), **flags))
        code = asyncio.run(task.run(settings, *recording.prompts, provider=replay, home=Path(temporary, "state")))
        for path in sorted(workspace.iterdir(), reverse=True):
            _say(f"\n{path.name}:\n" + "\n".join(f"  {line}" for line in path.read_text().splitlines()))
    _say("\nTo run it for real, set ANTHROPIC_API_KEY and start `treadle` in a project.")
    return code


def _say(text: str) -> None:
    print(text, file=sys.stderr)
