"""Sets of paths, written as the rules of a `.gitignore` are."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from treadle_tools.disk.linear_regex import Matcher
from treadle_tools.frozen import frozen
from treadle_tools.git.ignore import glob_matcher

_UNSEARCHED = (".git", "node_modules", ".venv")


@frozen
class _Rule:
    base: str  # the folder before the first wildcard, ending with a slash
    rest: str
    matches: Matcher
    includes: bool

    @property
    def depth(self) -> float:
        """How many levels below its base it can match."""
        return float("inf") if "**" in self.rest else self.rest.rstrip("/").count("/") + 1

    def fits(self, path: str, is_folder: bool) -> bool:
        if not path.startswith(self.base):
            return False
        relative = path.removeprefix(self.base)
        return self.matches(relative) or (is_folder and self.matches(f"{relative}/"))


class PathPatterns:
    """The last rule that fits a path decides, and all that is in a matching folder matches."""

    def __init__(self) -> None:
        self._rules: list[list[_Rule]] = []
        self._copy = self._origin = ""  # each ending with a slash

    def __bool__(self) -> bool:
        return bool(self._rules)

    def stand_in(self, copy: Path, origin: Path) -> None:
        """Judge each path in a private copy as the same path in the workspace that it was made from."""
        self._copy = os.path.join(copy, "")
        self._origin = os.path.join(origin, "")

    def inherit(self, other: "PathPatterns") -> None:
        self._rules += other._rules

    def add(self, patterns: Iterable[str], base: Path) -> None:
        """`~/x` starts from the home folder, `//x` from the system's root, and the rest from `base`.

        A rule that starts with `!` makes exceptions only to those added with it.

        Raises ValueError for one that is no pattern.
        """
        rules: list[_Rule] = []
        for pattern in filter(None, map(str.strip, patterns)):
            try:
                rules += _parse(pattern, Path(self._as_in_origin(f"{base}/")))
            except (ValueError, re.error) as error:
                raise ValueError(f"{pattern!r} is not a valid pattern: {error}") from None
        if rules:
            self._rules.append(rules)

    def match(self, path: Path | str) -> str | None:
        """The outermost matching path that this one is, or lies in."""
        if self._rules:
            text = str(path)
            for end in [*(slash.start() for slash in re.finditer("/", text) if slash.start()), len(text)]:
                if self.fits(text[:end], end < len(text) or os.path.isdir(text)):
                    return text[:end]
        return None

    def existing(self) -> set[Path]:
        """The outermost paths that match now, with their links resolved."""
        depths: dict[str, float] = {}
        for rule in chain(*self._rules):
            depths[rule.base] = max(rule.depth, depths.get(rule.base, 0))
        if self._copy and depths:
            depths[self._copy] = float("inf")
        found = (path for base, depth in depths.items() for path in self._search(base, depth))
        return {Path(os.path.realpath(path)) for path in found}

    def fits(self, path: str, is_folder: bool) -> bool:
        if self._copy.startswith(f"{path}/"):
            return False
        path = self._as_in_origin(path)
        return any(
            next((rule.includes for rule in reversed(rules) if rule.fits(path, is_folder)), False)
            for rules in self._rules
        )

    def _as_in_origin(self, path: str) -> str:
        return self._origin + path.removeprefix(self._copy) if path.startswith(self._copy) else path

    def _search(self, base: str, depth: float) -> Iterator[str]:
        for folder, folders, files in os.walk(base):
            inner = [name for name in folders if not self.fits(os.path.join(folder, name), True)]
            yield from (os.path.join(folder, name) for name in {*folders} - {*inner})
            yield from (path for name in files if self.fits(path := os.path.join(folder, name), False))
            deeper = os.path.join(folder, "").count("/") - base.count("/") + 1 < depth
            folders[:] = [name for name in inner if deeper and name not in _UNSEARCHED]


def _parse(pattern: str, base: Path) -> Iterator[_Rule]:
    includes = not pattern.startswith("!")
    pattern = pattern.removeprefix("!")
    if pattern.startswith("~/"):
        starts = [(Path.home(), pattern[2:])]
    elif pattern.startswith("//"):
        starts = [(Path("/"), pattern[2:])]
    elif pattern.startswith("/"):  # a person may mean either, and a shell has already expanded their ~
        starts = [(base, pattern[1:])] + ([(Path("/"), pattern[1:])] if pattern.rstrip("/*").count("/") > 1 else [])
    elif "/" in pattern.rstrip("/"):
        starts = [(base, pattern)]
    else:
        starts = [(base, f"**/{pattern}")]
    for folder, rest in starts:
        # A folder stands for all that is in it, so that files made there later are covered too.
        parts = re.sub(r"/\*\*/?$", "/", rest).split("/")
        while any(parts[1:]) and not re.search(r"[*?[{\\]", parts[0]):
            folder /= parts.pop(0)
        rest = "/".join(parts)
        yield _Rule(os.path.join(os.path.realpath(folder), ""), rest, glob_matcher(f"/{rest}"), includes)
