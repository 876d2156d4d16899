"""Works out how to take some turns back without touching what anyone else has done."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from treadle_tools.checkpoints.changes import Change, ChangeLog
from treadle_tools.checkpoints.effect import is_cache, is_lost, is_refresh
from treadle_tools.checkpoints.keys import join, lineage, parents_first, split
from treadle_tools.checkpoints.plan import UndoPlan
from treadle_tools.checkpoints.snapshot import Snapshot
from treadle_tools.checkpoints.state import State, is_dir, is_file, is_rebuildable, is_unsaved, unpack
from treadle_tools.checkpoints.store import Store

_CLOCK_SLACK_NS = 20_000_000  # file times lag the clock


@dataclass(slots=True)
class _Unit:
    """What goes back as one: a single path, or a whole git folder."""

    ours: dict[str, Change] = field(default_factory=dict)  # the turns' net changes
    theirs: dict[str, Change] | None = None  # everyone else's, since the turns last touched the unit


def fill(plan: UndoPlan, store: Store, root: Path) -> UndoPlan:
    """Add the steps to a plan that so far only names its turns. The log must be up to date."""
    _Planner(plan, store, root).run()
    return plan


class _Planner:
    """Decides for each path of a plan whether it can go back, given what has happened to it since."""

    def __init__(self, plan: UndoPlan, store: Store, root: Path) -> None:
        self._plan = plan
        self._store = store
        self._root = root
        self._snapshot = Snapshot(store)
        self._doubtful: set[str] = set()
        self._lost_inodes: set[bytes] = set()

    def run(self) -> None:
        units = self._read_log()
        for unit in units.values():
            self._lost_inodes.update(_inode(c.before) for c in unit.ours.values() if c.before and is_lost(c))
        while units:
            self._decide(*units.popitem())
        self._keep_occupied_folders()
        self._keep_off_files_in_the_way()

    def _read_log(self) -> dict[str, _Unit]:
        turns = {entry.id for entry in self._plan.entries}
        units: dict[str, _Unit] = {}
        for change in ChangeLog(self._store).since(self._plan.entries[0].first):
            name = change.git_dir or change.path
            if change.turn in turns and name not in units:
                units[name] = _Unit()
            if (unit := units.get(name)) is None:
                continue
            if change.turn in turns and not change.doubtful:
                if self._was_edited(name, unit):  # so this is as far back as it can go
                    self._plan.partly.update([name] if unit.ours else [])
                    unit.ours = {}
                unit.theirs = None
                self._doubtful.discard(name)
                unit.ours.setdefault(change.path, change).after = change.after
            else:
                self._doubtful.update([name] if change.turn in turns else [])
                unit.theirs = unit.theirs or {}
                unit.theirs.setdefault(change.path, change).after = change.after
        return units

    def _was_edited(self, name: str, unit: _Unit) -> bool:
        """Whether others' changes to a unit matter. Those that don't become part of what the turns left."""
        theirs = [change for change in (unit.theirs or {}).values() if change.before != change.after]
        if not all(self._is_incidental(name, unit, change) for change in theirs):
            return True
        for change in theirs:
            if change.path in unit.ours:
                unit.ours[change.path].after = change.after
        return False

    def _is_incidental(self, name: str, unit: _Unit, change: Change) -> bool:
        ours = unit.ours.get(change.path)
        if ours and ours.before == change.after:
            return True  # already back, by hand or by an undo that was cut short
        # Editors write these in the background, and no commit depends on them.
        if change.git_dir and not ours and name not in unit.ours and split(change.path)[1] in ("FETCH_HEAD", "config"):
            return True
        return is_refresh(self._store, change)

    def _decide(self, name: str, unit: _Unit) -> None:
        edited = self._was_edited(name, unit)
        changes = [change for change in unit.ours.values() if change.before != change.after]
        why = None
        if edited and name in self._doubtful:
            why = "it changed outside any step, so the change may be yours"
            changes = list(((unit.theirs or {}) | unit.ours).values())
        elif edited and changes:
            why = "you changed it since"
        elif len(changes) == 1 and is_cache(changes[0]):
            changes = [change for change in changes if change.before is None]
        else:
            why = next(filter(None, map(self._obstacle, changes)), None)
        if why is None:
            self._plan.steps.update({c.path: replace(c, before=c.after, after=c.before) for c in changes})
        elif not all(map(is_cache, changes)):
            self._leave(name, why, {change.path: change.before for change in changes})

    def _obstacle(self, change: Change) -> str | None:
        target = change.before
        now = change.after
        if is_lost(change):
            return "it wasn't saved, as it can be rebuilt" if is_rebuildable(target) else "it couldn't be saved"
        if target and is_file(target) and not (now and now.ref == target.ref) and not self._store.has(target):
            return "its saved copy is damaged"
        if now and is_dir(now) and now.ref and not is_dir(target):
            fresh = is_rebuildable(now) and self._dates_from_the_turns(self._root / change.path)
            return None if fresh else "undo doesn't know what is in it"
        if now and is_unsaved(now) and is_file(now) and _inode(now) in self._lost_inodes:
            return "it was moved here, and there is no other copy"
        return None

    def _dates_from_the_turns(self, tree: Path) -> bool:
        start = self._plan.entries[0].started - _CLOCK_SLACK_NS
        end = max(entry.ended for entry in self._plan.entries)
        folders = [str(tree)]
        try:
            while folders:
                with os.scandir(folders.pop()) as entries:
                    for entry in entries:
                        if entry.is_dir(follow_symlinks=False):
                            folders += [] if entry.name == "__pycache__" else [entry.path]
                        elif not start <= entry.stat(follow_symlinks=False).st_ctime_ns <= end:
                            return False
        except OSError:
            return False
        return True

    def _keep_occupied_folders(self) -> None:
        steps = self._plan.steps
        explained = set(self._plan.left)
        emptied = [path for path, step in steps.items() if is_dir(step.before) and not is_dir(step.after)]
        for path in sorted(emptied, key=parents_first, reverse=True):
            inside = ((join(path, name), unpack(row[1])) for name, row in self._snapshot.rows(path).items())
            staying = [Change(key, None, state, None) for key, state in inside if key not in steps or steps[key].after]
            if all(map(is_cache, staying)):
                steps.update({cache.path: cache for cache in staying})
                continue
            if (step := steps.pop(path)).after or any(change.path not in explained for change in staying):
                self._leave(path, "it holds files that stay", {path: step.after})
            explained.add(path)

    def _keep_off_files_in_the_way(self) -> None:
        steps = self._plan.steps
        clear: set[str] = set()
        for path in sorted((path for path, step in steps.items() if step.after), key=parents_first):
            for folder in lineage(split(path)[0]):
                if folder in clear:
                    break
                state = steps[folder].after if folder in steps else self._snapshot.state(folder)
                if state and not is_dir(state):
                    self._leave(path, "its folder is now a file", {path: steps.pop(path).after})
                    break
            if path in steps:
                clear.add(split(path)[0])

    def _leave(self, name: str, why: str, targets: dict[str, State | None]) -> None:
        self._plan.left[name] = why
        self._plan.withheld.update({path: state for path, state in targets.items() if state})


def _inode(unsaved: State) -> bytes:
    return unsaved.ref.partition(b"-")[0]
