"""The settings that git has in the sandbox: the user's own, and rules that keep secret files out of commits."""

import os
import re
import shlex
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from treadle_tools.disk.programs import find_program
from treadle_tools.disk.safe_path import open_parent
from treadle_tools.git.config import format_settings
from treadle_tools.git.index import repository_of, staged
from treadle_tools.secrets.names import STAND_IN

# Not those for signing, credentials or addresses, which need what the sandbox hides.
_KEYS = (
    r"^((user|author|committer)\.(name|email)|init\.(defaultbranch|templatedir)|safe\.directory"
    r"|core\.(autocrlf|eol|excludesfile|attributesfile|hookspath)|(pull|rebase|rerere|filter)\..*"
    r"|merge\.(ff|conflictstyle|.*\.driver)|diff\..*\.textconv|push\.(default|autosetupremote))$"
)
_FOLDERS = ("core.hookspath", "init.templatedir")
_DEFAULTS = [
    # A detached clean-up would be killed with its command, and leave its locks behind.
    ("gc.autoDetach", "false"),
    ("maintenance.autoDetach", "false"),
    # To git, a tracked file that is secret holds what is staged, so neither it nor its twin is committed.
    ("filter.treadle-secret.clean", "cat >/dev/null; git cat-file blob :0:%f 2>/dev/null || true"),
]
# The user's lists, which Treadle adds to: each one's setting, and what follows a secret file's name in it.
_LISTS = {"ignore": ("core.excludesfile", ""), "attributes": ("core.attributesfile", " filter=treadle-secret")}


def copy_git_settings(scratch: Path, home: Path, root: Path) -> list[Path]:
    """Returns the user's hooks and filter programs, which commands must be able to read."""
    git = find_program("git", root) or "/usr/bin/git"
    query = [git, "config", "--global", "--includes", "--null", "--get-regexp", _KEYS]
    listing = b""
    with suppress(OSError, subprocess.TimeoutExpired):
        listing = subprocess.run(query, cwd=root, stdin=subprocess.DEVNULL, capture_output=True, timeout=5).stdout
    entries = (entry.partition("\n") for entry in os.fsdecode(listing).split("\0") if entry)
    settings = [(key, value if has_value else "true") for key, has_value, value in entries]
    named = [path for key, value in settings for path in _paths_in(key, value)]
    for name, (key, _) in _LISTS.items():
        theirs = Path(os.path.expanduser(dict(settings).get(key) or home / ".config/git" / name))
        with suppress(OSError):
            (scratch / f"git-{name}").write_bytes(theirs.read_bytes())
        settings.append((key, str(scratch / f"output/git-{name}")))
    (scratch / "home/.gitconfig").write_bytes(os.fsencode(format_settings([*_DEFAULTS, *settings])))
    return [path for path in named if not home.is_relative_to(path) and not path.is_relative_to(root)]


def for_reading(variables: dict[str, str]) -> dict[str, str]:
    """Git LFS and pytest write even when they only look. For a command that can't, they do so in its own folder."""
    options = f"{variables.get('PYTEST_ADDOPTS', '')} -o cache_dir=$TMPDIR/pytest-cache"
    variables = variables | {"PYTEST_ADDOPTS": options.lstrip()}
    if not shutil.which("git-lfs", path=variables["PATH"]):
        return variables
    process = 'git -c lfs.storage="$TMPDIR/lfs" lfs filter-process --skip'
    return variables | {"GIT_CONFIG_PARAMETERS": f"'filter.lfs.process={process}'"}


def _paths_in(key: str, value: str) -> Iterator[Path]:
    words = []
    if key in _FOLDERS:
        words = [value]
    elif key.startswith(("filter.", "merge.", "diff.")):
        with suppress(ValueError):
            words = shlex.split(value.replace("$HOME/", "~/"))
    for path in (Path(os.path.expanduser(word)) for word in words):
        if path.is_absolute() and (path.is_dir() if key in _FOLDERS else path.is_file()):
            yield path.resolve()
            with suppress(OSError):  # hooks are often links into a folder of dot-files
                yield from (hook.resolve() for hook in path.iterdir() if hook.is_symlink() and hook.is_file())


def stand_in_folder(scratch: Path, folder: Path) -> Path | None:
    """What commands see of a closed folder with tracked files, which git would otherwise take for deleted."""
    if not os.path.isdir(folder) or not (top := repository_of(folder.parent)):
        return None
    prefix = f"{folder.relative_to(top)}/"
    if not (tracked := staged(top, lambda name: name.startswith(prefix) and "/../" not in name)):
        return None
    twin = scratch / f"closed-{hash(tuple(tracked.values()))}"
    if not twin.exists():
        draft = Path(tempfile.mkdtemp(dir=scratch))
        for name in tracked:
            with suppress(OSError), open_parent(draft, name.removeprefix(prefix), create=True) as (parent, last):
                _make_stand_in(top / name, last, parent)
        with suppress(OSError):  # another thread was first
            draft.rename(twin)
    return twin


def _make_stand_in(real: Path, name: str, folder: int | None) -> None:
    status = os.lstat(real)
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(real), name, dir_fd=folder)
    elif stat.S_ISDIR(status.st_mode):  # a submodule
        os.mkdir(name, dir_fd=folder)
    else:
        mode = status.st_mode & 0o777
        with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), "w") as file:
            file.write(STAND_IN)
            file.truncate(status.st_size)  # at any other size, git says "modified" without asking the filter


def keep_from_git(scratch: Path, secrets: Iterable[Path]) -> None:
    """Keep `git add -A` and `git commit -a` from committing a secret file, or what a command sees in its place."""
    names = (str(path.relative_to(top)) for path in secrets if (top := repository_of(path.parent)))
    patterns = ["/" + re.sub(r"\s", "?", re.sub(r"[][*?\\]", r"\\\g<0>", name)) for name in names]
    for name, (_, ending) in _LISTS.items():
        theirs = scratch / f"git-{name}"
        with suppress(OSError):
            ours = os.fsencode("".join(f"\n{pattern}{ending}\n{pattern}/**{ending}" for pattern in patterns))
            (scratch / f"output/git-{name}").write_bytes((theirs.read_bytes() if theirs.exists() else b"") + ours)
