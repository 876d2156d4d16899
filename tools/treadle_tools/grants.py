"""Permissions beyond the mode's own, and the proposals through which a tool asks for them."""

import shlex
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from treadle_tools.frozen import frozen
from treadle_tools.output import Edit, ToolError

GrantKind = Literal[
    "edits",
    "commands",
    "command",
    "unconfined",
    "host",
    "read",
    "write",
    "tool",
    "no-sandbox",
    "env",
    "secret",
    "publish",
    "side-effects",
]
Risk = Literal["write", "irreversible"]

_WORDS: dict[GrantKind, str] = {
    "edits": "edits in the workspace",
    "commands": "commands in the sandbox",
    "command": "this exact command",
    "unconfined": "this exact command, outside the sandbox",
    "host": "connections to {}",
    "read": "reading {}",
    "write": "writing to {}",
    "env": "passing {} to commands",
    "secret": "giving commands the real {}",
    "publish": "your browser to reach port {}",
    "tool": "every call of {}",
    "no-sandbox": "this exact command, with no sandbox",
    "side-effects": "drafts and attempts to use your grants outside their copies",
}


@frozen
class Grant:
    """One permission. Paths are absolute and resolved; hosts are `host`, `host:port` or `*.domain`."""

    kind: GrantKind
    value: str = ""
    by_user: bool = field(default=True, compare=False)  # if not, Treadle made it for a skill or a hook

    @property
    def words(self) -> str:
        """What answering "always" allows."""
        return _WORDS[self.kind].format(self.value)

    @property
    def flag(self) -> str:
        """The option that allows it with nobody there to ask."""
        if self.kind in ("edits", "commands", "command"):
            return "--mode auto"
        if self.kind == "no-sandbox":
            return "--sandbox none"
        if self.kind == "publish":
            return f"--publish {self.value}"
        if self.kind == "side-effects":
            return "--allow-side-effects"
        return f"--allow-{self.kind} {shlex.quote(self.value)}"

    def covers(self, wanted: "Grant") -> bool:
        if wanted.kind in ("read", "write"):
            return self.kind in (wanted.kind, "write") and Path(wanted.value).is_relative_to(self.value)
        if self.kind == wanted.kind == "host":
            names = (wanted.value.lower(), wanted.value.lower().rpartition(":")[0])
            allowed = self.value.lower()
            return any(name.endswith(allowed[1:]) if allowed.startswith("*.") else name == allowed for name in names)
        if self.kind == wanted.kind == "tool":
            return fnmatchcase(wanted.value, self.value)
        return self == wanted


class Grants:
    """The session's grants. The gate adds to them; the sandbox and the path guard read them at each use."""

    def __init__(self, grants: Iterable[Grant] = ()) -> None:
        self._grants = dict.fromkeys(grants)

    def __iter__(self) -> Iterator[Grant]:
        return iter(self._grants)

    def add(self, grant: Grant) -> None:
        self._grants[grant] = None

    def remove(self, grant: Grant) -> None:
        self._grants.pop(grant, None)

    def cover(self, wanted: Grant) -> bool:
        return any(grant.covers(wanted) for grant in self)

    def needed_for(self, wanted: Grant) -> Grant:
        """The grant to ask for. It is another one only where the wanted one is being withheld."""
        return wanted

    def allow_secret(self, name: str) -> bool:
        """Whether commands get the real value of the variable or setting with this name."""
        return bool(name) and any(fnmatchcase(name, pattern) for pattern in self.values("secret"))

    def values(self, kind: GrantKind) -> list[str]:
        return [grant.value for grant in self if grant.kind == kind]


@frozen
class Proposal:
    """Something that a tool is about to do, in the form in which a person judges it."""

    tool: str
    risk: Risk  # "write" can be undone; "irreversible" is asked about in every mode
    title: str  # "Edit todo.txt", "Connect to example.com:443"
    grant: Grant  # the least that allows it; a host grant here always carries its port
    detail: str = ""  # the whole diff, command or arguments
    syntax: Literal["diff", "bash", "json", "text"] = "text"
    editable: str | None = None  # the command or new file content, where a person may change it first
    path: str | None = None  # the file that it would change
    edits: tuple[Edit, ...] = ()
    only_looks: bool = False  # it changes nothing, so a read-only mode can allow it
    call_id: str = ""  # filled in by the caller of the tool; empty for a background command's connection
    wider: Grant | None = None  # covers every proposal of its kind, as "commands" does each sandboxed command

    @property
    def widest(self) -> Grant:
        """What a person's "always" adds."""
        return self.wider or self.grant

    @property
    def warning(self) -> str:
        """What a person should know before saying yes."""
        if self.grant.kind == "read":
            return "The model will see what it holds."
        return "It can't be undone." if self.risk == "irreversible" else ""


class Denied(ToolError):
    """The gate said no."""


# Returns once the proposal may go ahead, with the person's version of `editable` if they changed it. Raises Denied.
Ask = Callable[[Proposal], Awaitable[str | None]]
