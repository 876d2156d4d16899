"""Permission rules, such as `Bash(git push *)` or `Read(./secrets/**)`, and which calls they match."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from treadle.setup.build_paths import builds_need
from treadle.setup.findings import Malformed, Unusable
from treadle.setup.tool_names import is_known, is_named
from treadle_tools.output import Arguments
from treadle_tools.secrets.patterns import PathPatterns
from treadle_tools.text import is_wrapper

Effect = Literal["deny", "ask", "allow"]
EFFECTS: tuple[Effect, ...] = ("deny", "ask", "allow")  # the first that matches decides

_MAX_WRAPPERS = 32
_READERS = ("read_file", "list_files", "search")
_WRITERS = ("write_file", "edit_file")
_RULE = re.compile(r"([\w*.-]+)(?:\((.*)\))?", re.S)
_SIMPLE_COMMAND = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[<>]&|&>|[^;&|\n()`])+""", re.S)


@dataclass(frozen=True)
class Rule:
    """One entry of `deny`, `ask` or `allow`."""

    effect: Effect
    text: str
    source: Path
    tool: str
    pattern: str  # empty for every call; for a path, a .gitignore rule that starts from `folder`
    folder: Path | None = None  # set if the pattern is a path
    paths: PathPatterns | None = field(default=None, compare=False)
    spares_builds: bool = False  # it denies a path that builds need, so the sandbox leaves that open to commands

    @property
    def on_reading(self) -> bool:
        return any(is_named(tool, self.tool) for tool in _READERS)

    @property
    def on_commands(self) -> bool:
        return bool(self.pattern) and is_named("run_shell", self.tool)

    def matches(self, tool: str, arguments: Arguments, cwd: Path) -> bool:
        """For a compound command, whether any part matches."""
        if tool == "run_shell" and self.spares_builds and self.tool == "Read":
            printed = _printed_files(str(arguments.get("command", "")))
            return any(self.matches("read_file", {"path": path}, cwd) for path in printed)
        if not self._is_for(tool) or not self.pattern:
            return self._is_for(tool)
        if self.paths:
            path = cwd / os.path.expanduser(str(arguments.get("path", ".")).replace("\0", ""))
            spellings = {Path(os.path.normpath(path)), Path(os.path.realpath(path))}
            fits = all if self.effect == "allow" else any
            return fits(map(self.paths.match, spellings))
        if tool == "run_shell":
            return any(map(self.fits_command, _forms(str(arguments.get("command", "")))))
        if tool == "web_fetch":
            return fnmatchcase(host_of(arguments), _as_looked_up(self.pattern.removeprefix("domain:")))
        return self.fits_command(str(arguments.get("agent" if tool == "delegate" else "name")))

    def fits_command(self, command: str) -> bool:
        return fnmatchcase(command, self._glob) or fnmatchcase(command, self._glob.removesuffix(" *"))

    def may_allow(self, tool: str) -> bool:
        return self.effect == "allow" and self._is_for(tool)

    @cached_property
    def _glob(self) -> str:
        return re.sub(r"[\[?]", r"[\g<0>]", re.sub(r":\*$", " *", self.pattern))

    def _is_for(self, tool: str) -> bool:
        if self.tool == "Read":
            return tool in _READERS or (tool in _WRITERS and self.effect == "deny" and bool(self.folder))
        return tool in _WRITERS if self.tool == "Edit" else is_named(tool, self.tool)


