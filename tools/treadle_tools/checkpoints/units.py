"""Sorts the log since some turns into units, each of which goes back whole or not at all."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from treadle_tools.checkpoints.changes import Change
from treadle_tools.checkpoints.effect import is_refresh
from treadle_tools.checkpoints.store import Store


@dataclass(slots=True)
class Unit:
    """A path, a database with its journal, or a repository that the turns made."""

    ours: dict[str, Change] = field(default_factory=dict)  # the turns' net changes
    theirs: dict[str, Change] = field(default_factory=dict)  # everyone else's, since the turns last touched the unit
    earlier: list[Change] = field(default_factory=list)  # those of the turns' that someone else then built on
    doubt: Change | None = None  # a change among `theirs` that was in part or perhaps the turns'
    last_edit: int = 0  # the place in the log of the latest change that was not the turns'
    edited: bool = False  # whether `theirs` matters

    @property
    def partly(self) -> bool:
        """Whether it goes back only as far as someone else's change."""
        return bool(self.earlier)

    @property
    def changes(self) -> list[Change]:
        return [change for change in self.ours.values() if change.before != change.after]


def read_units(
    store: Store, changes: Iterable[Change], turns: set[int], name_of: Callable[[Change], str]
) -> dict[str, Unit]:
    """The units that the turns changed, and all those of git that anyone did."""
    units: dict[str, Unit] = {}
    for change in changes:
        name = name_of(change)
        ours = change.turn in turns
        if name not in units and not (ours or change.git_dir):
            continue
        unit = units.setdefault(name, Unit())
        if ours and not (change.doubtful and unit.doubt):
            if _was_edited(store, unit):  # so this is as far back as it can go
                unit.earlier += [*unit.changes, *filter(None, [unit.doubt])]
                unit.ours = {}
            unit.theirs = {}
            unit.doubt = None
        if ours and not change.doubtful:
            unit.ours.setdefault(change.path, change).after = change.after
        else:
            unit.last_edit = change.seq
            unit.doubt = change if ours else unit.doubt
            unit.theirs.setdefault(change.path, change).after = change.after
    for unit in units.values():
        unit.edited = _was_edited(store, unit)
        unit.doubt = unit.doubt if unit.edited else None
    return units


def _was_edited(store: Store, unit: Unit) -> bool:
    """Whether others' changes to a unit matter. Those that don't become part of what the turns left."""
    theirs = [change for change in unit.theirs.values() if change.before != change.after]
    if not all(_is_incidental(store, unit, change) for change in theirs):
        return True
    for change in theirs:
        if change.path in unit.ours:
            unit.ours[change.path].after = change.after
    return False


def _is_incidental(store: Store, unit: Unit, change: Change) -> bool:
    ours = unit.ours.get(change.path)
    if ours and ours.before == change.after and len(unit.ours) == 1 and "/refs/" not in change.path:
        return True  # already back, by hand. A ref whose file is gone may only have been packed.
    # Readers of a database write its shared memory, and editors fetch in the background.
    return change.path.endswith(("-shm", "/FETCH_HEAD")) or is_refresh(store, change)
