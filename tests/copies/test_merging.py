"""Merging changes into a tree that has moved on."""

import os
import random
import shutil

import pytest

from support.projects import contents
from support.shells import write
from treadle_tools.copies import merging
from treadle_tools.copies.copying import Copier
from treadle_tools.output import ToolError

NAMES = ["a", "b", "a/x", "b/y", "b/y/z", "é c"]


def copy_of(root, folder):
    (tree := folder / "tree").mkdir(parents=True)
    base = Copier(root, folder, tree, heavy=(), skip=(), guarded=()).run(lambda: None)
    return tree, lambda: list(base.changes(tree, lambda path: False))


def merge(root, changes):
    steps = merging.plan_steps(root, changes)
    merging.write_steps(root, [step for step in steps if step.result != step.now])
    return [step.path for step in steps if step.conflict]


def scramble(root, chance, mark):
    for number in range(chance.randrange(5)):
        path = root / chance.choice(NAMES)
        for above in (*reversed(path.relative_to(root).parents[:-1]), path):
            if (root / above).is_symlink() or (root / above).is_file():
                (root / above).unlink()
        shutil.rmtree(path, ignore_errors=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        kind = chance.choice(["file", "file", "link", "gone"])
        if kind == "file":
            path.write_text(f"{mark}{number}\n")
        elif kind == "link":
            path.symlink_to(f"{mark}{number}")


@pytest.mark.parametrize("user_too", [False, True])
def test_all_that_the_user_wrote_survives_and_all_else_arrives_or_conflicts(tmp_path, user_too):
    chance = random.Random(3)
    for round in range(150):
        (root := tmp_path / f"{round}/root").mkdir(parents=True)
        scramble(root, chance, "base")
        tree, changes = copy_of(root, tmp_path / f"{round}/copy")
        scramble(tree, chance, "agent")
        if user_too:
            scramble(root, chance, "user")
        theirs = {path: text for path, text in contents(root).items() if "user" in str(text)}
        conflicts = merge(root, changes())
        merged = contents(root)
        assert theirs.items() <= merged.items()
        assert all(
            merged.get(path) == text or path in conflicts
            for path, text in contents(tree).items()
            if "agent" in str(text)
        )
        assert user_too or (merged == contents(tree) and not conflicts)
        assert merge(root, changes()) == conflicts and contents(root) == merged


def test_modes_line_ends_binaries_and_large_files(tmp_path):
    root = tmp_path / "root"
    write(root / "run", "a\n")
    for name, content in {"dos": b"\xef\xbb\xbfa\r\nb\r\nc", "binary": b"\0a", "large": b"a" * (9 << 20)}.items():
        (root / name).write_bytes(content)
    tree, changes = copy_of(root, tmp_path / "copy")
    (tree / "run").chmod(0o755)
    for name, content in {"dos": b"\xef\xbb\xbfa\r\nb\r\nC", "binary": b"\0b", "large": b"b" * (9 << 20)}.items():
        (tree / name).write_bytes(content)
    for name, content in {"dos": b"\xef\xbb\xbfA\r\nb\r\nc", "binary": b"\0c", "run": b"mine\n"}.items():
        (root / name).write_bytes(content)
    assert merge(root, changes()) == ["binary"] and os.access(root / "run", os.X_OK)
    wanted = {"dos": b"\xef\xbb\xbfA\r\nb\r\nC", "binary": b"\0c", "run": b"mine\n", "large": b"b" * (9 << 20)}
    assert contents(root) == wanted


def test_a_save_between_the_plan_and_the_write_stops_all_of_it(tmp_path):
    root = tmp_path / "root"
    for name in "ab":
        write(root / name, "base")
    tree, changes = copy_of(root, tmp_path / "copy")
    for name in "ab":
        write(tree / name, "agent")
    steps = merging.plan_steps(root, changes())
    write(root / "b", "user")
    with pytest.raises(ToolError, match="Nothing was changed"):
        merging.write_steps(root, steps)
    assert contents(root) == {"a": b"base", "b": b"user"}


def test_an_open_database_is_left_alone(tmp_path):
    root = tmp_path / "root"
    write(root / "dev.db", "old")
    tree, changes = copy_of(root, tmp_path / "copy")
    write(tree / "dev.db", "new")
    write(root / "dev.db-wal", "live")
    assert merge(root, changes()) == ["dev.db"] and (root / "dev.db").read_text() == "old"
