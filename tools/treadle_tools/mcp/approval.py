"""Keeps a server, which runs outside the sandbox, from running files of the project that nobody has approved.

The project is approved as it stood when the server was first seen, or when the user last said yes. The kernel reports
each file that the server opens, so it makes no difference whether a script, an import or a launcher leads there.
"""

import hashlib
import json
import os
import re
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from treadle_tools.disk.atomic import replace_file
from treadle_tools.disk.safe_path import open_parent, read_start
from treadle_tools.sandbox import tripwire
from treadle_tools.sandbox.tripwire import Tripwire, Use, Verdict, Writable

FORMAT = 1
_MAX_HASHED = 8 << 20  # bytes; a larger file goes by the time of its last change
_CODE = re.compile(r"\.(py|[cm]?[jt]s|[jt]sx|rb|php|pl|lua|sh|exs?|so|node|jar|class|wasm)(?=c?$)")
# `npx` reads these for any package. They can only point it to another file, which is checked when it is opened.
_LISTS_PACKAGES = re.compile(r"/node_modules/(.+/package|\.package-lock)\.json$|/package-lock\.json$")
_RUN_BY_NPM = ("scripts", "config", "packageManager")  # the keys of a package.json that name commands
_NEVER_DATA = ("so", "node")
_INERT = ""  # the fingerprint of a file with nothing in it to run
_FETCH_THEIR_CODE = ("npx", "uvx", "docker", "podman")


class Approval:
    """What one server may run of the project, kept in the file `record`."""

    def __init__(self, record: Path, name: str = "") -> None:
        self._record = record
        self._files: dict[str, str]  # the fingerprint of each that it has opened
        try:
            kept = json.loads(record.read_bytes())
            self.name, self._since, self._files = kept["name"], int(kept["since"]), dict(kept["files"])
        except FileNotFoundError:
            self.name, self._since, self._files = name, time.time_ns(), {}
        except (OSError, ValueError, LookupError, TypeError):
            self.name, self._since, self._files = name, 0, {}  # so the user is asked
        self._saved = dict(self._files)
        self._starting = True
        self._loaded: set[str] = set()  # the kinds of code that it took from the project in order to start
        self._written: set[str] = set()

    @classmethod
    def of(cls, name: str, folder: Path) -> "Approval":
        return cls(folder / f"{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:16]}.json", name)

    @property
    def runs_the_project(self) -> bool:
        return bool(self._loaded)

    def begin(self) -> None:
        """The first sight of a server approves the project as it is then."""
        if not self._record.exists():
            self._save()

    def renew(self) -> None:
        """Approve the project as it is now."""
        self._since = time.time_ns()
        self._files = {}
        self._save()

    def watch(self, writable: Writable) -> Tripwire | None:
        """For one run of the server. None where the kernel can't keep a watch."""
        self._starting = True
        self._loaded = set()
        return Tripwire(writable, self._judge) if tripwire.is_available() else None

    def settle(self) -> None:
        """The server has started, or answered a call. What it has written is its own, and it may read that again."""
        self._starting = False
        written, self._written = self._written, set()
        self._files |= {path: _fingerprint(path) for path in written if os.path.isfile(path)}
        if self._files != self._saved:
            self._save()

    def is_safe_unwatched(self, argv: Sequence[str], folder: Path, worked_since: Callable[[int], bool]) -> bool:
        """Either the agent has not worked here since the approval, or a launcher fetches the code from elsewhere."""
        program, *words = argv
        places = (folder, folder / "node_modules", folder / "node_modules/.bin")
        names = filter(None, [*words, *(word.rpartition("@")[0] for word in words)])  # with and without a version
        named = (place / name for name in names for place in places)
        is_local = any(path.is_relative_to(folder) and os.path.lexists(path) for path in named)
        settings = [str(folder / name) for name in ("package.json", ".npmrc") if program == "npx"]
        changed = [path for path in settings if os.path.exists(path) and not self._is_approved(path)]
        return (program in _FETCH_THEIR_CODE and not changed and not is_local) or not worked_since(self._since)

    def _judge(self, path: str, use: Use) -> Verdict:
        """While the server starts, every file must be approved. Later, only the kinds of code that it started from."""
        path = str(Path(path))
        if use == "change":
            if not os.path.isfile(path) or self._is_approved(path):  # a chmod must not approve the agent's file
                self._written.add(path)
            return "allow" if self._is_old(filter(os.path.islink, _lineage(path))) else "stop"
        if path.endswith(".pyc"):  # Python looks for one before each import, so the server imports from the project
            self._loaded.add("py")
        if use == "miss" or os.path.isdir(path) or _LISTS_PACKAGES.search(path):
            return "allow"
        kind = "program" if use == "run" else found[1] if (found := _CODE.search(path)) else ""
        if self._starting and kind:
            self._loaded |= {kind, "program"}
        is_data = not self._starting and kind not in (*self._loaded, *_NEVER_DATA)
        if is_data or path in self._written or self._is_approved(path):
            return "allow"
        return "hide" if "/__pycache__/" in path else "stop"  # Python then turns to the source

    def _is_approved(self, path: str) -> bool:
        if path not in self._files and self._is_old([os.path.realpath(path), *filter(os.path.islink, _lineage(path))]):
            self._files[path] = _fingerprint(path)
            return True
        return self._files.get(path, _INERT) == _fingerprint(path)

    def _is_old(self, paths: Iterable[str]) -> bool:
        """Whether all are unchanged since the approval. No program can set a file's ctime back."""
        return all(os.lstat(path).st_ctime_ns <= self._since for path in paths)

    def _save(self) -> None:
        self._saved = dict(self._files)
        kept = {"version": FORMAT, "name": self.name, "since": self._since, "files": self._saved}
        self._record.parent.mkdir(0o700, parents=True, exist_ok=True)
        with open_parent(self._record.parent, self._record.name) as (folder, name):
            replace_file(folder, name, json.dumps(kept).encode())


def _lineage(path: str) -> list[str]:
    return [path, *map(str, Path(path).parents)]


def _fingerprint(path: str) -> str:
    """Of where a path leads, and of what could be run from it."""
    real = Path(os.path.realpath(path))
    status = real.stat()
    data = read_start(real.parent, real.name, _MAX_HASHED) if status.st_size <= _MAX_HASHED else None
    if data and path.endswith("/package.json"):
        with suppress(ValueError, TypeError, RecursionError):
            package = dict(json.loads(data))
            data = "".join(json.dumps(package[key]) for key in _RUN_BY_NPM if key in package).encode()
    if data == b"":
        return _INERT
    return hashlib.sha256(os.fsencode(real) + b"\0" + (data or b"%d" % status.st_ctime_ns)).hexdigest()[:32]
