"""A Harbor environment that needs no Docker: a temporary folder is `/`. Only Harbor's own Python imports this."""

import asyncio
import os
import shlex
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc")


class Bubblewrap(BaseEnvironment):
    """As in a container, one PID namespace outlasts the commands, and ends whatever they left running.

    $SHOWN lists more folders to show read-only, and $PREINSTALLED is the virtual environment that has Treadle.
    """

    @staticmethod
    def type():
        return "bubblewrap"

    @property
    def capabilities(self):
        return EnvironmentCapabilities()

    def _validate_definition(self):
        pass

    async def start(self, force_build):
        self._root = Path(tempfile.mkdtemp())
        for name in ("app", "tmp", "root", "installed-agent", "logs/agent", "logs/verifier", "logs/artifacts", "run"):
            (self._root / name).mkdir(parents=True)
        if installed := os.environ.get("PREINSTALLED"):
            (self._root / "installed-agent/treadle").symlink_to(installed)
        shown = [*SYSTEM, *os.environ["SHOWN"].split(":")]
        binds = [word for path in shown for word in ("--ro-bind-try", path, path)]
        serve = 'while read -r name; do (bash "/run/$name" >"/run/$name.out" 2>&1; echo $? >"/run/$name.code") & done'
        self._box = await asyncio.create_subprocess_exec(
            *("bwrap", "--bind", self._root, "/", *binds, "--dev", "/dev", "--proc", "/proc"),
            *("--unshare-pid", "--die-with-parent", "sh", "-c", serve),
            stdin=asyncio.subprocess.PIPE,
            env={"PATH": os.environ["PATH"], "HOME": "/root"},
        )

    async def stop(self, delete):
        self._box.kill()
        await self._box.wait()
        shutil.rmtree(self._root, ignore_errors=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        script = self._root / "run" / os.urandom(8).hex()
        exports = "".join(
            f"export {name}={shlex.quote(value)}\n" for name, value in (self._merge_env(env) or {}).items()
        )
        script.write_text(f"{exports}cd {cwd or self.task_env_config.workdir or '/app'}\n{command}\n")
        self._box.stdin.write(f"{script.name}\n".encode())
        async with asyncio.timeout(timeout_sec):
            while True:
                with suppress(FileNotFoundError, ValueError):
                    code = int(script.with_suffix(".code").read_text())
                    return ExecResult(stdout=script.with_suffix(".out").read_text(), stderr="", return_code=code)
                await asyncio.sleep(0.02)

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, self._inside(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._inside(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self._inside(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self._inside(source_dir), target_dir, dirs_exist_ok=True)

    def _inside(self, path):
        return self._root / str(path).lstrip("/")
