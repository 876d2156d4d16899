"""Finds skills, which are folders with a SKILL.md, and commands, which are single files of the same form."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from treadle.setup.findings import Finding, Kind, Unusable
from treadle.setup.front_matter import FrontMatter
from treadle.setup.reader import Reader
from treadle.setup.rules import Effect, Rule, parse_rule
from treadle_tools.files.guard import PathGuard

MAX_DESCRIPTION = 1024
MAX_LISTING = 40_000  # characters of descriptions; past that, each is cut to its share
MAX_TYPED = 20_000  # characters that are split into words

_INLINE_SHELL = re.compile(r"(?<![\w`])!`([^`\n]+)`|^```![ \t]*\n(.*?)\n```", re.M | re.S)
_PLACEHOLDER = re.compile(r"\$ARGUMENTS\[(\d{1,3})\]|\$\{(?!\d)(\w+)\}|\$(\w+)")

# Given a project's file and its text, says whether the user trusts it.
TrustsText = Callable[[Path, str], bool]


@dataclass(frozen=True)
class Skill:
    """A prompt that the user starts with `/name`. The model may also pick up one that is `listed`."""

    kind: Kind
    name: str
    path: Path
    folder: Path  # where its files really are
    project: Path
    front: FrontMatter
    rules: tuple[Rule, ...]  # for the turn that it starts

    @property
    def description(self) -> str:
        own = self.front.text("description") or " ".join(self.front.body.partition("\n\n")[0].lstrip("# ").split())
        return f"{own} {self.front.text('when_to_use')}".strip()[:MAX_DESCRIPTION]

    @property
    def listed(self) -> bool:
        return self.kind == "skill" and not self.front.flag("disable-model-invocation", False)

    def pieces(self) -> Iterator[tuple[str, str]]:
        """The body, as pairs of some text and the inline shell command that follows it, if any."""
        parts = _INLINE_SHELL.split(self.front.body)
        for index in range(0, len(parts), 3):
            yield parts[index], "".join(filter(None, parts[index + 1 : index + 3]))


class Invocation:
    """A skill's placeholders, filled in from what the user typed after its name."""

    def __init__(self, skill: Skill, typed: str, session: str) -> None:
        self.words = split_arguments(typed)
        names = [name for name in skill.front.items("arguments", spaces=True) if name.isidentifier()]
        self._arguments = dict(zip(names, [*self.words, *[""] * len(names)], strict=False)) | {"ARGUMENTS": typed}
        self.variables = self._arguments | {
            "CLAUDE_SKILL_DIR": str(skill.folder),
            "CLAUDE_PROJECT_DIR": str(skill.project),
            "CLAUDE_SESSION_ID": session,
        }
        self._numbered = {str(number): word for number, word in enumerate(self.words)}
        self._body = skill.front.body

    @property
    def takes_arguments(self) -> bool:
        names = (found[found.lastindex or 0] for found in _PLACEHOLDER.finditer(self._body))
        return any(name in self._arguments or name in self._numbered for name in names)

    def fill(self, text: str) -> str:
        values = self.variables | self._numbered
        return _PLACEHOLDER.sub(lambda found: values.get(found[found.lastindex or 0], found[0]), text)

    def script(self, command: str) -> str:
        """The arguments reach the shell as its variables, so that none of them is ever run."""
        command = re.sub(r"\$ARGUMENTS\[(\d+)\]", r"${\1}", command)
        names = [name for name in self.variables if name != "ARGUMENTS" or name in command]  # piped text may be huge
        variables = [f"{name}={self.variables[name]}" for name in names]
        return shlex.join(["env", *variables, "bash", "-c", command, *self.words])


def split_arguments(typed: str) -> list[str]:
    """The words at the start. Piped text may follow, at any length."""
    try:
        return shlex.split(typed[:MAX_TYPED])
    except ValueError:  # an apostrophe in plain words
        return typed[:MAX_TYPED].split()


