"""A real workspace, guard and checkpoint store in which to call one tool at a time."""

import asyncio

import pytest

from treadle_tools.checkpoints.checkpoints import Checkpoints
from treadle_tools.context import Context
from treadle_tools.files.files import Files
from treadle_tools.grants import Denied, Grants
from treadle_tools.output import ToolError
from treadle_tools.sandbox.shell import Shell


class Bench:
    """`tree`, `hidden` and `readable` are relative to the workspace, which is `folder/workspace`.

    `answer` stands for the person: it gets each proposal, and returns their edit or None, or raises Denied.
    """

    def __init__(self, folder, tree=None, *, answer=lambda proposal: None, hidden=(), readable=()):
        self.folder, self.root = folder, folder / "workspace"
        self.root.mkdir(exist_ok=True)
        for name, content in (tree or {}).items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        self.grants, self.proposals, self._answer = Grants(), [], answer
        hidden, readable = ([self.root / name for name in names] for names in (hidden, readable))
        self.files = Files(self.root, self.grants, readable=readable, hidden=hidden)

    @staticmethod
    def deny(proposal):
        raise Denied("The test said no.")

    def call(self, tool, /, **arguments):
        return self.run(lambda context: tool.run(arguments, context))

    def error(self, tool, /, **arguments):
        """The message of a call that must fail."""
        with pytest.raises(ToolError) as failure:
            self.call(tool, **arguments)
        return str(failure.value)

    def run(self, work):
        """Run `work(context)` as one turn. The shell is there but not started."""
        return asyncio.run(self._turn(work))

    async def _turn(self, work):
        checkpoints = Checkpoints(self.root, self.folder / "store", self.grants)
        scratch, cache = self.folder / "scratch", self.folder / "cache"
        shell = Shell(self.root, self.grants, guards=checkpoints.guards, ask=self._ask, scratch=scratch, cache=cache)
        try:
            return await work(Context(self.files, checkpoints, shell, self._ask, show=lambda text: None))
        finally:
            await checkpoints.end_turn()
            await checkpoints.close()

    async def _ask(self, proposal):
        self.proposals.append(proposal)
        return self._answer(proposal)
