"""An agent and a user change one repository at once, at random. Undo takes back the one and spares the other."""

import random

import pytest

from support.meanwhile import DatabaseServer, play, rows_of
from support.shells import every_tier, python
from support.undo import REPOSITORY

FILES = ["a", "b", "c", "d/e", "d/f", "é g"]
SETUP = f"""mkdir d; for f in {" ".join(f"'{name}'" for name in FILES)}; do echo start > "$f"; done
    echo 'dev.db*' > .gitignore; {REPOSITORY}; git clone -q . ../far; git remote add origin ../far
    git worktree add -q ../second"""
INSERT = "import sqlite3; db = sqlite3.connect('dev.db'); db.execute(\"INSERT INTO t VALUES ('{}')\"); db.commit()"


def edit(rng, mark):
    """Leaves `mark` in a file, in one of the ways that programs save."""
    name = f"'{rng.choice(FILES)}'"
    return rng.choice(
        [
            f"mkdir -p d; echo {mark} >> {name}",
            f"mkdir -p d; touch {name}; echo >> {name}; sed -i '$a {mark}' {name}",
            f"echo {mark} > new-{mark}",
            f"mkdir -p n/{mark}; echo {mark} > n/{mark}/f",
        ]
    )


def agent_step(rng, mark):
    name = f"'{rng.choice(FILES)}'"
    return rng.choice(
        [
            *(edit(rng, mark) for _ in range(5)),
            f"rm -f {name}",
            f"mv {name} moved-{mark}",
            f"echo {mark} > new-{mark}; git add new-{mark}",
            f"echo {mark} > new-{mark}; git add new-{mark}; git commit -qm {mark} new-{mark}",
            f"git switch -qc {mark}",
            f"git tag {mark}",
            python(INSERT.format(mark)),
        ]
    )


class User:
    """Does something at random, and remembers how to check that it is still there."""

    def __init__(self, pair, rng, db):
        self._pair = pair
        self._rng = rng
        self._db = db
        self.lines = []
        self.checks = []
        self.rows = []

    def act(self):
        mark = f"user{len(self.lines) + len(self.checks) + len(self.rows)}x"
        commit = f"git commit -q --allow-empty --only -m {mark}"
        logged = f"git log --format=%s --branches --remotes | grep -qx {mark}"
        others = [
            (commit, logged),
            (f"cd ../second; {commit}", f"git -C ../second log --format=%s | grep -qx {mark}"),
            (f"(cd ../far; {commit}); git fetch -q", f"git log --format=%s origin/main | grep -qx {mark}"),
            (f"git tag {mark}", f"git rev-parse -q --verify {mark}"),
            (f"echo {mark} > {mark}; git add {mark}", f"git cat-file -e :{mark}"),
            (f"git config alias.{mark} status", f"git config alias.{mark}"),
            ("git status", "true"),
        ]
        kind = self._rng.choice(["file", "file", "git", "git", "row"])
        if kind == "file":
            self._pair.user(edit(self._rng, mark))
            self.lines.append(mark)
        elif kind == "git":
            command, check = self._rng.choice(others)
            self._pair.user(command)
            self.checks.append(check)
        else:
            self._db.insert(mark)
            self.rows.append(mark)


@every_tier
@pytest.mark.parametrize("seed", [0, 1, 4, 12, 17, 24, 146])
def test_every_change_of_the_users_stays_and_every_change_of_the_agents_is_gone_or_named(tmp_path, tier, seed):
    rng = random.Random(f"{tier} {seed}")

    async def scene(pair):
        with DatabaseServer(pair.root) as db:
            user = User(pair, rng, db)
            marks = (f"agent{number}x" for number in range(100))
            for _ in range(rng.randint(1, 3)):
                await pair.run(*(rng.choice([agent_step(rng, next(marks)), user.act]) for _ in range(8)), "true")
                user.act()
            changed = await pair.end()
            user.act()
            done = await pair.undo()
            named = {*done.left, *done.partly} if done else set()
            for recovery in await pair.checkpoints.recoveries():
                if recovery.title == "A save during a command":
                    await pair.checkpoints.recover(recovery.id, [], tmp_path / "store/kept" / f"save-{recovery.id}")
            check(pair, user, changed, named, tmp_path / "store/kept")

    play(tmp_path, tier, SETUP, scene)


def check(pair, user, changed, named, kept):
    def holding(mark):
        return (
            pair.user(f"grep -rl {mark} . --exclude-dir=.git --exclude='dev.db*' || true")
            .replace("./", "")
            .split("\n")[:-1]
        )

    assert not [path for path in changed if "user" in path]
    for mark in user.lines:
        # If the agent deleted a file and the user made it anew, the first one is put aside.
        # So is a save that came between a command's write and its deletion of the file.
        assert holding(mark) or pair.user(f"grep -rls {mark} {kept} || true"), mark
    for command in user.checks:
        pair.user(command)
    rows = set(rows_of(pair.root / "dev.db"))
    assert rows >= set(user.rows)
    assert rows == set(user.rows) or "dev.db" in named

    assert set(holding("agent")) <= named
    assert {name for name in FILES if "start" not in pair.user(f"cat '{name}' || true")} <= named
    in_git = pair.user("git for-each-ref; git branch --show-current; git ls-files; git log --format=%s")
    assert "agent" not in in_git or any(path.startswith(".git") for path in named), in_git
    pair.user("git fsck")
