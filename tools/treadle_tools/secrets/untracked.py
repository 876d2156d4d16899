"""Lists the untracked secret files on disk, so that a command's `git add` can't unhide one for later sessions."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from treadle_tools.disk.safe_path import read_start
from treadle_tools.git import index
from treadle_tools.secrets.names import has_secret_name

_FILE = "untracked"
_TELLING_BYTES = 4096  # enough to know a copy by


class Untracked:
    """The stored list. A file is put on it before any command can reach it, in case the session is killed."""

    def __init__(self, root: Path, store: Path) -> None:
        self._root = root
        self._store = store
        self._listed: set[str] = set()
        self._last_seen: dict[str, int] = {}  # a hash of each secret file's content

    def note(self, secret_files: Collection[str]) -> None:
        """One that first appears already staged came from a checkout, unless it is a listed one, moved or copied."""
        stored = read_untracked(self._store)
        private = {content for key, content in self._last_seen.items() if key in stored}
        seen = {key: hash(read_start(self._root, key, _TELLING_BYTES)) for key in secret_files}
        for key, content in seen.items():
            if content in private or (key not in self._last_seen and not _is_staged(self._root / key)):
                self._listed.add(key)
        self._last_seen = seen
        if not self._listed <= stored:  # checked each time, since another Treadle may have released some
            _write(self._store, stored | self._listed)

    def release(self) -> None:
        """At the end of a session, drop the files that are still unstaged: the user is free to commit those."""
        stored = read_untracked(self._store)
        if free := {key for key in stored & self._last_seen.keys() if not _is_staged(self._root / key)}:
            _write(self._store, stored - free)


def _is_staged(path: Path) -> bool:
    top = index.repository_of(path.parent)
    return top is not None and str(path.relative_to(top)) in index.staged(top, has_secret_name)


def read_untracked(store: Path) -> set[str]:
    try:
        return set(os.fsdecode((store / _FILE).read_bytes()).split("\0")) - {""}
    except OSError:
        return set()


def pass_on(store: Path, to: Path) -> None:
    """Start a private copy's list from the workspace's."""
    to.mkdir(0o700, exist_ok=True)
    _write(to, read_untracked(store))


def _write(store: Path, keys: set[str]) -> None:
    with suppress(OSError):  # a full disk must not fail an undo; the next step tries again
        draft = store / f"{_FILE}.{os.getpid()}"
        draft.write_bytes(os.fsencode("\0".join(sorted(keys))))
        draft.rename(store / _FILE)
