"""Skills: folders with a SKILL.md, whose front matter gives a name and says when to use it."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from treadle.core.hooks import AgentState, Hook, PromptCommand
from treadle.events import Notice
from treadle.features.instructions import text_of
from treadle_tools.files.files import Files
from treadle_tools.grants import Grant

FOLDERS = (".agents/skills", ".claude/skills")  # in the workspace, and in the home folder
MAX_SKILL = 200_000  # bytes
MAX_SKILLS = 200

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)(.*)", re.S)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    path: Path  # relative, if it is in the workspace
    body: str

    def prompt(self, arguments: str) -> str:
        """What `/name arguments` says to the model."""
        body = self.body.replace("$ARGUMENTS", arguments)
        request = f"\n\n{arguments}" if arguments and body == self.body else ""
        return f"Follow the skill {self.name}, whose files are in {self.path.parent}:\n\n{body}{request}"


class Skills(Hook):
    """Lists the skills in the system prompt, and makes a slash command of each. `home` holds the user's own."""

    def __init__(self, home: Path | None) -> None:
        self._home = home
        self._skills: dict[str, Skill] = {}

    async def start(self, agent: AgentState) -> None:
        self._skills = find_skills(agent.files, self._home, lambda text: agent.emit(Notice(text)))
        for skill in self._skills.values():
            if skill.path.is_absolute():
                agent.workspace.grants.add(Grant("read", str(skill.path.parent.resolve())))

    def system_prompt(self, agent: AgentState) -> str:
        listed = "\n".join(f"- {skill.name} ({skill.path}): {skill.description}" for skill in self._skills.values())
        return listed and f"Skills. When one fits the task, read its file and follow it:\n{listed}"

    def commands(self) -> dict[str, PromptCommand]:
        return {name: PromptCommand(skill.description, skill.prompt) for name, skill in self._skills.items()}


def find_skills(files: Files, home: Path | None, warn: Callable[[str], None]) -> dict[str, Skill]:
    """By name. The project's take the place of the user's."""
    skills = {}
    for path, data in _skill_files(files, home):
        try:
            skill = _parse(path, text_of(data))
            skills[skill.name] = skill
        except ValueError as error:
            warn(f"Skipped the skill {path}: {error}")
    return skills


def _skill_files(files: Files, home: Path | None) -> Iterator[tuple[Path, bytes]]:
    for folder in FOLDERS if home and home != files.root else ():
        for path in sorted((home or Path()).glob(f"{folder}/*/SKILL.md"))[:MAX_SKILLS]:
            with suppress(OSError):
                yield path, path.read_bytes()[:MAX_SKILL]
    for folder in FOLDERS:
        for path in sorted(files.root.glob(f"{folder}/*/SKILL.md"))[:MAX_SKILLS]:
            relative = path.relative_to(files.root)
            if data := files.read_inside(str(relative), MAX_SKILL):
                yield relative, data


def _parse(path: Path, text: str) -> Skill:
    import yaml

    if not (parts := _FRONT_MATTER.match(text)):
        raise ValueError("it doesn't start with front matter between two --- lines")
    try:
        front = yaml.load(parts[1], yaml.BaseLoader)  # every value as plain text
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"its front matter is not valid YAML ({' '.join(str(error).split())})") from None
    if not isinstance(front, dict) or not isinstance(description := front.get("description"), str):
        raise ValueError("its front matter has no description")
    if not isinstance(name := front.get("name", path.parent.name), str) or not re.fullmatch(r"[\w-]{1,64}", name):
        raise ValueError("its name must be one word of letters, digits and hyphens")
    return Skill(name, " ".join(description.split())[:1024], path, parts[2].strip())
