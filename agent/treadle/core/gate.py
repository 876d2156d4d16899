"""Decides what a tool may do: from the mode, then the grants, then a person."""

import asyncio
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Literal

from treadle.config.modes import MODES, Mode
from treadle.config.settings import Settings
from treadle.core.budget import Budget
from treadle.core.frontend import Decision, Frontend, Question
from treadle.errors import UsageError
from treadle.events import Decided, Emit, Notice
from treadle.result import Denial
from treadle_tools.grants import Denied, Grant, GrantKind, Grants, Proposal
from treadle_tools.secrets.names import MODEL_KEYS
from treadle_tools.view import SIDE_EFFECTS

GRANTABLE: tuple[GrantKind, ...] = ("host", "read", "write", "tool", "unconfined", "secret", "env", "publish")

_FOR_READING = ("read", "host")  # where nothing can be written, no command has a network: a host is for web_fetch
_READ_ONLY = "this session is read-only. Say what you would do instead."
_PLANNING = "nothing can change until a plan is accepted. Make this a part of the plan."


def grant_of(kind: str, value: str | Path, root: Path) -> Grant:
    """A grant as a person names it. A relative path starts from the workspace."""
    if kind not in GRANTABLE or not str(value).strip():
        raise UsageError(f"a grant is one of {', '.join(GRANTABLE)}, followed by what it covers")
    if kind == "publish" and not (str(value).isdecimal() and 0 < int(str(value)) < 65536):
        raise UsageError("publish takes a port from 1 to 65535")
    if kind == "env" and value in MODEL_KEYS:
        advice = f"If your own code needs one, put it in a .env file and allow the secret {value}"
        raise UsageError(f"commands never get {value} from Treadle's environment: it is a model's key. {advice}")
    path = root / os.path.expanduser(value)
    names_a_variable = re.fullmatch(r"[\w*?]+", str(value)) and not os.path.lexists(path)
    is_path = kind in ("read", "write") or (kind == "secret" and not names_a_variable)
    return Grant(kind, str(path.resolve() if is_path else value))


def granted(settings: Settings) -> Iterator[Grant]:
    yield from settings.kept_grants
    if settings.allow_side_effects:
        yield SIDE_EFFECTS
    for kind in GRANTABLE:
        for value in getattr(settings, kind if kind == "publish" else f"allow_{kind}"):
            yield grant_of(kind, str(value), settings.workspace)


class Gate:
    """Answers an agent's proposals, and puts its questions to the front end, one at a time and off the clock."""

    def __init__(self, mode: Mode, grants: Grants, frontend: Frontend, emit: Emit, *, fixed_mode: bool = False) -> None:
        """`fixed_mode` is for a read-only delegate: no option lifts its mode, so `denied` omits those refusals."""
        self.mode = mode
        self.grants = grants
        self.frontend = frontend
        self.denied: list[Denial] = []
        self.blocked = False  # something was denied that no person decided on
        self.keep: Callable[[Grant], None] = lambda grant: None  # saves one for the project's later sessions
        self.for_mcp: Gate | None = None  # in a sub-agent: the gate that decides on calls of MCP tools
        self._emit = emit
        self._fixed_mode = fixed_mode
        self._budget: Budget | None = None
        self._one_question = asyncio.Lock()

    @property
    def read_only(self) -> bool:
        return MODES[self.mode].read_only

    def begin_turn(self, budget: Budget) -> None:
        self.denied = []
        self.blocked = False
        self._budget = budget

    def note_denial(self, denial: Denial) -> None:
        if denial not in self.denied:
            self.denied.append(denial)

    def deciding(self, proposal: Proposal) -> "Gate":
        return self.for_mcp if self.for_mcp and proposal.tool.startswith("mcp__") else self

    async def ask(self, proposal: Proposal) -> str | None:
        """Return once the proposal may go ahead, with the person's edit if they made one. Raise Denied if not."""
        if self.allows(proposal, self.grants):
            return None
        async with self._one_question:
            if self.allows(proposal, self.grants):  # by the answer to the question before
                return None
            if self._mode_forbids(proposal):
                raise self._deny(proposal, "refused", _PLANNING if MODES[self.mode].explores else _READ_ONLY)
            if not self.frontend.can_approve:
                reason = f"it needs approval, and nobody can be asked. The user can allow it with {proposal.grant.flag}"
                raise self._deny(proposal, "refused", f"{reason}. Don't work around this.")
            with self._off_the_clock():
                decision = await self.frontend.approve(proposal)
            if decision.edited is not None and proposal.editable is None:
                decision = Decision(False, note=f"Use this instead: {decision.edited}")  # never the unedited call
            if not decision.allow:
                advice = f"They say: {decision.note}" if decision.note else "Don't try it another way."
                raise self._deny(proposal, "no", f"the user said no. {advice}")
            return self._accept(proposal, decision)

    def allows(self, proposal: Proposal, grants: Grants) -> bool:
        """Whether the mode and these grants let it go ahead with no question."""
        if self._mode_forbids(proposal):
            return _only_looks(proposal) and grants.cover(proposal.grant)
        unasked = not MODES[self.mode].asks_to_write or grants.cover(Grant("tool", proposal.tool))
        return (proposal.risk == "write" and unasked) or grants.cover(proposal.grant) or grants.cover(proposal.widest)

    def would_refuse(self, proposal: Proposal) -> bool:
        hopeless = self._mode_forbids(proposal) or not self.frontend.can_approve
        return hopeless and not self.allows(proposal, self.grants)

    async def question(self, question: Question) -> str | None:
        async with self._one_question:
            with self._off_the_clock():
                return await self.frontend.ask(question)

    def _off_the_clock(self) -> AbstractContextManager[None]:
        return self._budget.paused() if self._budget else nullcontext()

    def _mode_forbids(self, proposal: Proposal) -> bool:
        return self.read_only and not (MODES[self.mode].explores and _only_looks(proposal))

    def _accept(self, proposal: Proposal, decision: Decision) -> str | None:
        if decision.edited is not None and decision.edited != proposal.editable:
            self._emit(Decided(proposal.tool, proposal.title, "edited", proposal.call_id))
            return decision.edited
        grant = proposal.widest if decision.widen else proposal.grant
        if always := decision.always or decision.keep:
            self.grants.add(grant)
        self._emit(Decided(proposal.tool, proposal.title, "always" if always else "yes", proposal.call_id))
        if decision.keep:
            try:
                self.keep(grant)
            except (OSError, UsageError) as error:
                self._emit(Notice(f"The grant holds for this session only, as it could not be kept: {error}"))
        return None

    def _deny(self, proposal: Proposal, verdict: Literal["no", "refused"], why: str) -> Denied:
        flag = proposal.grant.flag
        by_mode = self._mode_forbids(proposal) and not _only_looks(proposal)
        if by_mode and proposal.risk == "irreversible":
            flag = f"--mode auto {flag}"
        action = f"{proposal.title}: {proposal.detail}" if proposal.syntax == "bash" else proposal.title
        if not (by_mode and self._fixed_mode):
            self.note_denial(Denial(proposal.tool, action, flag))
        self.blocked |= verdict == "refused" and not (by_mode and MODES[self.mode].explores)
        self._emit(Decided(proposal.tool, proposal.title, verdict, proposal.call_id))
        return Denied(f"Not done ({proposal.title}): {why}")


def _only_looks(proposal: Proposal) -> bool:
    return proposal.only_looks or proposal.grant.kind in _FOR_READING
