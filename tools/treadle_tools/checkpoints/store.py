"""The private folder that holds a workspace's checkpoints: one SQLite file, and hard links to large files."""

import errno
import fcntl
import hashlib
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from treadle_tools.checkpoints.peek import DATABASE
from treadle_tools.checkpoints.state import CHUNKS, LINKED, UNSAVED, State, identity, is_file
from treadle_tools.checkpoints.tree import Stopped
from treadle_tools.disk.copying import link_or_copy
from treadle_tools.git import config, index
from treadle_tools.output import ToolError

VERSION = 2
CHUNK_BYTES = 2**20
_DIGEST_BYTES = 20
_SPARE_BYTES = 2**19

_SCHEMA = """
PRAGMA page_size = 16384;  -- most files then fit in one page
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE chunks (digest BLOB NOT NULL UNIQUE, data BLOB NOT NULL);
CREATE TABLE files (folder BLOB, name BLOB, stamp INTEGER, state BLOB, unsaved INTEGER,
                    PRIMARY KEY (folder, name)) WITHOUT ROWID;
CREATE INDEX unsaved_files ON files (unsaved) WHERE unsaved;
CREATE TABLE folders (folder BLOB PRIMARY KEY, mark INTEGER) WITHOUT ROWID;
CREATE TABLE turns (id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT, kind TEXT, session TEXT, number INTEGER,
                    prompt TEXT, started INTEGER, ended INTEGER, first INTEGER, undone_by INTEGER);
CREATE INDEX turns_by_key ON turns (key);
CREATE TABLE changes (seq INTEGER PRIMARY KEY AUTOINCREMENT, turn INTEGER, how TEXT, path BLOB, git_dir BLOB,
                      before BLOB, after BLOB);
CREATE TABLE pruned (session TEXT PRIMARY KEY, number INTEGER) WITHOUT ROWID;
PRAGMA user_version = 1;
COMMIT;
"""
_TO_VERSION_2 = """
BEGIN;
ALTER TABLE turns ADD COLUMN part_of INTEGER;
ALTER TABLE turns ADD COLUMN finished INTEGER DEFAULT 1;
CREATE TABLE recoveries (id INTEGER PRIMARY KEY AUTOINCREMENT, at INTEGER, title TEXT);
CREATE TABLE overwritten (recovery INTEGER, path BLOB, state BLOB);
CREATE TABLE added (folder BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE uncovered (turn INTEGER, path BLOB, PRIMARY KEY (turn, path)) WITHOUT ROWID;
PRAGMA user_version = 2;
COMMIT;
"""


