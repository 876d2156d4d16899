"""A real workspace, guard and checkpoint store in which to call one tool at a time."""

import asyncio
from dataclasses import replace

import pytest

from treadle.events import appended
from treadle_tools.context import Context
from treadle_tools.files.files import Files
from treadle_tools.grants import Denied, Grants
from treadle_tools.output import ToolError
from treadle_tools.secrets.secrets import Secrets
from treadle_tools.workspace import Workspace, WorkspaceOptions


async def call_tool(tool, arguments, context):
    """The tool's output, followed by the checkpoints' notes as it is for the model."""
    output = await tool.run(arguments, context)
    return replace(output, text=output.text + appended(context.workspace.checkpoints.take_notes()))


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
        self.files = Files(self.root, self.grants, Secrets(self.root, self.grants), readable=readable, hidden=hidden)

    @staticmethod
    def deny(proposal):
        raise Denied("The test said no.")

    def call(self, tool, /, **arguments):
        return self.run(lambda context: call_tool(tool, arguments, context))

    def error(self, tool, /, **arguments):
        """The message of a call that must fail."""
        with pytest.raises(ToolError) as failure:
            self.call(tool, **arguments)
        return str(failure.value)

    def run(self, work):
        """Run `work(context)` as one turn. The shell is there but not started."""
        return asyncio.run(self._turn(work))

    async def _turn(self, work):
        options = WorkspaceOptions(self.folder / "store", self.folder / "cache")
        async with Workspace(self.root, options, self.grants, self._ask) as workspace:
            try:
                return await work(Context(workspace, self.files, self._ask))
            finally:
                await workspace.checkpoints.end_turn()

    async def _ask(self, proposal):
        self.proposals.append(proposal)
        return self._answer(proposal)