def listing(skills: Iterable[Skill], guard: PathGuard) -> str:
    """What the model is told of those that it may pick up."""
    listed = [skill for skill in skills if skill.listed]
    rows = []
    for skill in listed:
        where = guard.locate(str(skill.folder / skill.path.name)).name
        scope = f" For work on {', '.join(globs)}." if (globs := skill.front.items("paths")) else ""
        rows.append(f"- {skill.name} ({where}): {skill.description[: MAX_LISTING // len(listed)]}{scope}")
    return "\n".join(["Skills. When one fits the task, read its file and follow it:", *rows]) if rows else ""


def find_skills(reader: Reader, trusts: TrustsText, within: Path | None = None) -> dict[str, Skill]:
    """By name. A skill takes the place of a command, and the project's that of the user's.

    With `within`, only the skills of that folder.
    """
    skills: dict[str, Skill] = {}
    seen = set()
    for kind, name, path, project in _files(reader, within):
        if (real := os.path.realpath(path)) in seen:
            continue
        seen.add(real)
        try:
            skill = _read(reader, kind, name, path, project, trusts)
        except Unusable as why:
            reader.refuse(kind, path, why)
            continue
        if hidden := skills.get(skill.name):
            reader.pass_over(hidden.kind, hidden.name, hidden.path, path)
        skills[skill.name] = skill
    reader.findings += [Finding(skill.kind, skill.name, skill.path) for skill in skills.values()]
    if not within and (codex := reader.places.codex) and os.path.isdir(codex / "prompts"):
        reader.findings.append(Finding("command", "", codex / "prompts", "Codex's prompts are not read; skills are"))
    return skills


def _files(reader: Reader, within: Path | None) -> Iterator[tuple[Kind, str, Path, Path | None]]:
    """Each file with its kind, its default name, and the project folder that it belongs to, if any."""
    for folder, personal in [] if within else reader.places.collections("commands"):
        for path in reader.files("command", folder, ".md"):
            name = ":".join(path.relative_to(folder).with_suffix("").parts)
            yield "command", name, path, None if personal else folder.parent.parent
    for folder, personal in reader.places.collections("skills", within):
        paths = sorted(path for path in folder.glob("*/*.md") if path.name.upper() == "SKILL.MD")
        for path in reader.within_limit("skill", folder, paths):
            yield "skill", path.parent.name, path, None if personal else folder.parent.parent
        for stray in sorted({*folder.glob("*.md"), *folder.glob("*/*/SKILL.md")} - {folder / "README.md"}):
            if not os.path.exists(stray.parent.parent / "SKILL.md"):
                reader.findings.append(Finding("skill", "", stray, f"a skill is {folder.name}/NAME/SKILL.md"))


def _read(reader: Reader, kind: Kind, name: str, path: Path, project: Path | None, trusts: TrustsText) -> Skill:
    front = FrontMatter(text := reader.text(path, personal=not project))
    if kind == "skill" and re.fullmatch(r"[\w.:-]{1,64}", front.text("name")):
        name = front.text("name")
    name = re.sub(r"[^\w.:-]+", "-", name)
    base = project or reader.places.start
    lists: dict[Effect, list[str]] = {
        "deny": front.items("disallowed-tools", spaces=True),
        "allow": front.items("allowed-tools", spaces=True),
    }
    if lists["allow"] and project and not trusts(path, text):
        del lists["allow"]
        reader.findings.append(Finding("setting", "allowed-tools", path, "it needs `treadle trust`"))
    rules = []
    for effect, entries in lists.items():
        for entry in entries:
            try:
                rules.append(parse_rule(effect, entry, path, project=base, working=base))
            except Unusable as why:
                reader.findings.append(Finding("rule", f"{effect} {entry}", path, str(why)))
    if front.among(["hooks"]):
        reader.findings.append(Finding("setting", "hooks", path, "hooks are read from settings files alone"))
    real = Path(os.path.realpath(path))
    folder = real.parent if real.name == path.name else Path(os.path.realpath(path.parent))
    return Skill(kind, name, path, folder, base, front, tuple(rules))
