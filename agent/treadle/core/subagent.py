"""Runs a sub-agent: the same loop as a user's turn, with a transcript, tools and gate of its own."""

import time
from collections.abc import Mapping
from dataclasses import replace

from treadle.config.modes import Mode
from treadle.core.executor import Executor
from treadle.core.frontend import Frontend
from treadle.core.gate import Gate
from treadle.core.hooks import Ending, TurnState
from treadle.events import Delegated, Event, Framed, TurnStarted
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
    mode: Mode,
) -> Ending:
    """It spends from the parent's budget, and has nobody to ask. Its events reach the parent's as `Delegated`."""
    transcript = Transcript()

    def record(event: Event) -> None:
        transcript.apply(event)
        if not isinstance(event, Framed | TurnStarted):  # the call that started it shows the task
            parent.agent.emit(Delegated(call_id, event))

    gate = Gate(mode, workspace.grants, Frontend(), lambda event: agent.emit(event), fixed_mode=True)
    agent = replace(
        parent.agent,
        role=role,
        workspace=workspace,
        gate=gate,
        hooks=[own for hook in parent.agent.hooks if (own := hook.for_subagent())],
        tools=tools,
        transcript=transcript,
        record=record,
        call_id=call_id,
    )
    try:
        for hook in agent.hooks:
            await hook.start(agent)
        return await Executor(TurnState(agent, task, parent.budget)).run(TurnStarted(1, task, time.time()))
    finally:
        for denial in gate.denied:
            parent.agent.gate.note_denial(denial)
