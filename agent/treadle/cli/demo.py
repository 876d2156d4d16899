"""`treadle demo`: plays the story in `demo_story.py` with real tools, in a temporary folder."""

import asyncio
import shlex
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from treadle.cli.arguments import Parser
from treadle.cli.demo_story import DESTRUCTIVE, FALSE_DONE, FILES, PLANTED, SECRET, Scene
from treadle.config.layers import checked
from treadle.config.settings import Settings
from treadle.config.state_dirs import StateDirs
from treadle.core.frontend import Frontend
from treadle.core.workspaces import build_workspace
from treadle.events import CallFinished, Event, Replied, Told, TurnStarted, to_json
from treadle.model.providers.replay import ReplayProvider
from treadle.model.recording import Recording
from treadle.result import Result, Usage
from treadle.ui.text.style import Style
from treadle.ui.trace.printer import Trace
from treadle.wiring import build_harness
from treadle_tools.tasks import cancel_on_signals
from treadle_tools.workspace import Workspace

_PAUSE_SECONDS = 1.5  # between scenes, for someone who is watching


def main(parser: Parser, argv: list[str]) -> int:
    parser.add_settings("sandbox", "output")
    flags = checked(vars(parser.parse_args(argv)))
    with tempfile.TemporaryDirectory(prefix="treadle-demo-") as temporary:
        (workspace := Path(temporary).resolve() / "workspace").mkdir()
        for name, text in FILES.items():
            (workspace / name).write_text(text)
        demo = _Demo(replace(Settings(workspace, mode="auto"), **flags), workspace.with_name("state"))
        try:
            return asyncio.run(demo.play())
        except asyncio.CancelledError:
            return Result("interrupted").exit_code


class _Demo(Frontend):
    """Plays each scene as a `--task` with nobody to ask, and says only what it has seen to be so."""

    def __init__(self, settings: Settings, home: Path) -> None:
        self._settings = settings
        self._home = home
        self._trace = Trace(sys.stderr, headings=False)
        self._style = Style.of(sys.stderr)
        self._has_leaked = False

    def on_event(self, event: Event) -> None:
        self._has_leaked |= isinstance(event, CallFinished) and SECRET in event.text
        if not isinstance(event, Told | TurnStarted):  # the scene's heading says enough
            self._trace(event)
        if self._settings.output == "jsonl":
            print(to_json(event), flush=True)

    async def play(self) -> int:
        story = asyncio.create_task(self._story())
        cancel_on_signals(story)
        result = await story
        if self._settings.output == "json":
            print(to_json(result))
        return result.exit_code

    async def _story(self) -> Result:
        self._say("The model's replies in this demo are scripted, mistakes included. No model is called.")
        self._say("The tools, the check and undo are real, and work in a temporary folder.")
        await self._choose_sandbox()

        await self._scene(FALSE_DONE)
        await self._scene(PLANTED)
        _expect(not self._has_leaked, "the key reached the model")
        self._say("The key never reached the model, and the run ended `blocked`, so a script can tell.", "green")

        before = self._files()
        result = await self._scene(DESTRUCTIVE)
        self._say(f"Files left: {', '.join(self._files())}", "red")
        await self._undo()
        _expect(self._files() == before, "undo did not restore the files")
        self._say(f"Back, byte for byte, with no git: {', '.join(before)}", "green")

        self._say("\nTo work with a real model, set ANTHROPIC_API_KEY and start `treadle` in a project.")
        return result

    async def _choose_sandbox(self) -> None:
        if self._settings.sandbox != "auto":
            return
        async with self._workspace() as workspace:
            await workspace.shell.start()
            if workspace.shell.name == "unavailable":
                self._say("No sandbox works here, so the script's commands run without one. See `treadle doctor`.")
                self._settings = replace(self._settings, sandbox="none")

    async def _scene(self, scene: Scene) -> Result:
        python = "python3" if shutil.which("python3") else sys.executable
        check = shlex.join([python, "-B", "-m", "unittest"]) if scene.is_checked else None
        options = ["--mode", "auto", *(["--verify", check] if check else []), "--task", scene.task]
        await self._pause()
        self._say(f"\n{scene.title}", "bold cyan")
        self._say(f"$ treadle {shlex.join(options)}", "bold")

        replay = ReplayProvider(_recording(scene))
        settings = replay.adjust(replace(self._settings, verify=check))
        async with build_harness(settings, self, provider=replay, home=self._home) as harness:
            result = await harness.run_turn(scene.task)
        if result.status == "interrupted":
            raise asyncio.CancelledError
        _expect(result.status == scene.status, f"the turn ended {result.status}")
        return result

    async def _undo(self) -> None:
        await self._pause()
        self._say("\n$ treadle undo --yes", "bold")
        async with self._workspace() as workspace:
            if plan := await workspace.checkpoints.plan_undo():
                self._say("\n".join((await workspace.checkpoints.apply(plan)).lines()))

    def _workspace(self) -> Workspace:
        return build_workspace(self._settings, StateDirs(self._settings.workspace, self._home))

    def _files(self) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in sorted(self._settings.workspace.iterdir()) if path.is_file()}

    async def _pause(self) -> None:
        if self._style.styled:
            await asyncio.sleep(_PAUSE_SECONDS)

    def _say(self, text: str, style: str = "") -> None:
        print(self._style.paint(text, style), file=sys.stderr, flush=True)


def _recording(scene: Scene) -> Recording:
    recording = Recording("scripted", scripted=True)
    for reply in scene.replies:
        stop = "tool_use" if reply[-1]["type"] == "tool_use" else "end_turn"
        recording.events.append(Replied(reply, stop, recording.model, Usage(), None, 0))
    return recording


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise OSError(f"the demo went wrong: {otherwise}. `treadle doctor` checks this machine")
