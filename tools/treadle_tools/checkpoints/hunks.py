"""Splits an undo into the pieces that a person picks from, and puts the chosen ones together."""

import io
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from treadle_tools.checkpoints.changes import Change
from treadle_tools.checkpoints.diffs import MAX_DIFF_FILE_BYTES
from treadle_tools.checkpoints.effect import is_cache, leaves
from treadle_tools.checkpoints.plan import UndoPlan
from treadle_tools.checkpoints.store import Store
from treadle_tools.disk import diff
from treadle_tools.disk.encoding import is_binary
from treadle_tools.disk.open_files import main_file


class Piece(NamedTuple):
    """One hunk of a text file, or with no `number` all of a path."""

    path: str
    number: int | None
    text: str  # what the turn did there, as a diff


def pieces(
    store: Store, plan: UndoPlan, describe: Callable[[list[Change]], str], is_secret: Callable[[str], bool]
) -> Iterator[Piece]:
    groups: dict[str, list[Change]] = {}
    for step in leaves(list(plan.steps.values())):
        if not is_cache(step):
            made = replace(step, before=step.after, after=step.before)
            groups.setdefault(step.git_dir or main_file(step.path), []).append(made)
    for path, changes in sorted(groups.items()):
        texts = None if changes[0].path != path or is_secret(path) else _texts(store, changes[0])
        if texts and len(changes) == 1 and len(hunks := diff.hunks(*texts)) > 1:
            for number, hunk in enumerate(hunks):
                yield Piece(path, number, diff.one_hunk(plan.name(path), hunk, *texts))
        else:
            yield Piece(path, None, describe(changes))


def with_hunks_only(store: Store, step: Change, numbers: Collection[int]) -> Change:
    """A step that takes back only these hunks of its file, and keeps its mode."""
    texts = _texts(store, replace(step, before=step.after, after=step.before))
    assert texts and step.before
    old, new = texts
    lines = list(new)
    for number, hunk in reversed(list(enumerate(diff.hunks(old, new)))):
        for change in reversed(hunk) if number in numbers else ():
            lines[change.new_start : change.new_end] = old[change.start : change.end]
    return replace(step, after=replace(step.before, ref=store.put_bytes(b"".join(lines))))


def _texts(store: Store, change: Change) -> tuple[list[bytes], list[bytes]] | None:
    before, after = (store.content(state, MAX_DIFF_FILE_BYTES) for state in (change.before, change.after))
    if before is None or after is None or is_binary(before) or is_binary(after):
        return None
    return io.BytesIO(before).readlines(), io.BytesIO(after).readlines()
