"""The adapter: `harbor run -a treadle.harbor.agent:Treadle`."""

import asyncio
import json
import shlex
import tempfile
from pathlib import Path
from typing import Any

from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.agents.options import InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from harbor.models.trajectories import Trajectory

from treadle.harbor import EVENTS, INSTRUCTION, PID
from treadle.harbor.trajectory import read_log, trajectory
from treadle.result import Result

HOME = "/installed-agent"
_BIN = f"{HOME}/treadle/bin"
_VARIABLES = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    *("OPENROUTER_API_KEY", "GEMINI_API_KEY", "DEEPSEEK_API_KEY"),
)
# The container is the sandbox, and Harbor sets each task's time limit.
_FLAGS = "--mode auto --sandbox none --allow-write / --allow-env * --max-steps 2000 --max-tokens 2000000000"
_FLAGS += " --max-seconds 86400"
# uv brings a Python of its own, so the task's Python and PATH are left alone.
_INSTALL = f"""
set -e
export UV_PYTHON_INSTALL_DIR={HOME}/python UV_PYTHON_PREFERENCE=${{UV_PYTHON_PREFERENCE:-only-managed}} UV_NO_CACHE=1
PATH=$PATH:{HOME}/uv
command -v uv || curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL={HOME}/uv sh
cd {HOME}
uv venv --python 3.13 treadle
uv pip install --compile-bytecode --python treadle ./*.whl
chmod -R a+rX .
"""


class Options(InstalledAgentOptions):  # type: ignore[misc]
    """What `--ak NAME=VALUE` can set."""

    wheel: Path | None = None  # the Treadle to install
    flags: str = ""  # more options for it


class Treadle(BaseInstalledAgent):  # type: ignore[misc]
    """Installs Treadle in a task's container, runs one turn there, and reports its cost and trajectory."""

    capabilities = AgentCapabilities(atif=True, reasoning_effort=True)
    options_model = Options

    @staticmethod
    def name() -> str:
        return "treadle"

    def get_version_command(self) -> str:
        return f"{_BIN}/treadle --version"

    def parse_version(self, stdout: str) -> str:
        return stdout.split()[-1]

    async def install(self, environment: BaseEnvironment) -> None:
        if not (wheel := self.options.wheel):
            raise ValueError("name Treadle's wheel with --ak wheel=PATH, or use scripts/terminal-bench")
        await self.ensure_system_dependencies(environment, ("curl", "bash", "tar"))
        await environment.upload_file(wheel, f"{HOME}/{wheel.name}")
        await self.exec_as_root(environment, command=_INSTALL)

    @with_prompt_template  # type: ignore[untyped-decorator]
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        logs = self.environment_logs_dir
        with tempfile.TemporaryDirectory() as folder:  # as a file, since an argument has a size limit
            (file := Path(folder, INSTRUCTION)).write_text(instruction, encoding="utf-8")
            await environment.upload_file(file, str(logs / INSTRUCTION))
        # -I keeps the task's own Python variables and files from acting on Treadle.
        command = shlex.join([f"{_BIN}/python", "-I", "-m", "treadle.harbor.runner", str(logs), *self._flags()])
        variables = {name: value for name in _VARIABLES if (value := self._get_env(name))}
        try:
            await self.exec_as_agent(environment, command=command, env=variables)
        except asyncio.CancelledError:  # the time is up, and the turn must not work on while it is graded
            pid = shlex.quote(str(logs / PID))
            stop = f'kill "$(cat {pid})" && while [ -e {pid} ]; do sleep 0.1; done'
            await environment.exec(command=stop, user="root", timeout_sec=15)
            raise

    def populate_context_post_run(self, context: AgentContext) -> None:
        if not (events := read_log(self.logs_dir / EVENTS)):
            return
        document = trajectory(events, self.version() or "unknown")
        text = json.dumps(Trajectory.model_validate(document).to_json_dict(), indent=2)
        (self.logs_dir / "trajectory.json").write_text(text)
        totals: dict[str, Any] = document["final_metrics"]
        context.n_input_tokens = totals["total_prompt_tokens"]
        context.n_cache_tokens = totals["total_cached_tokens"]
        context.n_output_tokens = totals["total_completion_tokens"]
        context.cost_usd = totals["total_cost_usd"]
        result = next((event for event in reversed(events) if isinstance(event, Result)), None)
        context.metadata = {"status": result and result.status, "reason": result and result.reason}

    def _flags(self) -> list[str]:
        flags = _FLAGS.split()
        if self.model_name:
            provider, _, model = self.model_name.partition("/")
            flags += ["--provider", provider, "--model", model] if model else ["--model", provider]
        if effort := self.options.reasoning_effort:
            flags += ["--effort", effort]
        return [*flags, *shlex.split(self.options.flags)]
