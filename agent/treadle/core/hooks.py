"""How optional behaviour takes part in a turn, and the state that it is given."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from treadle.core.budget import Budget
from treadle.core.gate import Gate
from treadle.core.inbox import Inbox
from treadle.events import CallStarted, Emit, Event, Notice, Repaired, Retrying
from treadle.model.client import Model
from treadle.result import Check, Result, Status
from treadle.session.transcript import Transcript
from treadle_tools.frozen import frozen
from treadle_tools.grants import Grant, Proposal
from treadle_tools.output import Arguments, Output
from treadle_tools.tool import Tool
from treadle_tools.workspace import Workspace

if TYPE_CHECKING:
    from treadle.setup.findings import Finding


@frozen
class Ending:
    """How a turn ends."""

    status: Status
    reason: str | None = None
    answer: Any = None


@frozen
class Continue:
    """Don't end the turn yet, and tell the model this."""

    note: str


@frozen
class Deny:
    """Don't run the call, and tell the model this."""

    reason: str


@frozen
class Adjust:
    """Run the call, but differently. Later hooks see it as it then is."""

    tool: Tool | None = None
    arguments: Arguments | None = None
    confirm: Proposal | None = None  # asked first, in place of the tool's own question about an undoable change
    grants: Sequence[Grant] = ()  # the user's standing answers, for this call alone


@frozen
class PromptCommand:
    """A slash command that starts a turn. The hook that lists it makes the prompt of it, in `before_turn`."""

    summary: str
    hint: str = ""  # about its arguments


@dataclass
class AgentState:
    """One agent, the user's own or a sub-agent, for as long as its conversation lasts."""

    role: str  # the opening of its system prompt
    workspace: Workspace
    model: Model
    gate: Gate
    hooks: Sequence[Hook]
    tools: Mapping[str, Tool]
    transcript: Transcript
    record: Emit  # applies an event to the transcript, and passes it on
    require_saved: Callable[[], None]  # raises OSError if the session's log is behind
    session: str
    call_id: str = ""  # of the call that started it, for a sub-agent
    name: str = ""  # what a person is told of a sub-agent that asks them, since several may

    def __post_init__(self) -> None:
        self.files = self.workspace.files.fork()
        self.inbox = Inbox(self.workspace, self.files, self.emit)

    def emit(self, event: Event) -> None:
        redact = self.workspace.secrets.redact
        match event:  # a server's complaint can quote the key
            case Retrying() | Repaired():
                event = replace(event, reason=redact(event.reason))
            case Notice():
                event = Notice(redact(event.text))
        self.record(event)
        for hook in self.hooks:
            hook.on_event(event)


@dataclass
class TurnState:
    """One agent's work on one request."""

    agent: AgentState
    prompt: str
    budget: Budget
    piped: str = ""  # joins the prompt after `before_turn`, so that no command takes it for its arguments
    proposed: Ending | None = field(default=None, init=False)  # set this to try to stop once the step's calls are done
    check: Check | None = field(default=None, init=False)  # the last run of the user's check
    number: int = field(default=0, init=False)  # in its session
    draft: str | None = field(default=None, init=False)  # the id of the one that holds its work
    unsettled_since: int = field(default=0, init=False)  # the number of the turn after the last one that was done

    @property
    def whole_prompt(self) -> str:
        return f"{self.prompt}\n\n{self.piped}" if self.piped else self.prompt

    @property
    def verified(self) -> bool:
        """A check has passed, so denied calls no longer count against the turn."""
        return bool(self.check and self.check.passed)


class Hook:
    """Optional behaviour around a turn. Override what you need; hooks are called in the order of their list.

    A hook can deny a call or refuse an ending. The grants that it passes on spare a question, and never reach the
    sandbox or the path guard.
    To tell the model something, use `agent.inbox.note`. To tell the user, emit a `Notice`.
    """

    tools: Sequence[Tool] = ()

    def offers(self, tool: Tool, wanted: bool) -> bool:
        """Whether the model gets one of `tools`. `wanted` is what --tools says."""
        return wanted

    def may_allow(self, tool: Tool) -> bool:
        """Whether `before_call` could spare a call of this tool its question."""
        return False

    def commands(self) -> Mapping[str, PromptCommand]:
        return {}

    def system_prompt(self, agent: AgentState) -> str:
        """A section of it. Asked only when the cache is lost anyway: at the start, and after compaction."""
        return ""

    def for_subagent(self) -> Hook | None:
        """The hook that a sub-agent gets in this one's place, if any."""
        return None

    async def for_attempt(self, turn: TurnState) -> Hook | None:
        """The hook that an attempt gets, which takes up this one's turn after `before_turn`. By default, a copy."""
        own = copy(self)
        vars(own).update({name: copy(value) for name, value in vars(self).items() if type(value) in (list, set, dict)})
        return own

    def check_usage(self, turn: TurnState) -> None:
        """Raise UsageError for a turn that can't be run as it was asked for."""

    def findings(self) -> Sequence[Finding]:
        """What it has loaded, and what it found and doesn't use."""
        return ()

    async def open(self, agent: AgentState) -> None:
        """Once, before the first `start`. Not for a sub-agent."""

    async def prepare(self, agent: AgentState) -> None:
        """Before each of the user's turns, ahead of the choice of tools and of the system prompt."""

    async def start(self, agent: AgentState) -> None:
        """A conversation begins, is resumed or is rewound. Raise UsageError for what the user must mend first."""

    async def close(self) -> None:
        """The harness is closing."""

    def subagent_ended(self) -> None:
        """The sub-agent or the attempt that got this hook has stopped, for whatever reason."""

    def on_event(self, event: Event) -> None:
        """Each of the agent's events, once it is recorded."""

    async def before_turn(self, turn: TurnState) -> None:
        """Notes made here reach the model ahead of the prompt. It may reword `turn.prompt`, or set `turn.proposed`
        to end the turn before anything is sent."""

    async def take_over(self, turn: TurnState) -> Ending | None:
        """Answer the prompt in place of the model's steps, as a sub-agent might."""
        return None

    async def before_step(self, turn: TurnState) -> None:
        pass

    async def before_call(self, turn: TurnState, call: CallStarted) -> Deny | Adjust | None:
        return None

    async def after_call(self, turn: TurnState, call: CallStarted, output: Output) -> Output:
        """For a call that ran, even if it failed. What it returns is redacted afterwards."""
        return output

    async def after_compaction(self, agent: AgentState) -> None:
        """The model has lost earlier notes, so make again those that still hold."""

    async def before_stop(self, turn: TurnState, ending: Ending) -> Continue | Ending | None:
        """The model says that it has finished. Return None to agree; anything else is final, and skips later hooks."""
        return None

    async def after_turn(self, turn: TurnState, result: Result) -> Result:
        """However the turn ended."""
        return result
