"""The home folder that commands see: the user's toolchains and downloads, and their settings less the tokens."""

import asyncio
import os
import re
import subprocess
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from treadle_tools.disk.programs import find_program
from treadle_tools.disk.safe_path import open_parent
from treadle_tools.sandbox.backend import Backend
from treadle_tools.sandbox.environment import without_passwords
from treadle_tools.sandbox.git_settings import copy_git_settings
from treadle_tools.sandbox.home import MOVED_BY, Cache, Home
from treadle_tools.sandbox.overlays import Mirror, Overlay, claim_layers
from treadle_tools.sandbox.policy import HomeView
from treadle_tools.sandbox.toolchains import TOOLCHAINS
from treadle_tools.secrets.values import in_settings

_SECRET = re.compile(
    r"(?i)<(servers|proxies)\b(?s:.*?)</\1>|<([\w.-]*(?:passw|passphrase|token|secret)[\w.-]*)>[^<]*</\2>"
    r"|^[^=<\n]*(token|auth|passw|secret|credential|key)[^=\n]*[=:\s]\S.*$|^(?>.*?[=:]).*\b(password|\w*token)\s*=.*$",
    re.M,
)
# The user's own proxy is out of reach. Treadle's passes on to it.
_PROXY = re.compile(r"(?im)^[ \t]*(systemProp\.)?(https?[-_.]?)?proxy(host|port)?\s*[=:\s].*$")
_OF_TOOLS = {name.partition("/")[0] for toolchain in TOOLCHAINS.values() for name in toolchain.caches}
_MAC = os.uname().sysname == "Darwin"
_PNPM_STORE = "Library/pnpm/store" if _MAC else ".local/share/pnpm/store"