class Store:
    """Several processes may share one. Each holds `locked()` while it uses the database."""

    def __init__(self, folder: Path, stop: threading.Event) -> None:
        self.folder = folder
        self.links = folder / "links"
        self._stop = stop
        self._data_version = None
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            with self.locked():
                try:
                    self.db = self._connect()
                except sqlite3.Error as error:
                    if not is_disk_full(error):
                        raise
                    self.free_spare()
                    self.db = self._connect()
        except BaseException:
            os.close(self._lock)
            raise

    def _connect(self) -> sqlite3.Connection:
        with suppress(FileExistsError):
            (self.folder / DATABASE).touch(0o600, exist_ok=False)
        db = sqlite3.connect(self.folder / DATABASE, isolation_level=None, check_same_thread=False)
        try:
            version = db.execute("PRAGMA user_version").fetchone()[0]
            if version > VERSION:
                raise ToolError(f"The checkpoints in {self.folder} were made by a newer Treadle. Upgrade to use them.")
            # A killed process loses nothing this way. Only a power cut could, and waiting for the disk is slow.
            db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_size_limit = 4194304")
            if version == 0:
                db.executescript(_SCHEMA)
            if version < 2:
                db.executescript(_TO_VERSION_2)
        except BaseException:
            db.close()
            raise
        return db

    def close(self) -> None:
        self.db.close()
        os.close(self._lock)

    def was_deleted(self) -> bool:
        return os.fstat(self._lock).st_nlink == 0

    def others_wrote(self) -> bool:
        """Since the last call."""
        before, self._data_version = self._data_version, self.db.execute("PRAGMA data_version").fetchone()[0]
        return bool(before != self._data_version)

    def try_lock(self) -> bool:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def unlock(self) -> None:
        fcntl.flock(self._lock, fcntl.LOCK_UN)

    @contextmanager
    def locked(self) -> Iterator[None]:
        while not self.try_lock():
            if self._stop.wait(0.002):
                raise Stopped
        try:
            yield
        finally:
            self.unlock()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.db.execute("BEGIN")
        try:
            yield
            self.db.commit()
        finally:
            self.db.rollback()

    def used(self) -> int:
        pages, free, size = (
            self.db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
        )
        return int((pages - free) * size)

    def keep_spare(self) -> None:
        """Hold a little room, so that a command that fills the disk can still be recorded and undone."""
        if not (spare := self.folder / "spare").exists():
            with suppress(OSError):
                spare.write_bytes(bytes(_SPARE_BYTES))

    def free_spare(self) -> None:
        (self.folder / "spare").unlink(missing_ok=True)

    def put(self, chunk: bytes) -> bytes:
        digest = _digest(chunk)
        self.db.execute("INSERT OR IGNORE INTO chunks VALUES (?, ?)", (digest, chunk))
        return digest

    def link(self, folder: int | None, name: str, status: os.stat_result) -> bytes | None:
        """Keep a file that never changes in place, at no cost. None where the file system can't."""
        kept = f"{status.st_ino}-{status.st_size}"
        try:
            self.links.mkdir(exist_ok=True)
            with suppress(FileExistsError):
                os.link(name, self.links / kept, src_dir_fd=folder, follow_symlinks=False)
        except OSError:
            return None
        return LINKED + kept.encode()

    def hold(self, ref: bytes, folder: int | None, name: str) -> None:
        """Keep an unsaved file that is about to be deleted or replaced."""
        self.links.mkdir(exist_ok=True)
        with suppress(FileExistsError):
            link_or_copy(folder, name, self.link_path(ref))

    def put_bytes(self, data: bytes) -> bytes:
        """The `ref` of a file with this content."""
        starts = range(0, len(data), CHUNK_BYTES)
        return CHUNKS + b"".join(self.put(data[start : start + CHUNK_BYTES]) for start in starts)

    def link_path(self, ref: bytes) -> Path:
        return self.links / ref[1:].decode()

    def has(self, state: State) -> bool:
        """Whether a file's content is here."""
        if state.ref.startswith(CHUNKS):
            return True
        try:
            status = os.lstat(path := self.link_path(state.ref))
        except OSError:
            return False
        if state.ref.startswith(UNSAVED):  # it may have been changed through another name
            return identity(status).partition(b"-")[2] == state.ref.partition(b"-")[2]
        return path.name.endswith(f"-{status.st_size}")

    def chunks(self, ref: bytes) -> Iterator[bytes]:
        if not ref.startswith(CHUNKS):
            with self.link_path(ref).open("rb") as file:
                yield from iter(lambda: file.read(CHUNK_BYTES), b"")
            return
        for digest in digests(ref):
            row = self.db.execute("SELECT data FROM chunks WHERE digest = ?", (digest,)).fetchone()
            if row is None or _digest(row[0]) != digest:
                raise OSError(errno.EIO, "its saved copy is damaged")
            yield row[0]

    def content(self, state: State | None, limit: int) -> bytes | None:
        """A saved file's bytes, unless there are more than about `limit`."""
        if state is None or not is_file(state) or not state.ref.startswith(CHUNKS):
            return None
        return b"".join(self.chunks(state.ref)) if len(digests(state.ref)) * CHUNK_BYTES <= limit else None

    def git_file(self, state: State | None) -> bytes:
        """The content of one of git's own files, which is empty if there is none."""
        return self.content(state, index.MAX_INDEX_BYTES) or b""

    def git_text(self, state: State | None) -> str:
        """The same, for a file of one line such as a ref."""
        return os.fsdecode(self.git_file(state)).strip()

    def settings(self, state: State | None) -> list[config.Setting] | None:
        """Those in a saved git config, or None if it can't be read."""
        with suppress(ValueError):
            if (content := self.content(state, config.MAX_CONFIG_BYTES)) is not None:
                return config.parse_settings(os.fsdecode(content))
        return None


def digests(ref: bytes) -> list[bytes]:
    return [ref[start : start + _DIGEST_BYTES] for start in range(1, len(ref), _DIGEST_BYTES)]


def is_disk_full(error: BaseException) -> bool:
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def explain_failure(folder: Path, error: OSError | sqlite3.Error) -> str:
    cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    if is_disk_full(error):
        fix = "Free some space"
    elif type(error) is sqlite3.DatabaseError:
        fix = "Delete that folder, which costs the undo history,"
    else:
        fix = "Make that folder writable, or point XDG_STATE_HOME at one that is,"
    return f"Can't keep checkpoints in {folder}: {cause}. {fix} and try again."


def _digest(chunk: bytes) -> bytes:
    return hashlib.sha256(chunk).digest()[:_DIGEST_BYTES]
