"""Finds a workspace's sessions, reading no more than the first line of those that it shows."""

import heapq
import json
import os
from contextlib import suppress
from pathlib import Path

from treadle.config.settings import LATEST
from treadle.config.state_dirs import StateDirs
from treadle.errors import UsageError
from treadle_tools.frozen import frozen

_USED = "used"  # the ids of the sessions last used. If it is lost, a resumed old session may be missing from a list
_ATTENDED = "attended"  # the id of the last session that a person took part in
_LATELY = 100
MAX_NAME = 100


@frozen
class SessionEntry:
    id: str
    updated: float
    title: str


def recent(dirs: StateDirs, limit: int = 20) -> list[SessionEntry]:
    """The sessions last worked in, newest first. Ids sort by age, so only the youngest and the lately used are seen."""
    ids = _ids(dirs)
    candidates = {*sorted(ids)[-limit - _LATELY :], *set(_lately_used(dirs.sessions)).intersection(ids)}
    stamped = [(_log(dirs, id).stat(), id) for id in candidates]
    newest = heapq.nlargest(limit, [(stat.st_mtime, id) for stat, id in stamped if stat.st_size])
    return [SessionEntry(id, updated, title(_log(dirs, id))) for updated, id in newest]


def note_use(folder: Path, id: str) -> None:
    used = [other for other in _lately_used(folder) if other != id]
    (folder / _USED).write_text("\n".join([*used[-_LATELY:], id]))


def note_attended(dirs: StateDirs, id: str) -> None:
    with suppress(OSError):
        (dirs.sessions / _ATTENDED).write_text(id)


def set_name(log: Path, name: str) -> None:
    """A name stands in for the title, and for the id. It lies beside the log, whose header is never rewritten."""
    if len(name := " ".join(name.split())) > MAX_NAME or name == LATEST:
        raise UsageError(f"a session's name has up to {MAX_NAME} characters, and is not {LATEST!r}")
    log.with_suffix(".name").write_text(name, "utf-8", "replace")


def find(dirs: StateDirs, id: str, *, attended: bool = False) -> Path:
    """The log of the session with this name or id, or with the only id that starts or ends so.

    With `attended`, the latest is the last that a person had, if there is one.
    """
    if id == LATEST and attended and exists(dirs, last := _text(dirs.sessions / _ATTENDED)):
        found = [last]
    elif named := {path.stem for path in dirs.sessions.glob("*.name") if _text(path) == id}.intersection(_ids(dirs)):
        found = [max(named)]
    elif id == LATEST:
        found = [entry.id for entry in recent(dirs, 1)]
        if not found:
            raise UsageError("this workspace has no session yet")
    else:
        found = [known for known in _ids(dirs) if id and (known.startswith(id) or known.endswith(id))]
    if len(found) != 1:
        raise UsageError(f"{len(found) or 'no'} sessions of this workspace match {id!r}; see `treadle sessions`")
    return _log(dirs, found[0])


def exists(dirs: StateDirs, id: str) -> bool:
    return id in _ids(dirs)


def workspaces(dirs: StateDirs) -> list[StateDirs]:
    """Every workspace that has a session and is still there."""
    logs = (next(folder.glob("*.jsonl"), None) for folder in dirs.own.parent.glob("*/sessions"))
    roots = {_header(log, "workspace") for log in logs if log}
    return [StateDirs(Path(root)) for root in roots if root and os.path.isdir(root)]


def title(log: Path) -> str:
    return _text(log.with_suffix(".name")) or _header(log, "title") or "(damaged)"


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace")
    except OSError:
        return ""


def _ids(dirs: StateDirs) -> list[str]:
    names = os.listdir(dirs.sessions) if dirs.sessions.is_dir() else []
    own = [name[:-6] for name in names if name.endswith(".jsonl")]
    return own + _ids(dirs.of_subfolder) if dirs.of_subfolder else own


def _log(dirs: StateDirs, id: str) -> Path:
    log = dirs.sessions / f"{id}.jsonl"
    return _log(dirs.of_subfolder, id) if dirs.of_subfolder and not log.exists() else log


def _lately_used(folder: Path) -> list[str]:
    return _text(folder / _USED).split()


def _header(path: Path, key: str) -> str:
    try:
        with path.open("rb") as file:
            return str(json.loads(file.readline(10_000))[key])
    except (OSError, ValueError, KeyError, TypeError):
        return ""
