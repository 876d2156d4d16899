"""Which files a project's ignore rules leave out, and globs, which are written the same way."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from treadle_tools.disk.linear_regex import Matcher, matcher
from treadle_tools.disk.safe_path import read_start
from treadle_tools.git.index import repository_of
from treadle_tools.text import replace_surrogates

_MAX_RULES = 1 << 18  # bytes of one ignore file
_MAX_GLOBS = 256  # after braces are expanded
_RULES_AT_ONCE = 200  # the engine limits the size of one pattern
_OR_INSIDE = "(?:/|$)"  # how pathspec ends a rule that covers a folder's contents too


@dataclass(frozen=True)
class Ignores:
    """The rules in force in one folder. Paths are absolute, and a folder's ends with a slash."""

    # Each run of rules that agree: where its file's folder ends in a path, its test, its verdict. The first match wins.
    runs: tuple[tuple[int, Matcher, bool], ...] = ()

    @classmethod
    def above(cls, path: Path, root: Path) -> "Ignores | None":
        """What a path inherits, from the top of its repository or else from `root`. None if it is itself ignored."""
        top = repository_of(path) or root
        if not path.is_relative_to(top):
            return cls()
        rules = cls().adding(top, ".git/info/exclude")
        folder = top
        for name in path.relative_to(top).parts:
            rules, folder = rules.adding(folder), folder / name
            if rules.ignore(f"{folder}/" if os.path.isdir(folder) else str(folder)):
                return None
        return rules

    def adding(self, folder: Path, name: str = ".gitignore") -> "Ignores":
        start = len(replace_surrogates(os.path.join(folder, "")))
        runs = _compile(read_start(folder, name, _MAX_RULES) or b"")
        return Ignores((*((start, matches, verdict) for matches, verdict in runs), *self.runs))

    def ignore(self, path: str) -> bool:
        if not path.isascii():
            path = replace_surrogates(path)
        for start, matches, verdict in self.runs:
            if matches(path[start:]):
                return verdict
        return False


def glob_matcher(glob: str) -> Matcher:
    """A test of relative paths. `*.py` matches at any depth, `{a,b}` either, and a leading `!` all the rest."""
    globs = [glob.removeprefix("!").removeprefix("./")]
    for pattern in globs:  # grows as braces are expanded
        if len(globs) > _MAX_GLOBS:
            raise ValueError("too many alternatives")
        if braces := re.search(r"\{([^{}]*,[^{}]*)\}", pattern):
            globs += [pattern[: braces.start()] + part + pattern[braces.end() :] for part in braces[1].split(",")]
    regex = "|".join(regex for regex, _ in map(_translate, globs) if regex) or "^$"
    # A folder's plain name stands for all that is in it, but *.js doesn't mean what is in chart.js/.
    matches = matcher(regex.replace(_OR_INSIDE, "$") if "*" in glob.rpartition("/")[2] else regex)
    return lambda path: matches(replace_surrogates(path)) != glob.startswith("!")


@lru_cache(maxsize=256)
def _compile(content: bytes) -> list[tuple[Matcher, bool]]:
    """Neighbouring rules that agree become one pattern, so that a long file costs no more than a short one."""
    rules = []
    for line in reversed(content.decode("utf-8-sig", "replace").splitlines()):
        with suppress(ValueError, re.error):  # git skips a bad rule too
            # A rule judges an entry itself, not what is in it: an ignored folder is never entered.
            regex, verdict = _translate(re.sub(r"/\*\*(/?)\s*$", r"/**/*\1", line))
            if regex:
                if "[" in line:
                    matcher(regex)  # so that a class which the engine rejects doesn't spoil its neighbours
                rules.append((regex.replace(_OR_INSIDE, "/?$") + ("$" if regex.endswith("/") else ""), verdict))
    runs = []
    for verdict, run in groupby(rules, key=lambda rule: rule[1]):
        regexes = [regex for regex, _ in run]
        for start in range(0, len(regexes), _RULES_AT_ONCE):
            with suppress(ValueError):
                runs.append((matcher("|".join(regexes[start : start + _RULES_AT_ONCE])), verdict))
    return runs


def _translate(rule: str) -> tuple[str | None, bool]:
    from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

    regex, verdict = GitIgnoreBasicPattern.pattern_to_regex(rule)
    return regex, bool(verdict)
