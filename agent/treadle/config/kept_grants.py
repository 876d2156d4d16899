"""The grants that the user keeps for one project. They lie in the user's state folder, which no tool can reach."""

import json
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import get_args

from treadle.config.reading import read_bytes
from treadle.config.state_dirs import StateDirs
from treadle.errors import UsageError, wrong_version
from treadle_tools.grants import Grant, GrantKind

FORMAT = 1


def kept(dirs: StateDirs) -> list[Grant]:
    if not os.path.isfile(path := _file(dirs)):
        return []
    try:
        stored = json.loads(read_bytes(path))
        if stored["version"] != FORMAT:
            raise wrong_version(path, stored["version"], FORMAT)
        grants = [Grant(row["kind"], row["value"]) for row in stored["grants"]]
        if not all(grant.kind in get_args(GrantKind) and isinstance(grant.value, str) for grant in grants):
            raise ValueError
    except (ValueError, LookupError, TypeError, RecursionError):
        raise UsageError(f"{path} is damaged. Delete it to start with no kept grants") from None
    return grants


def keep(dirs: StateDirs, grant: Grant) -> None:
    _save(dirs, dict.fromkeys([*kept(dirs), grant]))


def forget(dirs: StateDirs, grant: Grant) -> None:
    _save(dirs, [other for other in kept(dirs) if other != grant])


def _save(dirs: StateDirs, grants: Iterable[Grant]) -> None:
    dirs.create()
    rows = [{"kind": grant.kind, "value": grant.value} for grant in grants]
    with tempfile.NamedTemporaryFile("w", dir=dirs.own, delete=False) as file:
        json.dump({"version": FORMAT, "grants": rows}, file, indent=1)
    os.replace(file.name, _file(dirs))


def _file(dirs: StateDirs) -> Path:
    return dirs.own / "grants.json"