class PrivateHome:
    """A session's `~`. With namespaces it is shown at the real path, and without them it is reached by `$HOME`.

    It is filled before any command runs, since afterwards it may hold links that a command planted.
    """

    def __init__(self, root: Path, scratch: Path, cache: Path) -> None:
        """Blocks, while it looks at the user's home folder."""
        self.user = Home(root)
        self.user.installs += copy_git_settings(scratch, self.user.path, root)
        self.folder = scratch / "home"
        self.variables: dict[str, str | None] = {}  # None takes one away
        self.view = HomeView(self.user, read=[*self.user.installs, *(cache.path for cache in self.user.caches)])
        self._root = root
        self._scratch = scratch
        self._cache = cache
        self._kept = cache / "home"  # the caches that outlast the session
        self._claim: int | None = None
        self._kept.mkdir(exist_ok=True)

    async def furnish(self, backend: Backend, open_paths: list[Path], secrets: list[Path]) -> None:
        """`open_paths` are the workspace and what is granted. `secrets` are the files that commands may have whole."""
        self._whole = secrets
        home = self.user.path
        at_real_path = home in self.user.folders and not any(map(home.is_relative_to, open_paths))
        if backend.namespaces and at_real_path:
            await self._mount(backend, [c for c in self.user.caches if not any(map(c.path.is_relative_to, open_paths))])
        else:
            await asyncio.to_thread(self._link, open_paths)
        shown = home if home in self.view.private else self.folder
        with suppress(OSError):
            self.view.reserved = [shown / name for name in os.listdir(home) if name[0] != "." and name not in _OF_TOOLS]
        self.variables["UV_LINK_MODE"] = "copy"  # no hard link can cross from a cache to the workspace

    def link_granted(self, paths: Iterable[Path]) -> None:
        """Have `~` lead to what is granted. Where it has its real path, the mounts do that."""
        for path in paths:
            if not self.view.private and self.user.path in path.parents:
                relative = str(path.relative_to(self.user.path))
                with suppress(OSError), open_parent(self.folder, relative, create=True) as (parent, name):
                    os.symlink(path, name, dir_fd=parent)

    def close(self) -> None:
        if self._claim is not None:
            os.close(self._claim)
            self._claim = None

    async def _mount(self, backend: Backend, caches: list[Cache]) -> None:
        home = self.user.path
        self.variables["HOME"] = str(Path.home())
        self.view.private[home] = self.folder
        self._copy_settings(self.user.at)
        for place in self.user.cache_home():
            self.view.private[place] = self._keep(".cache")
        theirs = {cache.name for cache in self.user.caches}
        for name in self._cache_names():
            if name not in theirs and (place := Path(self.user.at(name))).is_relative_to(Path.home()):
                self.view.links[home / place.relative_to(Path.home())] = str(self._keep(name))
        for cache in caches:
            self.view.private[cache.path] = await self._write_privately(backend, cache)

    async def _write_privately(self, backend: Backend, cache: Cache) -> Path:
        name = cache.name.replace("/", "-")
        with suppress(OSError):
            if self._claim is None:
                self._layers, self._claim = claim_layers(self._cache / "layers")
            overlay = Overlay(cache.path, self._layers / name, self._scratch / "caches" / name)
            os.close(await overlay.mount(backend))
            return overlay.place
        seen_at = self._cache / "theirs" / name
        self.view.moved[seen_at] = cache.path
        await asyncio.to_thread(self._mirror, cache, seen_at)
        return self._keep(cache.name)

    def _link(self, open_paths: list[Path]) -> None:
        home = self.user.path
        self._copy_settings(lambda name: f"{Path.home()}/{name}")
        for name in (".cache", *self._cache_names()):
            _link(self.folder, Path(name), self._keep(name))
        for cache in self.user.caches:
            self._mirror(cache, cache.path)
        for path in sorted(
            [*open_paths, *self._whole, *self.user.installs]
        ):  # so that ~/project still leads to the project
            if path == home:
                for child in home.iterdir():
                    _link(self.folder, Path(child.name), child)
            elif path.is_relative_to(home):
                _link(self.folder, path.relative_to(home), path)
        # Toolchains go by their real paths, since what is built with them outlives the private home.
        installs = {name for toolchain in TOOLCHAINS.values() for name in toolchain.installs.split()}
        for variable, name in MOVED_BY.items():
            if name in installs and os.path.isdir(self.user.at(name)):
                self.variables[variable] = os.environ.get(variable, self.user.at(name))
            elif name not in installs:
                self.variables[variable] = None
        self.variables["HOME"] = str(self.folder)

    def _ask_toolchain(self, query: str) -> str:
        """What the user's own tool prints, away from the project. Empty if it can't be run."""
        name, *arguments = query.split() or [""]
        if not name or not (program := find_program(name, self._root)):
            return ""
        env = {name: value for name, value in os.environ.items() if name in ("HOME", "XDG_CONFIG_HOME", "GOENV")}
        with suppress(OSError, subprocess.TimeoutExpired):
            done = subprocess.run([program, *arguments], cwd="/", env=env, capture_output=True, timeout=5)
            return os.fsdecode(done.stdout).strip()
        return ""

    def _mirror(self, cache: Cache, seen_at: Path) -> None:
        tool = cache.toolchain
        if tool.second_cache and cache.name == next(iter(tool.caches)):
            variable, template, query = tool.second_cache
            value = without_passwords(os.environ.get(variable) or self._ask_toolchain(query))
            self.variables[variable] = template.format(path=seen_at, value=value)
        elif cache.depth and tool in self.user.used:
            stamp = self._cache / f"mirrored-{cache.name.replace('/', '-')}"
            Mirror(cache.path, seen_at, cache.depth, tool.unpacked).update(self._kept, cache.name, stamp)

    def _cache_names(self) -> Iterable[str]:
        others = (".cache/",) if _MAC else (".cache/", "Library/")
        return (name for tool in self.user.used for name in tool.caches if not name.startswith(others))

    def _keep(self, name: str) -> Path:
        """A folder that lasts. If a command has put a link on the way to it, a new one that doesn't."""
        with suppress(OSError), open_parent(self._kept, f"{name}/.", create=True):
            return self._kept / name
        (folder := self._scratch / "tmp/.caches" / name).mkdir(parents=True, exist_ok=True)
        return folder

    def _copy_settings(self, place_of: Callable[[str], str]) -> None:
        # Left to itself, pnpm would pick a store on the workspace's own mount, and tie node_modules to that.
        store = self.user.at(_PNPM_STORE)
        if not self.view.private and not os.path.isdir(store):  # with no mounts, nothing can stand at that path
            store = str(self._keep(_PNPM_STORE))
        texts = {".config/pnpm/rc": f"store-dir={store}\n"}
        for name, path in self.user.settings.items():
            with suppress(OSError):
                theirs = os.fsdecode(path.read_bytes())
                safe = theirs if path.resolve() in self._whole else _without_secrets(theirs)
                texts[name] = texts.get(name, "") + _PROXY.sub("", safe)
                # Some tools look for settings in each folder above the project, and stop at one that they can't read.
                (self.view.plain_settings if safe == theirs else self.view.hidden).append(path.resolve())
        if not re.search(r"(?m)^store(-dir|Dir)", "\n".join(texts.values()).partition("\n")[2]):
            self.variables["pnpm_config_store_dir"] = store
        for name, text in texts.items():
            if (place := Path(place_of(name))).is_relative_to(Path.home()):
                copy = self.folder / place.relative_to(Path.home())
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(os.fsencode(text))
            if not self.view.private and (real := Path(self.user.at(name)).resolve()) in self.view.hidden:
                twin = self.view.twins[real] = self._scratch / name.replace("/", "-")
                twin.write_bytes(os.fsencode(text))


def _without_secrets(settings: str) -> str:
    """Each is left out, as a registry that lets anyone in would still refuse a placeholder."""
    text = without_passwords(_SECRET.sub("", settings))
    for found in in_settings(text):
        text = text.replace(found.value, "") if found.named else text
    return text


def _link(private: Path, name: Path, target: Path) -> None:
    if not any((private / parent).is_symlink() for parent in name.parents) and not os.path.lexists(private / name):
        (private / name).parent.mkdir(parents=True, exist_ok=True)
        (private / name).symlink_to(target)
