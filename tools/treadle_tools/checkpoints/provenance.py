"""Tells a commit of the user's or a teammate's from one that the agent made, which may hold a hook that it wrote."""

import os
import re
import zlib
from contextlib import suppress
from pathlib import Path

from treadle_tools.checkpoints.changes import ChangeLog
from treadle_tools.checkpoints.keys import key_of, lineage, split, within
from treadle_tools.checkpoints.layout import Layout
from treadle_tools.checkpoints.snapshot import Snapshot
from treadle_tools.checkpoints.state import State, is_file
from treadle_tools.checkpoints.store import Store
from treadle_tools.disk.safe_path import read_start
from treadle_tools.git import history
from treadle_tools.sandbox.writes import Write

_AUTHORED = "authored"  # in the store: the name of each commit that a command made, one to a line
_NEW_OBJECT = re.compile(r"/objects/([0-9a-f]{2})/([0-9a-f]{38,})$")
_TRANSFERS = (b"fetch", b"fetch-pack", b"receive-pack")
_HEAD_BYTES = 512  # of a compressed object, enough to learn its type


def note_if_commit(store: Path, write: Write) -> None:
    """Remember a commit that git is saving, in any repository, since it may be pushed and come back with a fetch."""
    if not (write.source and "/tmp_obj_" in write.source and (name := _NEW_OBJECT.search(write.path))):
        return
    folder, draft = os.path.split(write.source)
    with suppress(OSError, zlib.error):
        start = read_start(Path(f"/proc/{write.pid}/root{folder}"), draft, _HEAD_BYTES) or b""
        if zlib.decompressobj().decompress(start).startswith(b"commit ") and not _is_receiving(write.pid):
            with open(store / _AUTHORED, "a") as authored:
                authored.write(f"{name[1]}{name[2]}\n")


def _is_receiving(pid: int) -> bool:
    """Whether the process only unpacks what a fetch or a push has brought."""
    parent = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1].decode()
    own, parents = (Path(f"/proc/{each}/cmdline").read_bytes().split(b"\0") for each in (pid, parent))
    return b"unpack-objects" in own and any(word.endswith(_TRANSFERS) for word in parents)


class Provenance:
    """Says where commits came from, by the log of changes and by asking the user's remotes."""

    def __init__(self, store: Store, layout: Layout) -> None:
        self._store = store
        self._log = ChangeLog(store)
        self._layout = layout
        self._root = layout.root
        self._tips: dict[str, list[str]] = {}  # by address

    def is_from_others(self, git_dir: Path, commit: str) -> bool:
        with suppress(FileNotFoundError):
            if commit in (self._store.folder / _AUTHORED).read_text():
                return False
        if self._layout.covers(key_of(self._root, git_dir)) and self._was_put_by_others(git_dir, commit):
            return True
        return any(self._is_on_remote(git_dir, address, commit) for address in self._users_remotes(git_dir))

    def _was_put_by_others(self, git_dir: Path, commit: str) -> bool:
        """Whether no turn wrote the first file to hold a commit. Later ones say only who ran `git gc`."""
        root = self._root
        loose = key_of(root, history.loose_file(git_dir, commit))
        packs = key_of(root, git_dir / "objects/pack")
        arrivals = {key_of(root, file): 0 for file in history.files_holding(git_dir, commit)}
        for key, change in self._log.first_changes(loose, ".idx").items():
            state = change.before or change.after
            if key == loose or key in arrivals or (split(key)[0] == packs and self._lists(state, commit)):
                arrivals[key] = 0 if change.before else change.seq
        first = min(arrivals.values(), default=0)
        return any(arrived == first and not self._log.was_made_by_a_turn(key) for key, arrived in arrivals.items())

    def _lists(self, pack_index: State | None, commit: str) -> bool:
        if pack_index is None or not is_file(pack_index) or not self._store.has(pack_index):
            return False
        return history.is_listed(b"".join(self._store.chunks(pack_index.ref)), commit)

    def _users_remotes(self, git_dir: Path) -> list[str]:
        """The addresses in a repository's config that no turn has put there."""
        key = key_of(self._root, git_dir / "config")
        addresses = self._addresses(Snapshot(self._store).state(key))
        for change in self._log.by_turns(key):
            addresses -= self._addresses(change.after) - self._addresses(change.before)
        return sorted(addresses)

    def _addresses(self, state: State | None) -> set[str]:
        settings = self._store.settings(state) or ()
        return {value for name, value in settings if name.startswith("remote.") and name.endswith(".url")}

    def _is_on_remote(self, git_dir: Path, address: str, commit: str) -> bool:
        if (path := history.remote_on_disk(address, git_dir.parent)) is not None:
            return self._is_in_folder(path, commit)
        if address not in self._tips:
            self._tips[address] = history.remote_tips(self._root, address)
        return history.is_reachable(self._root, git_dir, commit, self._tips[address])

    def _is_in_folder(self, remote: Path, commit: str) -> bool:
        """A remote on disk is one that commands may have written to, so it is judged like the workspace's own."""
        uncovered = self._log.uncovered(self._log.entries("kind = 'turn'", undone=True))
        for objects in (remote / "objects", remote / ".git/objects"):
            keys = {key_of(self._root, objects), key_of(self._root, os.path.realpath(objects))}
            unseen = any(within(key, uncovered) for key in keys)
            planted = any(self._log.was_made_by_a_turn(above) for key in keys for above in lineage(key))
            if not unseen and not planted and self._was_put_by_others(objects.resolve().parent, commit):
                return True
        return False
