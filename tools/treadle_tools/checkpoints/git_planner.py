"""Works out what goes back in a git folder: the refs that the agent moved, and its checkouts. No object is deleted."""

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from treadle_tools.checkpoints.changes import Change
from treadle_tools.checkpoints.effect import is_lost
from treadle_tools.checkpoints.git_dirs import is_object
from treadle_tools.checkpoints.keys import join, key_of, lineage, split
from treadle_tools.checkpoints.plan import UndoPlan
from treadle_tools.checkpoints.snapshot import Snapshot
from treadle_tools.checkpoints.state import State, is_dir, is_file
from treadle_tools.checkpoints.store import Store
from treadle_tools.checkpoints.units import Unit
from treadle_tools.git import index, refs

# What says which commit the working files belong to, and which merge or rebase is under way.
_CHECKOUT = re.compile(
    r"(HEAD|index|sharedindex\..*|(?!FETCH|ORIG)\w+_HEAD|MERGE_\w+|AUTO_MERGE|BISECT_\w+)$"
    r"|(rebase-merge|rebase-apply|sequencer|reftable)(/|$)"
)
# Git's notes to itself, which are not worth a word if they have to stay.
_MINOR = re.compile(r"(FETCH_HEAD|ORIG_HEAD|\w+_EDITMSG|gc\.\w+|info/refs|.*\.lock)$|(logs|objects|lfs)(/|$)")
_PUSHED = b"\tupdate by push\n"
_FILE = State(0o100644, b"", os.geteuid(), os.getegid())


def repositories(changes: Iterable[Change], known: Collection[str]) -> set[str]:
    """The folders that hold a HEAD, or did: git folders, and those of their submodules and worktrees."""
    found = set(known)
    for change in changes:
        folder, name = split(change.path)
        if change.git_dir and name == "HEAD" and not {"logs", "refs"} & set(folder[len(change.git_dir) :].split("/")):
            found.add(folder)
    return found


