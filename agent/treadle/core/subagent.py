"""Runs a sub-agent: the same loop as a user's turn, with a transcript of its own, on the same budget."""

import time
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace

from treadle.config.modes import Mode
from treadle.core.executor import Executor
from treadle.core.frontend import Frontend
from treadle.core.gate import Gate
from treadle.core.hooks import AgentState, Ending, Hook, TurnState
from treadle.events import Delegated, Emit, Event, Framed, TurnStarted
from treadle.model.client import Model
from treadle.result import Check
from treadle.session.transcript import Transcript
from treadle_tools.tool import Tool
from treadle_tools.workspace import Workspace


async def run_subagent(
    parent: TurnState,
    call_id: str,
    task: str,
    *,
    role: str,
    workspace: Workspace,
    tools: Mapping[str, Tool],
    mode: Mode | None = None,
    model: Model | None = None,
    hooks: Sequence[Hook] = (),
) -> Ending:
    """It starts with nothing but the task. With a `mode` it has nobody to ask, and with none the parent's gate."""
    agent = _child(parent.agent, call_id, workspace, model or parent.agent.model, Transcript())
    agent.role = role
    agent.name = "a delegate"
    agent.tools = tools
    agent.hooks = [*hooks, *(own for hook in parent.agent.hooks if (own := hook.for_subagent()))]
    if mode:
        agent.gate = Gate(mode, workspace.grants, Frontend(), agent.emit, fixed_mode=True)
    try:
        for hook in agent.hooks:
            await hook.start(agent)
        return await Executor(TurnState(agent, task, parent.budget)).run(TurnStarted(1, task, time.time()))
    finally:
        _end(agent)
        for denial in list(agent.gate.denied):
            parent.agent.gate.note_denial(denial)


async def run_fork(
    parent: TurnState, id: str, workspace: Workspace, model: Model, listener: Emit
) -> tuple[Ending, Check | None]:
    """Carry on the parent's turn from where it stands, with its conversation, tools and gate."""
    agent = _child(parent.agent, id, workspace, model, deepcopy(parent.agent.transcript), listener)
    agent.name = id.replace("-", " ")
    turn = TurnState(agent, parent.prompt, parent.budget)
    turn.unsettled_since = parent.unsettled_since
    agent.hooks = [own for hook in parent.agent.hooks if (own := await hook.for_attempt(turn))]
    own_tools = {tool.name: tool for hook in agent.hooks for tool in hook.tools}
    parents = [tool for hook in parent.agent.hooks for tool in hook.tools]
    agent.tools = {name: own_tools.get(name, tool) if tool in parents else tool for name, tool in agent.tools.items()}
    try:
        return await Executor(turn).loop(), turn.check
    finally:
        _end(agent)


def _end(agent: AgentState) -> None:
    for hook in agent.hooks:
        hook.subagent_ended()


def _child(
    parent: AgentState,
    id: str,
    workspace: Workspace,
    model: Model,
    transcript: Transcript,
    listener: Emit = lambda event: None,
) -> AgentState:
    """Its events reach the parent's as `Delegated`."""

    def record(event: Event) -> None:
        transcript.apply(event)
        listener(event)
        if not isinstance(event, Framed | TurnStarted):  # the call that started it shows the task
            parent.emit(Delegated(id, event))

    return replace(parent, workspace=workspace, model=model, transcript=transcript, record=record, call_id=id)