def parse_rule(effect: Effect, text: object, source: Path, *, project: Path, working: Path) -> Rule:
    """A path that starts with one slash is taken from `project`, and a relative one from `working`. Raises Unusable."""
    if not isinstance(text, str) or not (parts := _RULE.fullmatch(text.strip())):
        raise Malformed("a rule is written Tool or Tool(pattern)")
    tool, pattern = parts[1], (parts[2] or "").strip()
    if not is_known(tool) and not tool.endswith("*"):
        raise Unusable(f"Treadle has no tool like {tool}")
    if pattern in ("", "*"):
        return Rule(effect, text, source, tool, "")
    if any(is_named(name, tool) for name in (*_READERS, *_WRITERS)):
        if pattern.startswith("!"):
            raise Malformed("an exception with ! is not supported")
        pattern, folder = _anchored(pattern, project, working)
        rule = Rule(effect, text, source, tool, pattern, folder, path_patterns([pattern], folder))
        in_project = effect == "deny" and folder in (project, working)
        return replace(rule, spares_builds=in_project and builds_need(pattern, to_read=rule.on_reading))
    if not any(is_named(name, tool) for name in ("run_shell", "web_fetch", "delegate", "skill")):
        raise Unusable(f"a rule for {tool} takes no pattern")
    return Rule(effect, text, source, tool, pattern)


def deciding_rule(rules: Sequence[Rule], tool: str, arguments: Arguments, cwd: Path) -> Rule | None:
    """A compound command is denied or asked about for any of its parts, but allowed only if every part is."""
    matching = [rule for rule in rules if rule.matches(tool, arguments, cwd)]
    rule = min(matching, key=lambda rule: (EFFECTS.index(rule.effect), bool(rule.pattern)), default=None)
    if not rule or rule.effect != "allow" or not rule.on_commands:
        return rule
    command = str(arguments.get("command", "")).strip()
    if any(rule.pattern == command for rule in matching):
        return rule
    plain = "$(" not in command and "`" not in command
    return rule if plain and all(any(r.fits_command(part) for r in matching) for part in _parts(command)) else None


def path_patterns(patterns: Sequence[str], folder: Path) -> PathPatterns:
    """Raises Unusable."""
    paths = PathPatterns()
    try:
        paths.add([pattern.removeprefix("./") for pattern in patterns], folder)
    except ValueError as error:
        raise Malformed(str(error)) from None
    return paths


def host_of(arguments: Arguments) -> str:
    try:
        return _as_looked_up(urlsplit(str(arguments.get("url", ""))).hostname or "")
    except ValueError:
        return ""


def _as_looked_up(host: str) -> str:
    """In lower case and Punycode, with no final dot."""
    labels = host.lower().rstrip(".").split(".")
    return ".".join(label if label.isascii() else f"xn--{label.encode('punycode').decode()}" for label in labels)


def _anchored(pattern: str, project: Path, working: Path) -> tuple[str, Path]:
    """As a .gitignore rule, with the folder that it starts from."""
    for prefix, folder in (("//", Path("/")), ("~/", Path.home().resolve()), ("/", project)):
        if pattern.startswith(prefix):
            return f"/{pattern.removeprefix(prefix) or '**'}", folder
    pattern = pattern.removeprefix("./") or "**"
    while pattern.startswith("../"):
        working, pattern = working.parent, pattern[3:] if pattern[3:].startswith("../") else pattern[2:]
    return pattern, working


@lru_cache(maxsize=1)  # each rule asks about the same command
def _forms(command: str) -> frozenset[str]:
    """The whole command, and each of its parts with and without wrappers."""
    return frozenset([command.strip(), *(form for part in _parts(command) for form in _unwrapped(part))])


def _parts(command: str) -> list[str]:
    return [part for found in _SIMPLE_COMMAND.findall(command) if (part := " ".join(found.split()))]


def _printed_files(command: str) -> list[str]:
    """What a command plainly puts before the model, in place of a call of read_file."""
    program, *words = command.split() or [""]
    plain = program in ("cat", "head", "tail") and not re.search(r"[|>;&\n]", command)
    return [word.strip("'\"") for word in words] if plain else []


def _unwrapped(command: str) -> Iterator[str]:
    """The command, and what is left of it as each word such as `env` or `timeout 5` is taken off its front."""
    yield command
    words = command.split(" ", _MAX_WRAPPERS)
    while len(words) > 1 and is_wrapper(words.pop(0)):
        yield " ".join(words)
