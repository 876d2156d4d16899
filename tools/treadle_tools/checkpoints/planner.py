"""Works out how to take some turns back without touching what anyone else has done."""

import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from treadle_tools.checkpoints.changes import Change, ChangeLog, net
from treadle_tools.checkpoints.effect import is_cache, is_lost, is_whole_tree
from treadle_tools.checkpoints.git_dirs import is_git_dir
from treadle_tools.checkpoints.git_planner import GitPlanner, repositories
from treadle_tools.checkpoints.keys import contents, join, lineage, parents_first, split, within
from treadle_tools.checkpoints.plan import UndoPlan, is_chosen
from treadle_tools.checkpoints.rebuildable import is_installed
from treadle_tools.checkpoints.snapshot import Snapshot
from treadle_tools.checkpoints.state import CHUNKS, CLOCK_SLACK_NS, REPLACED, is_dir, is_file, is_rebuildable, unpack
from treadle_tools.checkpoints.store import Store
from treadle_tools.checkpoints.units import Unit, read_units
from treadle_tools.disk.open_files import holders, is_locked, main_file
from treadle_tools.text import escape_newlines

_DATABASES = (".db", ".sqlite", ".sqlite3", ".duckdb", ".mdb")
_SHARED = "someone else wrote it at the same time"
_UNCLAIMED = "it changed outside any step, so it may be yours"


