"""The settings that git has in the sandbox: the user's own, and rules that keep secret files out of commits."""

import os
import re
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from treadle_tools.disk.programs import find_program
from treadle_tools.git.config import format_settings
from treadle_tools.git.index import repository_of

_KEYS = (
    r"^((user|author|committer)\.(name|email)|init\.defaultbranch|core\.(autocrlf|eol|excludesfile|attributesfile)"
    r"|safe\.directory|(pull|rebase|rerere|filter\.lfs)\..*|merge\.(ff|conflictstyle))$"
)
_DEFAULTS = [
    # A detached clean-up would be killed with its command, and leave its locks behind.
    ("gc.autoDetach", "false"),
    ("maintenance.autoDetach", "false"),
    # To git, a tracked file that is secret holds what is staged, so neither it nor its twin is committed.
    ("filter.treadle-secret.clean", "cat >/dev/null; git cat-file blob :0:%f 2>/dev/null || true"),
]
# The user's lists, which Treadle adds to: each one's setting, and what follows a secret file's name in it.
_LISTS = {"ignore": ("core.excludesfile", ""), "attributes": ("core.attributesfile", " filter=treadle-secret")}


def copy_git_settings(scratch: Path, home: Path, root: Path) -> None:
    git = find_program("git", root) or "/usr/bin/git"
    query = [git, "config", "--global", "--includes", "--null", "--get-regexp", _KEYS]
    listing = b""
    with suppress(OSError, subprocess.TimeoutExpired):
        listing = subprocess.run(query, cwd=root, stdin=subprocess.DEVNULL, capture_output=True, timeout=5).stdout
    entries = (entry.partition("\n") for entry in os.fsdecode(listing).split("\0") if entry)
    settings = [(key, value if has_value else "true") for key, has_value, value in entries]
    for name, (key, _) in _LISTS.items():
        theirs = Path(os.path.expanduser(dict(settings).get(key) or home / ".config/git" / name))
        with suppress(OSError):
            (scratch / f"git-{name}").write_bytes(theirs.read_bytes())
        settings.append((key, str(scratch / f"output/git-{name}")))
    (scratch / "home/.gitconfig").write_bytes(os.fsencode(format_settings([*_DEFAULTS, *settings])))


def keep_from_git(scratch: Path, secrets: Iterable[Path]) -> None:
    """Keep `git add -A` and `git commit -a` from committing a secret file, or what a command sees in its place."""
    names = (str(path.relative_to(top)) for path in secrets if (top := repository_of(path.parent)))
    patterns = ["/" + re.sub(r"\s", "?", re.sub(r"[][*?\\]", r"\\\g<0>", name)) for name in names]
    for name, (_, ending) in _LISTS.items():
        theirs = scratch / f"git-{name}"
        with suppress(OSError):
            ours = os.fsencode("".join(f"\n{pattern}{ending}" for pattern in patterns))
            (scratch / f"output/git-{name}").write_bytes((theirs.read_bytes() if theirs.exists() else b"") + ours)
