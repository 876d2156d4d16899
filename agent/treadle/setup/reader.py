"""Opens the files whose text is meant for the model, and holds them to what the model may see."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from treadle.setup.findings import Finding, Kind, Unusable
from treadle.setup.places import Places
from treadle_tools.disk.safe_path import open_file
from treadle_tools.files.guard import PathGuard, Restriction
from treadle_tools.output import ToolError
from treadle_tools.sandbox.toolchains import CREDENTIALS, TOOLCHAINS

MAX_FILE = 200_000  # bytes
MAX_FILES = 500  # in one folder of skills, commands, agents or rules
_MAX_FOLDERS = 2000


class Reader:
    """Reads text through the workspace's guard, and keeps the findings.

    A project's file can't reach outside the project, by an import or a link, unless `approved` says so.
    """

    def __init__(self, places: Places, guard: PathGuard, approved: Callable[[Path], bool]) -> None:
        self.places = places
        self.findings: list[Finding] = []
        self.unapproved: list[Path] = []
        self.guard = guard
        self._approved = approved

    def text(self, path: Path, *, personal: bool) -> str:
        """Raises Unusable."""
        data = self.start_of(path, MAX_FILE + 1, personal=personal)
        if len(data) > MAX_FILE:
            raise Unusable(f"it is over {MAX_FILE // 1000} KB")
        return decoded(data)

    def start_of(self, path: Path, limit: int, *, personal: bool) -> bytes:
        try:
            place = self.guard.locate(str(path))
            if place.restriction:
                self._check(place.path, place.restriction, personal)
            with open_file(place.base, place.relative) as file:
                return file.read(min(limit, os.fstat(file.fileno()).st_size))
        except OSError as error:
            raise Unusable(f"it can't be read ({error.strerror})") from None
        except ToolError as error:
            raise Unusable(str(error)) from None

    def files(self, kind: Kind, folder: Path, *endings: str) -> list[Path]:
        """Those with these endings, at any depth."""
        return self.within_limit(kind, folder, [path for path in _walk(folder) if path.name.endswith(endings)])

    def within_limit(self, kind: Kind, folder: Path, paths: list[Path]) -> list[Path]:
        if len(paths) > MAX_FILES:
            first = paths[MAX_FILES].relative_to(folder)
            why = f"the folder holds {len(paths):,}, and only the first {MAX_FILES} are read"
            self.findings.append(Finding(kind, f"{first}, with all after it,", folder, why, is_fault=True))
        return paths[:MAX_FILES]

    def pass_over(self, kind: Kind, name: str, path: Path, winner: Path) -> None:
        self.findings.append(Finding(kind, name, path, f"{self.places.shown(winner)} has the same name"))

    def refuse(self, kind: Kind, path: Path, why: Unusable) -> None:
        self.findings.append(Finding(kind, "", path, str(why), is_fault=True))

    @cached_property
    def _credentials(self) -> tuple[str, ...]:
        names = " ".join([CREDENTIALS, *(toolchain.credentials for toolchain in TOOLCHAINS.values())]).split()
        return tuple(f"{os.path.realpath(Path.home() / name)}/" for name in names)

    def _check(self, real: Path, restriction: Restriction, personal: bool) -> None:
        # The agents' own folders are hidden for the keys in them, but they also hold the user's instructions.
        tops = [top.resolve() for top in (self.places.config, self.places.claude, self.places.codex) if top]
        is_text = real.suffix == ".md" or real.parent.name == "agents"
        if restriction == "a secret file" or not (is_text and any(map(real.is_relative_to, tops))):
            if restriction != "outside the workspace":
                raise Unusable(f"it is {restriction}")
            if f"{real}/".startswith(self._credentials):
                raise Unusable("it lies among credentials")
        if not personal and not self._approved(real):
            self.unapproved.append(real)
            raise Unusable(f"{real} is outside the project. `treadle trust` approves it")


def decoded(data: bytes) -> str:
    """A file's text, the same whichever editor saved it. Raises Unusable."""
    if b"\0" in data or data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise Unusable("it is UTF-16 or binary. Save it as UTF-8")
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n").strip()


def _walk(top: Path) -> Iterator[Path]:
    """Follows links, since people link shared folders in, but enters no folder twice."""
    seen: set[str] = set()
    for folder, folders, names in os.walk(top, followlinks=True):
        if (real := os.path.realpath(folder)) in seen or len(seen) > _MAX_FOLDERS:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(set(folders) - {".git", "node_modules"})
        yield from (Path(folder, name) for name in sorted(names))
