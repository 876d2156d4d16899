"""A real workspace under checkpoints, driven without a model or a sandbox."""

import asyncio
import os
import stat
import subprocess
import sys
from pathlib import Path

from treadle_tools.checkpoints.checkpoints import Checkpoints
from treadle_tools.checkpoints.git_dirs import is_object
from treadle_tools.grants import Grants
from treadle_tools.secrets.secrets import Secrets

NOT_UTF8 = "\udce9" if sys.platform == "linux" else ""  # in a name, which a Mac's disk would refuse
REPOSITORY = "git init -qb main . && echo one > a.txt && git add -A && git commit -qm first"
DIRTY = f"""{REPOSITORY}
printf '*.cfg\\n.env\\n' > .gitignore; mkdir -p app/empty; echo local > app/local.cfg; echo K=1 > .env; chmod 600 .env
printf 'a\\r\\nb\\r\\n' > crlf.txt; git add crlf.txt; echo stashed >> a.txt; git stash -q; echo dirty >> a.txt
echo staged > staged.txt; git add staged.txt; ln -s a.txt link; ln -s missing dangling; mkfifo pipe
printf '#!/bin/sh\\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit; git config alias.hi '!echo hi'
mkdir nested; (cd nested; git init -q; echo n > n.txt); echo odd > 'caf{NOT_UTF8} \n.txt'
"""


def sh(folder, command):
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": "/nonexistent",
        "GIT_CONFIG_NOSYSTEM": "1",
        **{f"GIT_{who}_NAME": "Test" for who in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{who}_EMAIL": "test@example.com" for who in ("AUTHOR", "COMMITTER")},
    }
    done = subprocess.run(["bash", "-ec", command], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def picture(root):
    """Every path's mode, and its bytes or link target."""
    found, folders = {}, [str(root)]
    while folders:
        for entry in list(os.scandir(folders.pop())):
            mode = entry.stat(follow_symlinks=False).st_mode
            content = None
            if stat.S_ISDIR(mode):
                folders.append(entry.path)
            elif stat.S_ISLNK(mode):
                content = os.readlink(entry)
            elif stat.S_ISREG(mode):
                content = Path(entry).read_bytes()
            found[entry.path[len(str(root)) + 1 :]] = mode, content
    return found


def assert_restored(now, before):
    """Undo deletes no git object."""
    changed = {path for path in now.keys() | before.keys() if now.get(path) != before.get(path)}
    wrong = sorted(path for path in changed if path in before or not is_object(path))
    assert not wrong, wrong


class Bench:
    """One Treadle. Each call blocks, on a loop that lasts until `close`."""

    def __init__(self, root, store, **options):
        self.root, self.store, self.grants, self.session, self.number = root, store, Grants(), "s", 0
        self.checkpoints = Checkpoints(root, store, self.grants, Secrets(root, self.grants, store), **options)
        self._runner = asyncio.Runner()
        self.run = self._runner.run

    def close(self):
        if self._runner:
            self.run(self.checkpoints.close())
            self._runner.close()
            self._runner = None

    def user(self, command):
        return sh(self.root, command)

    def begin(self):
        self.number += 1
        self.checkpoints.begin_turn(self.session, self.number, f"request {self.number}")

    def step(self, action, *paths, **options):
        """Run a shell command, or call a function, as the agent."""

        async def tracked():
            async with self.checkpoints.track(*(self.root / path for path in paths), **options) as effect:
                sh(self.root, action) if isinstance(action, str) else action()
            return effect

        return self.run(tracked())

    def end(self):
        return self.run(self.checkpoints.end_turn())

    def turn(self, *actions):
        self.begin()
        for action in actions:
            self.step(action)
        return self.end()

    def undo(self, *arguments):
        plan = self.run(self.checkpoints.plan_undo(*arguments))
        return plan and self.run(self.checkpoints.apply(plan))

    def redo(self):
        plan = self.run(self.checkpoints.plan_redo())
        return plan and self.run(self.checkpoints.apply(plan))

    def guards(self):
        return self.run(self.checkpoints.protected_paths())

    def unsaved(self):
        """What a sandbox with no write log keeps read-only, as undo couldn't bring it back."""
        self.step("true")
        logged = self.run(self.checkpoints.protected_paths(logged=True))
        return sorted(set(self.guards().read_only) - set(logged.read_only))

    def protection(self, path):
        return self.run(self.checkpoints.protection(self.root / path))

    def read(self, path):
        return (self.root / path).read_text()

    def picture(self):
        return picture(self.root)
