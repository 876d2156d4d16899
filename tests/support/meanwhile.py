"""An agent in a real sandbox, and a user who works in the same folder while its commands run."""

import asyncio
import itertools
import shlex
import sqlite3
import subprocess
import sys
from contextlib import asynccontextmanager, closing

from support.context import call_tool
from support.shells import Machine, until
from support.undo import sh
from treadle_tools.builtin.run_shell import run_shell
from treadle_tools.context import Context
from treadle_tools.workspace import Workspace, WorkspaceOptions


class Pair:
    """`run` is the agent, and `user` is the user."""

    def __init__(self, machine, workspace):
        self.machine = machine
        self.root = machine.root
        self.workspace = workspace
        self.checkpoints = workspace.checkpoints
        self._turns = itertools.count(1)
        self._pauses = itertools.count()
        self.begin()

    def begin(self):
        self.checkpoints.begin_turn("s", next(self._turns), "request")

    def user(self, command):
        return sh(self.root, command)

    async def run(self, *parts, **options):
        """Run one command, and return what the model reads. It waits at each part that is a function, for that."""
        script = []
        pauses = []
        for part in parts:
            if isinstance(part, str):
                script.append(part)
            else:
                name = self.workspace.scratch / f"home/.pause-{next(self._pauses)}"
                script.append(
                    f"touch {shlex.quote(str(name))}; while [ -e {shlex.quote(str(name))} ]; do sleep 0.01; done"
                )
                pauses.append((name, part))
        context = Context(self.workspace, self.workspace.files, self.machine.ask)
        call = asyncio.create_task(call_tool(run_shell, {"command": "\n".join(script), **options}, context))
        for name, act in pauses:
            await until(name.exists, 60)
            if asyncio.iscoroutine(waiting := act()):
                await waiting
            name.unlink()
        return (await call).text

    def meanwhile(self, command):
        return lambda: self.user(command)

    async def end(self):
        """Returns the turn's `changed`."""
        return (await self.checkpoints.end_turn()).paths

    async def undo(self, **which):
        plan = await self.checkpoints.plan_undo(**which)
        return plan and await self.checkpoints.apply(plan)


class DatabaseServer(subprocess.Popen):
    """A process of the user's that holds dev.db open in WAL mode."""

    CODE = """import sqlite3, sys
db = sqlite3.connect('dev.db', isolation_level=None)
db.executescript('PRAGMA journal_mode = WAL; CREATE TABLE t (who)')
while who := input('\\n'):
    db.execute('INSERT INTO t VALUES (?)', (who,))"""

    def __init__(self, root):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        super().__init__([sys.executable, "-ISuc", self.CODE], cwd=root, text=True, bufsize=1, **pipes)
        self.stdout.readline()

    def insert(self, who):
        print(who, file=self.stdin)
        self.stdout.readline()


def rows_of(database):
    with closing(sqlite3.connect(database)) as db:
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        return [who for (who,) in db.execute("SELECT who FROM t")]


def play(tmp_path, tier, setup, scene, *, root=".", **options):
    """Run `setup` as the user, and then the coroutine function `scene` with a `Pair`."""
    machine = Machine(tmp_path)
    machine.allow = True
    sh(machine.root, setup)
    machine.root = (machine.root / root).resolve()

    async def session():
        async with together(machine, tier, **options) as pair:
            await scene(pair)

    asyncio.run(session())


@asynccontextmanager
async def together(machine, tier, **options):
    folders = machine.folder / "store", machine.folder / "cache", machine.folder
    workspace = Workspace(
        machine.root, WorkspaceOptions(*folders, sandbox=tier, **options), machine.grants, machine.ask
    )
    async with machine._started(workspace.shell, tier, workspace.close):
        yield Pair(machine, workspace)
