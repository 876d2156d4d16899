"""Decides what a tool may do: from the mode, then the grants, then a person."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from treadle.config.settings import Mode, Settings
from treadle.errors import UsageError
from treadle.events import Decided, Emit
from treadle.result import Denial
from treadle_tools.grants import Denied, Grant, GrantKind, Grants, Proposal


@dataclass(frozen=True)
class Decision:
    allow: bool
    always: bool = False
    note: str = ""  # a word to the model, with a no
    edited: str | None = None  # the person's version of the proposal's `editable`


Approve = Callable[[Proposal], Awaitable[Decision]]


GRANTABLE: tuple[GrantKind, ...] = ("host", "read", "write", "tool", "unconfined")


def grant_of(kind: str, value: str | Path, root: Path) -> Grant:
    """A grant as a person names it. A relative path starts from the workspace."""
    if kind not in GRANTABLE or not str(value).strip():
        raise UsageError(f"a grant is one of {', '.join(GRANTABLE)}, followed by what it covers")
    return Grant(kind, str((root / os.path.expanduser(value)).resolve() if kind in ("read", "write") else value))


def granted(settings: Settings) -> Iterator[Grant]:
    for kind in GRANTABLE:
        for value in getattr(settings, f"allow_{kind}"):
            yield grant_of(kind, value, settings.workspace)


class Gate:
    def __init__(self, mode: Mode, grants: Grants, approve: Approve | None, emit: Emit) -> None:
        self.mode = mode
        self.grants = grants
        self.denied: list[Denial] = []
        self.blocked = False  # something was denied that no person decided on
        self._approve = approve
        self._emit = emit
        self._one_question = asyncio.Lock()

    def begin_turn(self) -> None:
        self.denied, self.blocked = [], False

    async def ask(self, proposal: Proposal) -> str | None:
        """Return once the proposal may go ahead, with the person's edit if they made one. Raise Denied if not."""
        async with self._one_question:
            if self._allows(proposal):
                return None
            if self.mode == "read-only":
                raise self._deny(proposal, "refused", "this session is read-only. Say what you would do instead.")
            if self._approve is None:
                reason = f"it needs approval, and nobody can be asked. The user can allow it with {proposal.grant.flag}"
                raise self._deny(proposal, "refused", f"{reason}. Don't work around this.")
            decision = await self._approve(proposal)
            if decision.edited is not None and proposal.editable is None:
                decision = Decision(False, note=f"Use this instead: {decision.edited}")  # never the unedited call
            if not decision.allow:
                advice = f"They say: {decision.note}" if decision.note else "Don't try it another way."
                raise self._deny(proposal, "no", f"the user said no. {advice}")
            return self._accept(proposal, decision)

    def _allows(self, proposal: Proposal) -> bool:
        if self.mode == "read-only":
            return proposal.grant.kind == "read" and self.grants.cover(proposal.grant)
        if proposal.risk == "write" and (self.mode == "auto" or self.grants.cover(Grant("tool", proposal.tool))):
            return True
        return self.grants.cover(proposal.grant)

    def _accept(self, proposal: Proposal, decision: Decision) -> str | None:
        if decision.edited is not None and decision.edited != proposal.editable:
            self._emit(Decided(proposal.tool, proposal.title, "edited"))
            return decision.edited
        if decision.always and proposal.grant.kind == "auto":
            self.mode = "auto"
        elif decision.always:
            self.grants.add(proposal.grant)
        self._emit(Decided(proposal.tool, proposal.title, "always" if decision.always else "yes"))
        return None

    def _deny(self, proposal: Proposal, verdict: Literal["no", "refused"], why: str) -> Denied:
        flag = proposal.grant.flag
        if self.mode == "read-only" and proposal.risk == "irreversible" and proposal.grant.kind != "read":
            flag = f"--mode auto {flag}"
        action = f"{proposal.title}: {proposal.detail}" if proposal.syntax == "bash" else proposal.title
        if (denial := Denial(proposal.tool, action, flag)) not in self.denied:
            self.denied.append(denial)
        self.blocked |= verdict == "refused"
        self._emit(Decided(proposal.tool, proposal.title, verdict))
        return Denied(f"Not done ({proposal.title}): {why}")
