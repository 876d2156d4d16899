"""For random trees and random changes, undo restores the tree and redo restores the change."""

import os
import random
import shutil
import stat
from contextlib import suppress

import pytest

from support.undo import NOT_UTF8, picture

NAMES = ["a", "b", "c", "-d", "é f", "line\nbreak", f"{NOT_UTF8}x", ".hidden", "target", "a.b"]


def change(rng, root):
    paths = sorted(picture(root).items())
    folder = root / rng.choice([".", *(path for path, (mode, _) in paths if stat.S_ISDIR(mode))])
    new = folder / rng.choice(NAMES)
    old = root / rng.choice(paths)[0] if paths else new
    action = rng.choice(["write"] * 4 + ["mkdir"] * 3 + ["append", "link", "twin", "chmod", "remove", "move", "swap"])
    with suppress(OSError):
        if action in ("remove", "swap"):
            shutil.rmtree(old) if old.is_dir() and not old.is_symlink() else old.unlink()
        if action == "swap":
            new, action = old, rng.choice(["write", "mkdir", "link"])
        if action == "write":
            new.write_bytes(rng.randbytes(rng.choice([0, 1, 1, 50, 50, 5000])))
        elif action == "append":
            with old.open("ab") as file:
                file.write(b"\r\n")
        elif action == "mkdir":
            new.mkdir()
        elif action == "link":
            new.symlink_to(rng.choice(NAMES))
        elif action == "twin":
            os.link(old, new, follow_symlinks=False)
        elif action == "chmod":
            old.chmod(rng.choice([0o700, 0o755, 0o555, 0o1777] if old.is_dir() else [0o600, 0o644, 0o755, 0o444]))
        elif action == "move":
            old.rename(new)


@pytest.mark.parametrize("seed", range(12))
def test_undo_restores_the_tree_and_redo_the_change(bench, start, seed):
    rng = random.Random(seed)

    def changes(most):
        for _ in range(rng.randint(1, most)):
            change(rng, bench.root)

    changes(80)
    pictures = [bench.picture()]
    for _ in range(4):
        effect = bench.turn(*[lambda: changes(12)] * rng.randint(1, 3))
        assert bool(effect.paths) == (bench.picture() != pictures[-1])
        if effect.paths:
            pictures.append(bench.picture())
    for expected in reversed(pictures[:-1]):
        assert rng.choice([bench, start()]).undo().left == {}
        assert bench.picture() == expected
    for expected in pictures[1:]:
        assert bench.redo().left == {}
        assert bench.picture() == expected
    bench.undo("s", 1)
    assert bench.picture() == pictures[0]


@pytest.mark.parametrize("seed", range(8))
def test_undo_never_destroys_what_the_user_wrote(bench, seed):
    rng = random.Random(seed)
    for _ in range(40):
        change(rng, bench.root)
    bench.turn(lambda: [change(rng, bench.root) for _ in range(25)])
    left = bench.picture()
    for _ in range(15):
        change(rng, bench.root)
    mine = {path: state for path, state in bench.picture().items() if left.get(path) != state}
    bench.undo()
    assert {path: bench.picture().get(path) for path in mine} == mine
