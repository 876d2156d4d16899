"""The user's home folder on this machine: what commands may read in it, and the credentials that they may not."""

import os
import pwd
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from treadle_tools.sandbox.toolchains import CREDENTIALS, TOOLCHAINS, Toolchain

MOVED_BY = {variable: name for toolchain in TOOLCHAINS.values() for variable, name in toolchain.moved_by.items()}

_PREFIX_MARKS = ("pyvenv.cfg", "conda-meta", "libexec", "lib/node_modules", "lib/pkgconfig", "lib/modules", "pkg/tool")
_SYSTEM = ("/usr/", "/bin/", "/sbin/")
_NAMES_AN_INSTALLATION = re.compile(r"\w+(_HOME|_ROOT|_PREFIX|_SDK)|GOROOT|SDKROOT|VIRTUAL_ENV")
_INSTALLATION_MARKS = ("bin", "lib", "gems", "platform-tools", "toolchains", "sdk", "shared")
_NAMES_LIBRARIES = re.compile(
    r"(PYTHON|CLASS|C|NODE_|GEM_|LIBRARY_|LD_LIBRARY_|PKG_CONFIG_|CMAKE_PREFIX_)PATH|PERL5LIB|R_LIBS(_USER)?"
    r"|\w+_(CA_BUNDLE|CA_CERTS|CAINFO|FIND_LINKS|CONSTRAINT)|SSL_CERT_(FILE|DIR)|PIP_CERT"
)
_MAX_HOPS = 40
_MAX_FOLDERS = 40


@dataclass(frozen=True)
class Cache:
    """A folder of downloads that the user has."""

    name: str  # its usual place, from the home folder
    path: Path
    depth: int
    toolchain: Toolchain


class Home:
    """One look at the user's toolchains. Every path has its links resolved; `links` holds those met on the way."""

    def __init__(self, root: Path) -> None:
        self._named = str(Path.home())
        self.path = Path(self._named).resolve()
        self.folders = home_folders()
        # Too wide to show, whatever a variable or a link says.
        self._wide = {Path("/tmp").resolve(), *(path for home in self.folders for path in (home, *home.parents))}
        self._wide |= {home / name for home in self.folders for name in (".local", ".local/share", ".config", ".cache")}
        self.links: dict[Path, str] = {}
        self._moves = sorted(
            ((name, value) for variable, name in MOVED_BY.items() if (value := _first_path(variable))), reverse=True
        )
        tools = TOOLCHAINS.values()
        self.settings = {
            name: Path(path)
            for tool in tools
            for name in tool.settings.split()
            if os.path.isfile(path := self.at(name))
        }
        secret = [*CREDENTIALS.split(), *(name for tool in tools for name in tool.credentials.split())]
        everywhere = {*map(self.at, secret), *(f"{home}/{name}" for home in self.folders for name in secret)}
        self.credentials = [Path(path).resolve() for path in everywhere if os.path.exists(path)]
        self.caches = [
            Cache(name, path, depth, tool)
            for tool in tools
            for name, depth in tool.caches.items()
            for path in self._existing([self.at(name)])
        ]
        names = [name for tool in tools for name in tool.installs.split()]
        usual = [*map(self.at, names), *(f"{home}/{name}" for home in self.folders for name in names)]
        self.installs = self._existing([*usual, *_named_by_variables(), *self._behind_programs(root)])
        self.used = _used_in(root)

    def at(self, name: str) -> str:
        """Where the user keeps what is usually at this place in the home folder."""
        for usual, moved in self._moves:
            if f"{name}/".startswith(f"{usual}/"):
                return moved + name.removeprefix(usual)
        return f"{self._named}/{name}"

    def cache_home(self) -> list[Path]:
        """The folder in which any program may keep a cache, unless a private one can't be put in its place."""
        path = self._follow(self.at(".cache"))
        is_shared = self.path.is_relative_to(path) or path == Path("/tmp").resolve()
        return [path] if not is_shared and (path.is_relative_to(self.path) or path.is_dir()) else []

    def _existing(self, paths: Iterable[str | Path]) -> list[Path]:
        real = (self._follow(path) for path in dict.fromkeys(paths) if os.path.isabs(path) and os.path.exists(path))
        return [path for path in dict.fromkeys(real) if path not in self._wide]

    def _follow(self, path: str | Path) -> Path:
        """Resolve a path, and note each link on the way: one in a hidden folder has to be made again."""
        reached = "/"
        ahead = str(path).split("/")
        hops = 0
        while ahead:
            step = os.path.normpath(os.path.join(reached, ahead.pop(0)))
            if hops < _MAX_HOPS and os.path.islink(step):
                target = self.links[Path(step)] = os.readlink(step)
                ahead[:0] = target.split("/")
                step = "/" if target.startswith("/") else reached
                hops += 1
            reached = step
        return Path(reached)

    def _behind_programs(self, root: Path) -> Iterator[Path]:
        """What the programs on PATH, the workspace's environments and Treadle's own Python need in order to run."""
        yield from (Path(sys.prefix), Path(sys.base_prefix), *_editable_sources())
        environments = [str(config.parent / "bin") for config in root.glob("*env*/pyvenv.cfg")]
        for entry in dict.fromkeys(
            [*os.get_exec_path(), os.path.dirname(sys.executable), f"{root}/.venv/bin", *environments]
        ):
            if os.path.isabs(entry) and not _is_system(entry):
                yield from self._installations(Path(entry), root)

    def _installations(self, programs: Path, root: Path) -> Iterator[Path]:
        """A folder of programs, and the installations that it and its links belong to."""
        targets = []
        with suppress(OSError), os.scandir(programs) as entries:
            links = [entry for entry in entries if entry.is_symlink() and "/" in os.readlink(entry)]
            targets = [self._follow(link.path) for link in links if link.is_file()]
        # A command could have made a link in the workspace, so that alone shows nothing of its target.
        if not Path(os.path.realpath(programs)).is_relative_to(root):
            yield from (programs, *targets)
        folders = {programs, *(target.parent for target in targets)}
        for folder in folders | {self._follow(folder / "python").parent for folder in folders}:
            # Only what looks installed: the folder above a plain bin/ may be someone's project.
            if any(os.path.exists(folder.parent / mark) for mark in _PREFIX_MARKS):
                yield folder.parent
            if "/lib/node_modules/" in str(folder):
                yield Path(*folder.parts[: folder.parts.index("node_modules") + 1])