class Planner:
    """Decides for each path of a plan whether it can go back, given what has happened to it since."""

    def __init__(self, plan: UndoPlan, store: Store, root: Path) -> None:
        self._plan = plan
        self._store = store
        self._root = root
        self._log = ChangeLog(store)
        self._snapshot = Snapshot(store)
        self._made: set[str] = set()  # the repositories that the turns made
        self._foreign: set[str] = set()  # those in granted folders, of which only the written paths are known

    def run(self, git_dirs: Collection[str], since: int) -> None:
        plan = self._plan
        since = max(since, plan.entries[0].first)
        ours = net(self._log.of(plan.entries, since))
        folders = repositories(ours.values(), git_dirs)
        self._made = {path for path in folders if path in ours and not is_dir(ours[path].before)}
        outside = {
            above for path, change in ours.items() if path[0] == "/" and not change.git_dir for above in lineage(path)
        }
        self._foreign = {folder for folder in outside if is_git_dir(folder)}
        units = read_units(self._store, self._log.since(since), self._log.ids_of(plan.entries), self._unit_of)
        in_git = {name: units.pop(name) for name, unit in list(units.items()) if self._is_gits(name, unit)}
        git = GitPlanner(plan, self._store, self._root, in_git, folders)
        git.run()

        trees = {path for path, change in ours.items() if is_rebuildable(change.before or change.after)}
        trees = {path for path in trees if is_whole_tree(ours[path])}
        units = {name: unit for name, unit in units.items() if not (trees and within(split(name)[0], trees))}
        obstacles = git.staying | self._in_use(units)
        older = (folder for folder in self._foreign if folder not in ours or ours[folder].before)
        obstacles |= dict.fromkeys(older, "it is another repository, which others may be using")
        for name, unit in units.items():
            self._decide(name, unit, obstacles.get(name))
        self._keep_moved_files(since)
        plan.uncovered = self._log.uncovered(plan.entries)
        if plan.only is not None:
            self._narrow(plan.only)
        self._keep_occupied_folders()
        self._keep_off_files_in_the_way()

    def _unit_of(self, change: Change) -> str:
        whole = self._made if change.git_dir else self._foreign
        around = [above for above in lineage(change.path) if above in whole] if whole else []
        return around[-1] if around else change.path if change.git_dir else main_file(change.path)

    def _is_gits(self, name: str, unit: Unit) -> bool:
        return name not in self._made and any(c.git_dir for c in (*unit.ours.values(), *unit.theirs.values()))

    def _in_use(self, units: dict[str, Unit]) -> dict[str, str]:
        """A process would go on writing to the file that was replaced, or mix a new journal with an old database."""
        names: dict[str, str] = {}
        databases = set()
        for name, unit in units.items():
            if name not in self._made and any(is_file(change.after) for change in unit.changes):
                names |= {str(self._root / path): name for path in (name, *unit.ours)}
                databases.update([name] if name.endswith(_DATABASES) or unit.ours.keys() - {name} else [])
        in_use = {name: "another process has it open" for name in databases if is_locked(self._root / name)}
        for holder in holders(names):
            if holder.writing or names[holder.path] in databases:
                in_use[names[holder.path]] = f"process {holder.pid} has it open"
        return in_use

    def _keep_moved_files(self, since: int) -> None:
        """A file that can't go back to where it was moved from stays where it is."""
        plan = self._plan
        stuck = {*plan.left, *plan.partly}
        origins = {
            change.before.ref: change.path
            for change in (self._log.of(plan.entries, since) if stuck else ())
            if change.path in stuck and change.before and is_file(change.before) and change.after is None
            if change.before.ref != CHUNKS and change.before != (plan.steps.get(change.path) or change).after
        }
        for path, step in list(plan.steps.items()) if origins else ():
            if step.before and not step.git_dir and (origin := origins.get(step.before.ref)) not in (None, path):
                why = f"it was moved here from {escape_newlines(plan.name(origin or ''))}, and can't go back"
                plan.withhold(plan.steps.pop(path), why)

    def _decide(self, name: str, unit: Unit, obstacle: str | None) -> None:
        changes = unit.changes
        why = None
        if unit.doubt:
            why = _SHARED if unit.doubt.how == "shared" else _UNCLAIMED
            changes = list((unit.theirs | unit.ours).values())
        elif (unit.edited and changes) or (unit.partly and not changes):
            why = "you changed it since"
            changes = changes or unit.earlier[::-1]
        elif len(changes) == 1 and is_cache(changes[0]):
            changes = [change for change in changes if change.before is None]
        elif changes:
            why = obstacle or next(filter(None, map(self._obstacle, changes)), None)
        if why is None:
            for change in changes:
                self._plan.take_back(change, partly=unit.partly)
            # What the turns deleted before someone else made the path anew has no other place to go.
            self._plan.withheld |= {old.path: old.before for old in unit.earlier if old.before and not old.after}
        elif not all(map(is_cache, changes)):
            self._plan.leave(name, why, changes)
            if name not in unit.ours | unit.theirs and (database := self._snapshot.state(name)):
                self._plan.withheld[name] = database  # its journal is of no use without it

    def _obstacle(self, change: Change) -> str | None:
        target = change.before
        now = change.after
        if target and target.ref == REPLACED and is_installed(change.path):
            return "it was reinstalled, and `treadle recover` has what it held"
        if is_lost(self._store, change):
            return "it wasn't saved, as it can be rebuilt" if is_rebuildable(target) else "it couldn't be saved"
        if target and is_file(target) and not (now and now.ref == target.ref) and not self._store.has(target):
            return "its saved copy is damaged"
        if now and is_dir(now) and now.ref and not is_dir(target):
            with suppress(OSError):
                if is_rebuildable(now) and self._dates_from_the_turns(self._root / change.path):
                    return None
            return "undo doesn't know what is in it"
        return None

    def _dates_from_the_turns(self, tree: Path) -> bool:
        """What a later undo wrote there counts too, so that turns can go back one after another."""
        spans = [*self._plan.entries, *self._log.entries("kind != 'turn' AND id > ?", self._plan.entries[0].id)]
        return all(
            any(span.started - CLOCK_SLACK_NS <= status.st_ctime_ns <= span.ended for span in spans)
            for inner, status in contents(tree, strict=True)
            if not stat.S_ISDIR(status.st_mode) and "__pycache__/" not in inner
        )

    def _narrow(self, only: Collection[str]) -> None:
        """To the chosen paths, with their journals and the folders above them. A git folder is chosen whole."""
        plan = self._plan
        chosen = {path for path, step in plan.steps.items() if is_chosen(step.git_dir or path, only)}
        above = {folder for path in chosen for folder in lineage(path)}
        made_or_removed = {path for path, step in plan.steps.items() if is_dir(step.before) != is_dir(step.after)}
        plan.steps = {path: plan.steps[path] for path in chosen | (above & made_or_removed)}
        plan.left = {path: why for path, why in plan.left.items() if is_chosen(path, only)}
        plan.withheld = {path: state for path, state in plan.withheld.items() if is_chosen(path, only)}
        plan.pushed = plan.pushed if any(step.git_dir for step in plan.steps.values()) else []

    def _keep_occupied_folders(self) -> None:
        plan = self._plan
        steps = plan.steps
        explained = set(plan.left)
        emptied = [
            path
            for path, step in steps.items()
            if is_dir(step.before) and not is_dir(step.after) and not is_rebuildable(step.before)
        ]
        for path in sorted(emptied, key=parents_first, reverse=True):
            inside = ((join(path, name), unpack(row[1])) for name, row in self._snapshot.rows(path).items())
            staying = [Change(key, None, state, None) for key, state in inside if key not in steps or steps[key].after]
            if all(map(is_cache, staying)):
                steps.update({cache.path: cache for cache in staying})
                continue
            step = steps.pop(path)
            expected = step.git_dir or plan.only is not None or all(change.path in explained for change in staying)
            if step.after or not expected:
                plan.withhold(step, "it holds files that stay")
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
                    self._plan.withhold(steps.pop(path), "its folder is now a file")
                    break
            if path in steps:
                clear.add(split(path)[0])