class GitPlanner:
    """Plans for the repositories that were there before the turns. Each unit is one path in a git folder."""

    def __init__(self, plan: UndoPlan, store: Store, root: Path, units: dict[str, Unit], folders: set[str]) -> None:
        self._plan = plan
        self._store = store
        self._root = root
        self._content = store.git_file
        self._text = store.git_text
        self._snapshot = Snapshot(store)
        self._units = units
        self._done: set[str] = set()  # paths that are decided already
        self._checked_out: set[str] = set()  # branches, as paths, under a checkout that stays as it is
        self._inner: dict[str, dict[str, Unit]] = {}  # each repository's units, by their path in it
        self._git_dirs: dict[str, str | None] = {}
        self._parsed: dict[State | None, dict[str, str]] = {}
        self.staying: dict[str, str] = {}  # working files that must stay with their checkout, and why
        for path, unit in units.items():
            change = unit.ours.get(path) or unit.theirs[path]
            folder = next((above for above in lineage(path) if above in folders), change.git_dir or "")
            self._inner.setdefault(folder, {})[path[len(folder) + 1 :]] = unit
            self._git_dirs[folder] = change.git_dir

    def run(self) -> None:
        for folder, units in self._inner.items():
            self._checkout(folder, {name: unit for name, unit in units.items() if _CHECKOUT.match(name)})
        for folder, units in self._inner.items():
            self._refs(folder, units)
            for name, unit in units.items():
                if join(folder, name) not in self._done:
                    self._file(join(folder, name), unit, minor=bool(_MINOR.match(name)))

    def _checkout(self, folder: str, units: dict[str, Unit]) -> None:
        ours = [change for unit in units.values() for change in unit.changes]
        head = join(folder, "HEAD")
        now = self._branch(folder, self._snapshot.state(head))
        target = next((self._branch(folder, change.before) for change in ours if change.path == head), now)
        began = min((change.seq for change in ours), default=0)
        others = [name for name, unit in units.items() if unit.edited and name != "index"]
        why = None
        if any(units[name].last_edit > began or units[name].changes for name in others):
            why = "you have switched, merged or rebased since"
        elif any(self._was_moved(branch, began) for branch in {now, target} if branch):
            why = "you have committed since"
        elif os.path.lexists(self._root / folder / "index.lock") and not self._is_ours(join(folder, "index.lock")):
            why = "git is at work there"
        elif (staged := units.get("index")) and (staged.earlier or (staged.edited and staged.changes)):
            why = self._merge_index(folder, staged, now)
        if why is None:
            return
        self._checked_out.update([now] if now and (ours or others) else [])
        self._done.update(join(folder, name) for name in (*units, "logs/HEAD"))
        if ours or any(unit.doubt or unit.partly for unit in units.values()):
            self._plan.left[head if self._is_ours(head) else join(folder, "index")] = why
        if self._is_ours(head) and "index" in units:
            self._keep_working_files(folder, units["index"], why)

    def _merge_index(self, folder: str, staged: Unit, branch: str | None) -> str | None:
        """Unstage the agent's changes and keep the user's. Returns why not, if that can't be done."""
        path = join(folder, "index")
        # What was staged before a commit or a switch of the user's is now a part of that.
        settled = max(self._units.get(key or "", Unit()).last_edit for key in (branch, join(folder, "HEAD")))
        changes = [
            change for change in (*staged.earlier, *staged.changes) if change.seq > settled and not change.doubtful
        ]
        merged = self._content(self._snapshot.state(path))
        try:
            for change in reversed(changes):
                merged = index.revert(merged, self._content(change.before), self._content(change.after))
        except ValueError:
            return "you have staged something since"
        if changes:
            self._write(path, self._git_dirs[folder], merged)
        if len(changes) < len(staged.earlier) + len(staged.changes):
            self._plan.left[path] = "you have committed some of what the agent staged"
        self._done.add(path)
        return None

    def _keep_working_files(self, folder: str, staged: Unit, why: str) -> None:
        """The files that a switch changed would be wrong on the branch that stays."""
        back = os.fsdecode(self._content(self._snapshot.state(join(folder, "gitdir")))).rstrip("\r\n")
        top = (self._root / folder / back).parent
        for change in staged.changes:
            try:
                paths = index.differences(self._content(change.before), self._content(change.after))
            except ValueError:
                return
            keys = (key_of(self._root, top / os.fsdecode(path)) for path in paths)
            self.staying.update(dict.fromkeys(keys, f"it belongs to the branch that stays, as {why}"))

    def _refs(self, folder: str, units: dict[str, Unit]) -> None:
        packed = units.get("packed-refs", Unit())
        names = {name for name, unit in units.items() if name.startswith("refs/") and (unit.changes or unit.doubt)}
        names = {name for name in names if not _is_folder(units[name]) and not name.endswith(".lock")}
        if packed.changes:
            before, after = (self._packed(state) for state in (packed.changes[0].before, packed.changes[0].after))
            names |= {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
        staying = {name: why for name in names if (why := self._why_ref_stays(folder, name, units))}
        for name, why in staying.items():
            self._done.update((join(folder, name), join(folder, f"logs/{name}")))
            if why == "pushed":
                self._plan.pushed.append(refs.short_name(name))
            else:
                self._plan.left[join(folder, name)] = why
        # As a rule the files go back as they were. If refs were packed meanwhile, each value is put back by itself.
        by_value = packed.edited or bool(packed.changes and staying)
        self._done.update([join(folder, "packed-refs")] if by_value else [])
        for name in names - staying.keys():
            if by_value or units.get(name, Unit()).edited:
                self._set_ref(folder, name)

    def _why_ref_stays(self, folder: str, name: str, units: dict[str, Unit]) -> str | None:
        before, after, now = self._values(folder, name)
        log = units.get(f"logs/{name}", Unit())
        if name in units and units[name].doubt:
            return "it may hold your work too"
        if before == after:
            return None
        if now not in (before, after) or (name == "refs/stash" and log.edited):
            return "you changed it since"
        if join(folder, name) in self._checked_out:
            return "you have it checked out"
        for change in log.changes:
            if _PUSHED in self._content(change.after)[len(self._content(change.before)) :]:
                return "pushed"
        return None

    def _values(self, folder: str, name: str) -> tuple[str | None, str | None, str | None]:
        """A ref's value before the turns, as they left it, and now."""
        loose, packed = (self._states(join(folder, file)) for file in (name, "packed-refs"))
        before, after, now = (
            self._text(own) or self._packed(rest).get(name) for own, rest in zip(loose, packed, strict=True)
        )
        return before, after, now

    def _states(self, path: str) -> tuple[State | None, State | None, State | None]:
        now = self._snapshot.state(path)
        unit = self._units.get(path, Unit())
        if ours := unit.ours.get(path):
            return ours.before, ours.after, now
        earlier = unit.theirs[path].before if path in unit.theirs else now
        return earlier, earlier, now

    def _set_ref(self, folder: str, name: str) -> None:
        path = join(folder, name)
        git_dir = self._git_dirs[folder]
        self._done.add(path)
        value, after, now = self._values(folder, name)
        if value in (after, now):
            return
        if value is not None:
            self._write(path, git_dir, f"{value}\n".encode())
            return
        if loose := self._snapshot.state(path):
            self._plan.steps[path] = Change(path, git_dir, loose, None)
        file = join(folder, "packed-refs")
        packed = self._plan.steps[file].after if file in self._plan.steps else self._snapshot.state(file)
        if name in self._packed(packed):
            self._write(file, git_dir, refs.without_packed(self._content(packed), name))

    def _file(self, path: str, unit: Unit, *, minor: bool) -> None:
        for change in unit.changes:
            if is_object(path) and change.before is None:
                continue
            if unit.edited or is_lost(self._store, change):
                if not minor and not _is_folder(unit):
                    self._plan.leave(path, "you changed it since" if unit.edited else "it couldn't be saved", [change])
            else:
                self._plan.take_back(change, partly=unit.partly and not minor)
        if (doubt := unit.doubt or next(iter(unit.earlier), None)) and not (unit.changes or minor or _is_folder(unit)):
            self._plan.leave(path, "it may hold your work too", [doubt])

    def _was_moved(self, branch: str, since: int) -> bool:
        unit = self._units.get(branch, Unit())
        folder, _, name = branch.rpartition("/refs/heads/")
        _, after, now = self._values(folder, f"refs/heads/{name}")
        return after != now and (unit.last_edit > since or bool(unit.changes))

    def _branch(self, folder: str, head: State | None) -> str | None:
        """The path of the branch that a HEAD names. A linked worktree's are in the repository that it belongs to."""
        common, worktrees = split(split(folder)[0])
        ref = refs.target_of(self._text(head))
        return (
            join(common if worktrees == "worktrees" else folder, ref) if ref and ref.startswith("refs/heads/") else None
        )

    def _is_ours(self, path: str) -> bool:
        return path in self._units and bool(self._units[path].changes)

    def _write(self, path: str, git_dir: str | None, content: bytes) -> None:
        now = self._snapshot.state(path)
        state = replace(now if now and is_file(now) else _FILE, ref=self._store.put_bytes(content))
        self._plan.steps[path] = Change(path, git_dir, now, state)
        self._done.add(path)

    def _packed(self, state: State | None) -> dict[str, str]:
        if state not in self._parsed:
            self._parsed[state] = refs.parse_packed(self._content(state))
        return self._parsed[state]


def _is_folder(unit: Unit) -> bool:
    return all(is_dir(change.before or change.after) for change in (*unit.ours.values(), *unit.theirs.values()))
