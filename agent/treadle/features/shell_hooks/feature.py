"""Fires the seven events, and acts on what the hooks say."""

import asyncio
import json
import uuid
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from treadle.core.gate import Gate
from treadle.core.hooks import Adjust, AgentState, Continue, Deny, Ending, Hook, TurnState
from treadle.events import CallFinished, CallStarted, Delegated, Event, Notice, Progress, Replied
from treadle.features.rules import question, unasked
from treadle.features.shell_hooks import payloads
from treadle.features.shell_hooks.placement import Placement, usual_place
from treadle.features.shell_hooks.running import MAX_OUTPUT
from treadle.features.shell_hooks.transcript import HookTranscript
from treadle.features.shell_hooks.verdict import Verdict
from treadle.setup.findings import Finding
from treadle.setup.hooks import ShellHook
from treadle.setup.places import Setup
from treadle.setup.rules import deciding_rule
from treadle.setup.tool_names import names_of
from treadle_tools.output import Output, ToolError
from treadle_tools.tool import Tool

MAX_CONTINUES = 8  # times in a turn that Stop hooks can send the model back to work
_SLOW_SECONDS = 1
_MODES = {"ask": "default", "auto": "acceptEdits"}


class ShellHooks(Hook):
    """Runs the hooks of the settings files. Their changes to the workspace are part of the turn."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._places = setup.places
        self._hooks = setup.hooks
        self._transcript: HookTranscript | None = None
        self._one_event = asyncio.Lock()
        self._placement = Placement(setup.places)
        self._session = ""
        self._source: str | None = None  # of a SessionStart that is still to be fired
        self._started: AgentState | None = None  # the agent that is owed a SessionEnd
        self._prompt_id = ""
        self._continues = 0
        self._calls: dict[str, payloads.Running] = {}
        self._parent = self  # for a sub-agent, the hooks of the agent that started it

    def findings(self) -> list[Finding]:
        return [Finding("hook", hook.name, hook.source, remark=usual_place(hook)) for hook in self._hooks]

    def may_allow(self, tool: Tool) -> bool:
        return any(hook.event == "PreToolUse" and hook.fits(*names_of(tool.name)) for hook in self._hooks)

    def for_subagent(self) -> Hook | None:
        own = ShellHooks(self._setup)
        own._hooks = [hook for hook in self._hooks if "ToolUse" in hook.event]
        own._placement = self._placement
        own._parent = self
        own._one_event = self._one_event
        return own if own._hooks else None

    async def for_attempt(self, turn: TurnState) -> Hook:
        own = copy(self)
        own._parent, own._calls = own, {}
        own._transcript = self._transcript and self._transcript.fork()
        return own

    async def start(self, agent: AgentState) -> None:
        if agent.session != self._session:
            self._source = "resume" if agent.transcript.messages else "clear" if self._session else "startup"
            await self._end(self._source)
            self._session = agent.session
            self._transcript = HookTranscript(agent, self._cwd(agent))

    async def close(self) -> None:
        await self._end("other")
        await self._placement.close()

    def on_event(self, event: Event) -> None:
        if self._transcript and self._parent is self:
            self._transcript.take(event)
        if isinstance(event, Delegated) and event.id in self._calls and isinstance(event.event, CallFinished | Replied):
            self._calls[event.id].delegated.append(event.event)

    async def before_turn(self, turn: TurnState) -> None:
        """SessionStart waits for the first turn, so that it holds up no start and is undone with that turn."""
        self._continues = 0
        self._calls.clear()  # a call that was denied leaves its entry
        if source := self._source:
            self._source = None
            self._started = turn.agent
            await self._session_start(turn.agent, source)
        self._prompt_id = str(uuid.uuid4())
        verdict = await self._fire(turn.agent, "UserPromptSubmit", {"prompt": turn.whole_prompt})
        if verdict.objections or verdict.stop:
            turn.proposed = Ending("blocked", f"a hook dropped the prompt: {verdict.stop or verdict.objections[0]}")
        else:
            _tell(turn.agent, verdict.context)

    async def after_compaction(self, agent: AgentState) -> None:
        await self._session_start(agent, "compact")

    async def before_call(self, turn: TurnState, call: CallStarted) -> Deny | Adjust | None:
        rule = deciding_rule(self._setup.rules, call.name, call.arguments, self._places.start)
        if rule and rule.effect == "deny" and rule.folder:
            return None  # as in Claude Code, no hook hears of a call for a denied path
        agent = turn.agent
        verdict = await self._fire_for_call(turn, "PreToolUse", call, {})
        _tell(agent, verdict.context)
        if verdict.objections or verdict.stop:
            return Deny("\n".join(["Not done: a hook forbids it.", *verdict.objections, verdict.stop or ""]).strip())
        if verdict.new_input is not None:
            call = replace(call, arguments=payloads.arguments_from(verdict.new_input, call))
            agent.emit(Notice(f"A hook changed the call of {call.name} to {json.dumps(call.arguments)[:300]}"))
        data = agent.files.read_inside(call.path, MAX_OUTPUT) if call.kind in ("read", "edit") and call.path else None
        original = None if data is None else data.decode(errors="replace")
        self._calls[call.id] = payloads.Running(payloads.tool_input(call, self._cwd(agent)), original)
        if verdict.ask is not None:
            why = f"a hook asks: {verdict.ask[:200]}" if verdict.ask else "a hook asks"
            return Adjust(arguments=call.arguments, confirm=question(call, why, f"{names_of(call.name)[0]}(hook)"))
        return replace(unasked(call) if verdict.allow else Adjust(), arguments=call.arguments)

    async def after_call(self, turn: TurnState, call: CallStarted, output: Output) -> Output:
        if call.id not in self._calls:
            return output
        fields = payloads.outcome(call, self._calls.pop(call.id), output, self._cwd(turn.agent))
        verdict = await self._fire_for_call(turn, "PostToolUse" + ("Failure" if output.is_error else ""), call, fields)
        if said := [*verdict.objections, *verdict.context]:
            return replace(output, text="\n".join([output.text, *(f"[A hook says: {text}]" for text in said)]))
        return output

    async def before_stop(self, turn: TurnState, ending: Ending) -> Continue | Ending | None:
        if ending.status != "done":
            return None
        answer = ending.answer if isinstance(ending.answer, str) else ""
        fields = {"stop_hook_active": self._continues > 0, "last_assistant_message": answer}
        verdict = await self._fire(turn.agent, "Stop", fields)
        if verdict.stop or not verdict.objections:
            return None
        self._continues += 1
        if self._continues > MAX_CONTINUES:
            return Ending("unverified", f"a Stop hook still objects: {verdict.objections[0][:300]}", ending.answer)
        turn.agent.emit(Notice(f"A Stop hook sent the model back: {verdict.objections[0][:300]}"))
        return Continue("\n".join(["A hook says that you are not finished:", *verdict.objections, *verdict.context]))

    async def _session_start(self, agent: AgentState, source: str) -> None:
        verdict = await self._fire(agent, "SessionStart", {"source": source}, source)
        for objection in verdict.objections:
            agent.emit(Notice(f"A SessionStart hook says: {objection}"))
        _tell(agent, verdict.context)

    async def _end(self, reason: str) -> None:
        if agent := self._started:
            self._started = None
            await self._fire(agent, "SessionEnd", {"reason": reason}, reason)

    async def _fire_for_call(self, turn: TurnState, event: str, call: CallStarted, more: dict[str, Any]) -> Verdict:
        names = names_of(call.name)
        given = payloads.tool_input(call, self._cwd(turn.agent))
        fields = {"tool_name": names[0], "tool_input": given, "tool_use_id": call.id, **more}
        for name, entry in self._setup.servers.items():
            if call.name.startswith(f"mcp__{name}__"):
                in_project = entry.source and entry.source.is_relative_to(self._places.root)
                fields["mcp_server"] = {"name": name, "source": "project" if in_project else "user"}
        verdict = await self._fire(turn.agent, event, fields, *names, call=call)
        if verdict.stop:
            turn.proposed = Ending("blocked", verdict.stop)
        return verdict

    async def _fire(
        self, agent: AgentState, event: str, fields: dict[str, Any], *names: str, call: CallStarted | None = None
    ) -> Verdict:
        def applies(hook: ShellHook) -> bool:
            if hook.event != event or not hook.fits(*names):
                return False
            return not hook.condition or bool(call and hook.condition.matches(call.name, call.arguments, start))

        start = self._places.start
        verdict = Verdict()
        hooks = {(hook.command, hook.project): hook for hook in self._hooks if applies(hook)}.values()
        if not hooks:
            return verdict
        read_only = self._gate(agent).read_only
        slow = asyncio.get_running_loop().call_later(_SLOW_SECONDS, agent.emit, Progress(f"Running {event} hooks"))
        try:
            await agent.workspace.find_secrets()
            given = json.dumps(_redacted(self._common(agent, event) | fields, agent), separators=(",", ":")).encode()
            async with self._one_event:
                outcomes = await asyncio.gather(*(self._placement.run(agent, hook, given, read_only) for hook in hooks))
            for hook, ran in zip(hooks, outcomes, strict=True):
                verdict.add(hook, replace(ran, stdout="", exit_code=0) if hook.background else ran)
        except (ToolError, OSError) as error:
            verdict.notices.append(f"The {event} hooks could not run: {error}")
        finally:
            if slow.when() <= asyncio.get_running_loop().time():
                agent.emit(Progress(""))
            slow.cancel()
        for notice in verdict.notices:
            agent.emit(Notice(notice.strip()))
        return verdict

    def _gate(self, agent: AgentState) -> Gate:
        """The session's. A sub-agent may only read, but its hooks are under the session's mode."""
        return (self._parent._started or agent).gate

    def _cwd(self, agent: AgentState) -> Path:
        return self._places.moved(agent.workspace.shown_at).start

    def _common(self, agent: AgentState, event: str) -> dict[str, Any]:
        assert self._parent._transcript
        fields: dict[str, Any] = {
            "session_id": agent.session,
            "transcript_path": str(self._parent._transcript.written_to(agent.workspace.scratch / "output")),
            "cwd": str(self._cwd(agent)),
        }
        if event != "SessionStart":
            fields["prompt_id"] = self._parent._prompt_id
        if delegation := self._parent._calls.get(agent.call_id):
            fields |= {"agent_id": agent.call_id, "agent_type": delegation.given.get("subagent_type")}
        if not event.startswith("Session"):
            fields["permission_mode"] = _MODES.get(self._gate(agent).mode, "plan")
        return fields | payloads.about_agent(agent, event) | {"hook_event_name": event}


def _tell(agent: AgentState, texts: list[str]) -> None:
    for text in texts:
        agent.inbox.note(f"From a hook:\n{text}")


def _redacted(value: Any, agent: AgentState) -> Any:
    """A hook gets no secret that the model wouldn't."""
    if isinstance(value, dict):
        return {key: _redacted(inner, agent) for key, inner in value.items()}
    if isinstance(value, list):
        return [_redacted(inner, agent) for inner in value]
    return agent.workspace.secrets.redact(value) if isinstance(value, str) else value
