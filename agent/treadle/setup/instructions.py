"""Finds instruction files and follows their imports, in the order in which Claude Code joins them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from treadle.setup.findings import Finding, Unusable
from treadle.setup.front_matter import FrontMatter
from treadle.setup.places import Places
from treadle.setup.reader import Reader, decoded
from treadle.setup.rules import path_patterns
from treadle_tools.secrets.patterns import PathPatterns

MAX_INSTRUCTIONS = 100_000  # bytes of one file
MAX_TOTAL = 400_000  # characters of all of them
MAX_HOPS = 4

_FENCE = r"^[ \t]*(?P<fence>```+|~~~+).*?(?:^[ \t]*(?P=fence)|\Z)"
_CODE_OR_COMMENT = rf"(?ms){_FENCE}|^[ \t]*(?P<comment><!--)(?:.*?-->[ \t]*\n?|(?P<open>.*))"
_CODE_OR_MENTION = rf"(?ms){_FENCE}|``[^\n]*?``|`[^`\n]*`|(?<!\S)@(?P<path>(?:\\ |[^\s#])+)"


class Instruction(NamedTuple):
    path: Path
    text: str
    personal: bool

    def worded(self, places: Places) -> str:
        shown = places.shown(self.path)
        return f"The {'user' if self.personal else 'project'}'s instructions, from {shown}:\n\n{self.text}"


class InstructionFiles:
    """One conversation's instruction files. Each is handed out once, by whatever name or import it is reached."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._places = reader.places
        self._seen: set[Path] = set()
        self._texts: dict[str, Path] = {}
        self._folders: set[Path] = set()
        self._scoped: dict[Instruction, PathPatterns] = {}  # rules that wait until a matching file is touched
        self._size = 0

    def at_start(self) -> list[Instruction]:
        """The user's own, then each folder's from the top down to where Treadle was started."""
        places = self._places
        found: list[Instruction] = []
        if places.config:
            found += self._file(places.config / "AGENTS.md", True)
        if places.claude:
            found += self._file(places.claude / "CLAUDE.md", True)
            found += self._rules(places.claude / "rules", places.root, True)
        if places.codex:
            found += self._agents_file(places.codex, True)
        for folder in places.from_the_top():
            found += self._folder(folder)
        return found

    def for_path(self, path: Path) -> list[Instruction]:
        """What newly applies, now that this path in the workspace has been touched."""
        found: list[Instruction] = []
        for folder in (*reversed(path.parents), path):
            if folder not in self._folders and folder.is_relative_to(self._places.root) and os.path.isdir(folder):
                found += [*self._folder(folder), *self._skills(folder)]
        for rule in [rule for rule, paths in self._scoped.items() if paths.match(path)]:
            del self._scoped[rule]
            found += self._with_imports(rule, 0)
        return found

    def _folder(self, folder: Path) -> Iterator[Instruction]:
        self._folders.add(folder)
        if self._places.other_agents:  # first, so that an AGENTS.md which it imports comes where Claude Code has it
            yield from self._file(folder / "CLAUDE.md", False)
        yield from self._agents_file(folder, False)
        if self._places.other_agents:
            if os.path.isdir(own := folder / ".claude"):
                yield from self._file(own / "CLAUDE.md", False)
                yield from self._rules(own / "rules", folder, False)
            yield from self._file(folder / "CLAUDE.local.md", False)

    def _skills(self, folder: Path) -> Iterator[Instruction]:
        if self._places.collections("skills", folder):
            from treadle.setup.skills import find_skills, listing

            skills = find_skills(self.reader, lambda path, text: True, folder)  # only listed, so trust doesn't matter
            if text := listing(skills.values(), self.reader.guard):
                yield Instruction(folder, text, False)

    def _agents_file(self, folder: Path, personal: bool) -> Iterator[Instruction]:
        path, override = folder / "AGENTS.md", folder / "AGENTS.override.md"
        if not (self._places.other_agents and os.path.isfile(override)):
            return self._file(path, personal)
        if os.path.isfile(path):
            self.reader.findings.append(Finding("instructions", "", path, f"{override.name} takes its place"))
        return self._file(override, personal)

    def _rules(self, folder: Path, base: Path, personal: bool) -> Iterator[Instruction]:
        for path in self.reader.files("instructions", folder, ".md"):
            if (text := self._read(path, personal, imported=False)) is None:
                continue
            front = FrontMatter(text)
            rule = Instruction(path, front.body, personal)
            if not (globs := front.items("paths")):
                yield from self._with_imports(rule, 0)
                continue
            try:
                self._scoped[rule] = path_patterns(globs, base)
                self.reader.findings.append(Finding("instructions", "", path, remark=f"for {', '.join(globs)}"))
            except Unusable as why:
                self.reader.refuse("instructions", path, why)

    def _file(self, path: Path, personal: bool, hops: int = 0) -> Iterator[Instruction]:
        if os.path.lexists(path) and (text := self._read(path, personal, imported=hops > 0)) is not None:
            yield from self._with_imports(Instruction(path, text, personal), hops)

    def _read(self, path: Path, personal: bool, *, imported: bool) -> str | None:
        if (real := Path(os.path.realpath(path))) in self._seen:
            return None
        try:
            # A file in a folder above the workspace needs no approval, unless it is a link.
            above = not (personal or imported or path.is_relative_to(self._places.root)) and real == path
            if above and path.stat().st_uid not in (0, os.getuid()):
                raise Unusable("the file belongs to another user")
            data = self.reader.start_of(path, MAX_INSTRUCTIONS + 1, personal=personal or above)
            text = _without_comments(decoded(data[:MAX_INSTRUCTIONS]))
            if self._size + len(text) > MAX_TOTAL:
                raise Unusable(f"together the instructions would pass {MAX_TOTAL:,} characters")
        except Unusable as why:
            self.reader.refuse("instructions", path, why)
            return None
        self._seen.add(real)
        self._size += len(text)
        if len(data) <= MAX_INSTRUCTIONS:
            return text
        rest = f"past {MAX_INSTRUCTIONS // 1000} KB"
        self.reader.findings.append(Finding("instructions", rest, path, "the file is too long", is_fault=True))
        return f"{text}\n[Cut short here. Read the file for the rest.]"

    def _with_imports(self, instruction: Instruction, hops: int) -> Iterator[Instruction]:
        path, findings = instruction.path, self.reader.findings
        twin = self._texts.setdefault(instruction.text, path)
        if twin != path and twin.parent == path.parent:
            findings.append(Finding("instructions", "", path, f"it says the same as {twin.name}"))
            return
        if not any(finding.source == path and finding.remark for finding in findings):
            findings.append(Finding("instructions", "", path, remark="imported" if hops else ""))
        if instruction.text:
            yield instruction
        for target in mentioned_files(instruction.text, Path(os.path.realpath(path)).parent):
            if hops < MAX_HOPS:
                yield from self._file(target, instruction.personal, hops + 1)
            elif Path(os.path.realpath(target)) not in self._seen:
                findings.append(Finding("instructions", "", target, f"imports go only {MAX_HOPS} deep"))


def mentioned_files(text: str, folder: Path) -> Iterator[Path]:
    """The `@paths` outside code that name a file. Any other `@word` is only a word."""
    for written in dict.fromkeys(match["path"] for match in re.finditer(_CODE_OR_MENTION, text) if match["path"]):
        name = written.replace("\\ ", " ")
        for candidate in (name, name.rstrip(".,;:!?)")):
            if os.path.isfile(path := os.path.normpath(folder / os.path.expanduser(candidate))):
                yield Path(path)
                break


def _without_comments(text: str) -> str:
    kept = re.sub(_CODE_OR_COMMENT, lambda match: "" if match["comment"] and not match["open"] else match[0], text)
    return kept.strip()
