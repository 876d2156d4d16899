"""Drafts: private copies that are kept for review. Only the user's `apply` or `drop` removes one."""

from __future__ import annotations

import json
import os
import time
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING

from treadle.config.state_dirs import StateDirs
from treadle.errors import UsageError, wrong_version
from treadle_tools.copies import KEEP
from treadle_tools.disk.records import read_record

if TYPE_CHECKING:  # slow to import, and most runs have no draft
    from treadle_tools.copies.private_copy import PrivateCopy

FORMAT = 1


@dataclass(frozen=True)
class DraftInfo:
    """What `draft.json` holds."""

    session: str
    title: str
    status: str = "interrupted"  # of its last turn, which is how a killed one stays
    verify: str | None = None  # the check to run again once it is applied
    subfolder: str = "."  # of the workspace, where that check starts
    is_attempt: bool = False  # its session goes on in the workspace, not in the draft
    updated: float = field(default_factory=time.time)


@dataclass
class Draft:
    """A kept copy, and what is known of it."""

    copy: PrivateCopy
    info: DraftInfo

    @property
    def id(self) -> str:
        return self.copy.folder.name

    def save(self) -> Draft:
        self.info = replace(self.info, title=" ".join(self.info.title[:500].split())[:100], updated=time.time())
        partial = self.copy.folder / f"{KEEP}.new"
        with partial.open("w") as file:
            json.dump({"version": FORMAT, **asdict(self.info)}, file)
            file.flush()
            os.fsync(file.fileno())
        partial.rename(self.copy.folder / KEEP)
        return self

    def lock(self) -> None:
        if not self.copy.lock():
            raise UsageError(f"draft {self.id} is open in a running Treadle")


def ids(dirs: StateDirs) -> list[str]:
    return sorted(path.parent.name for path in dirs.copies.glob(f"*/{KEEP}"))


def load(dirs: StateDirs, id: str) -> Draft:
    path = dirs.copies.resolve() / id / KEEP
    try:
        if (version := read_record(path, dict[str, object]).get("version")) != FORMAT:
            raise wrong_version(path, version, FORMAT)
        return replace(unread(dirs, id), info=read_record(path, DraftInfo))
    except ValueError:
        raise UsageError(f"{path} is damaged. The draft's files are in {path.with_name('tree')}") from None


def full_id(dirs: StateDirs, start: str) -> str:
    found = [id for id in ids(dirs) if start and id.startswith(start)]
    if len(found) != 1:
        raise UsageError(f"{len(found) or 'no'} drafts of this workspace match {start!r}; see `treadle drafts`")
    return found[0]


def readable(dirs: StateDirs) -> tuple[list[Draft], list[str]]:
    """The drafts, newest first, and what is wrong with each that can't be read."""
    drafts = []
    complaints = []
    for id in ids(dirs):
        try:
            drafts.append(load(dirs, id))
        except UsageError as error:
            complaints.append(str(error))
    return sorted(drafts, key=lambda draft: -draft.info.updated), complaints


def of_session(dirs: StateDirs, session: str) -> Draft | None:
    """The draft that a session was working in."""
    return next(
        (draft for draft in readable(dirs)[0] if draft.info.session == session and not draft.info.is_attempt), None
    )


def unread(dirs: StateDirs, id: str) -> Draft:
    """Enough of a draft to delete it, though it be damaged."""
    from treadle_tools.copies.private_copy import PrivateCopy

    return Draft(PrivateCopy(dirs.copies.resolve() / id, dirs.workspace), DraftInfo("", ""))