def home_folders() -> list[Path]:
    """`$HOME`, and the account's own home if that differs."""
    homes = [Path.home(), *account_home()]
    # Service accounts have homes such as / and /usr/sbin, without which nothing would run.
    return [home for home in dict.fromkeys(map(Path.resolve, homes)) if home.name and not _is_system(home)]


def account_home() -> Iterator[Path]:
    """Nothing, where the user has no account, as in some containers."""
    with suppress(KeyError):
        yield Path(pwd.getpwuid(os.getuid()).pw_dir)


def _used_in(root: Path) -> list[Toolchain]:
    """Going by the files at the top of the workspace, and one level down."""
    names: set[str] = set()
    for folder, folders, files in islice(os.walk(root), _MAX_FOLDERS):
        names.update(files)
        names.update(f"*{os.path.splitext(name)[1]}" for name in files)
        folders[:] = sorted(name for name in folders if folder == str(root) and not name.startswith("."))
    return [tool for tool in TOOLCHAINS.values() if not names.isdisjoint(tool.used_if.split())]


def _first_path(variable: str) -> str:
    value = os.environ.get(variable, "").partition(":")[0]
    return value.rstrip("/") if value.startswith("/") else ""


def _named_by_variables() -> Iterator[str]:
    for name, value in os.environ.items():
        if _NAMES_LIBRARIES.fullmatch(name):
            yield from value.split(":")
        elif name not in MOVED_BY and _NAMES_AN_INSTALLATION.fullmatch(name):
            yield from (value for mark in _INSTALLATION_MARKS if os.path.isdir(f"{value}/{mark}"))


def _editable_sources() -> Iterator[Path]:
    for listing in Path(sys.prefix).glob("lib/python*/site-packages/*.pth"):
        with suppress(OSError):
            yield from (Path(line) for line in os.fsdecode(listing.read_bytes()).splitlines() if line.startswith("/"))


def _is_system(path: str | Path) -> bool:
    return f"{path}/".startswith(_SYSTEM) and not f"{path}/".startswith("/usr/home/")
