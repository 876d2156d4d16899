"""Keeps each state folder with its project: it follows a rename, and is swept once the project is gone."""

import fcntl
import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from treadle.config.state_dirs import StateDirs

_PLACE = "place.json"
_FORMAT = 1
_GRACE_SECONDS = 30 * 86_400  # a folder that is gone may be renamed, on another disk, or about to be undone
_SWEEP_SECONDS = 86_400
_GET_GENERATION = 0x80087601  # the ioctl FS_IOC_GETVERSION


class _Place(NamedTuple):
    """Where a state folder's workspace was last seen. `identity` survives a rename, and is empty if unknown."""

    path: str
    identity: list[int]


def note_place(dirs: StateDirs) -> None:
    with suppress(OSError):
        place = {"version": _FORMAT, "path": str(dirs.workspace), "identity": _identity(dirs.workspace)}
        (dirs.own / _PLACE).write_text(json.dumps(place))


def follow_rename(dirs: StateDirs) -> None:
    """If a workspace has no state yet, take over what it had under another name."""
    if os.path.lexists(dirs.own):
        return
    identity = _identity(dirs.workspace)
    for folder, place in _places(dirs):
        same = bool(identity) and place.identity == identity
        if os.path.isdir(place.path) and (not same or _identity(Path(place.path)) == identity):
            continue
        if same or _has_seen(folder, dirs.workspace):
            with suppress(OSError):
                folder.rename(dirs.own)
                note_place(dirs)
                dirs.packages.with_name(folder.name).rename(dirs.packages)
            return


def sweep(dirs: StateDirs) -> None:
    """Delete the checkpoints and packages of workspaces that are long gone. Sessions, notes and drafts stay."""
    now = time.time()
    if now - _modified(marker := dirs.state / "swept") < _SWEEP_SECONDS:
        return
    with suppress(OSError):
        marker.touch()
    for folder, place in _places(dirs):
        store = folder / dirs.checkpoints.name
        used = max(map(_modified, (folder / _PLACE, *store.glob("store.db*"))))
        if not os.path.lexists(place.path) and now - used > _GRACE_SECONDS:
            for stale in (store, dirs.packages.with_name(folder.name)):
                shutil.rmtree(stale, ignore_errors=True)


def _places(dirs: StateDirs) -> Iterator[tuple[Path, _Place]]:
    for folder in dirs.own.parent.glob("*"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            if (folder / _PLACE).exists():
                stored = json.loads((folder / _PLACE).read_bytes())
                place = _Place(str(stored["path"]), stored["identity"])
            elif log := next(folder.glob("sessions/*.jsonl"), None):  # the first release kept it only there
                with log.open("rb") as file:
                    place = _Place(str(json.loads(file.readline(10_000))["workspace"]), [])
            else:
                continue
            yield folder, place


def _identity(folder: Path) -> list[int]:
    """An inode's number is used again, so it counts only with its generation, or its time of birth."""
    with suppress(OSError):
        status = os.stat(folder)
        if not (born := int(getattr(status, "st_birthtime", 0) * 10**6)):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                born = int.from_bytes(fcntl.ioctl(descriptor, _GET_GENERATION, bytes(8))[:4], "little")
            finally:
                os.close(descriptor)
        return [status.st_ino, born] if born else []
    return []


def _has_seen(folder: Path, workspace: Path) -> bool:
    from treadle_tools.checkpoints import peek

    return peek.has_seen(folder / "checkpoints", workspace)


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0
