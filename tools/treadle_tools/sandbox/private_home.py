"""Fills the home folder that commands see: links to toolchains and caches, and settings without their tokens."""

import os
import re
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from treadle_tools.disk.programs import find_program
from treadle_tools.git.config import format_settings
from treadle_tools.git.index import repository_of
from treadle_tools.sandbox.environment import without_passwords

_CACHES = (".cache", ".npm", ".cargo/registry", ".cargo/git", ".m2/repository", ".gradle", "go/pkg", ".bun/install")
_SETTINGS = (".npmrc", ".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml", ".cargo/config.toml", ".condarc")
_SECRET_LINE = re.compile(r"^[^=\n]*(token|auth|passw|secret|credential|key)[^=\n]*[=:].*$", re.I | re.M)
_GIT_KEYS = (
    r"^((user|author|committer)\.(name|email)|init\.defaultbranch|core\.(autocrlf|eol|excludesfile)|safe\.directory"
    r"|(pull|rebase|rerere|filter\.lfs)\..*|merge\.(ff|conflictstyle))$"
)
# A detached clean-up would be killed with its command, and leave its locks behind.
_GIT_DEFAULTS = [("gc.autoDetach", "false"), ("maintenance.autoDetach", "false")]
_USER_IGNORED = "git-ignore"
_IGNORED = "output/git-ignore"


def populate(scratch: Path, cache: Path, root: Path, visible: Iterable[Path]) -> None:
    """Call this before any command has run: afterwards, the folder may hold links that a command planted."""
    private = scratch / "home"
    home = Path.home().resolve()
    for name in _SETTINGS:
        _write(private / name, without_passwords(_SECRET_LINE.sub("", _read(home / name))))
    _copy_git_settings(scratch, home, root)
    for name in _CACHES:
        folder = cache / name.lstrip(".").replace("/", "-")
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
        _link(private, Path(name), folder)
    for path in sorted(visible):  # so that ~/project still leads to the project
        if path == home:
            for child in home.iterdir():
                _link(private, Path(child.name), child)
        elif path.is_relative_to(home):
            _link(private, path.relative_to(home), path)


def ignore_in_git(scratch: Path, secrets: Iterable[Path]) -> None:
    """Keep `git add -A` from committing a secret file, or the stand-in that a command sees in its place."""
    names = (str(path.relative_to(top)) for path in secrets if (top := repository_of(path.parent)))
    patterns = ["/" + re.sub(r"[][*?\\ ]", r"\\\g<0>", name).replace("\n", "?") for name in names]
    with suppress(OSError):
        _write(scratch / _IGNORED, "\n".join([_read(scratch / _USER_IGNORED), *patterns, ""]))


def _copy_git_settings(scratch: Path, home: Path, root: Path) -> None:
    query = [
        find_program("git", root) or "/usr/bin/git",
        "config",
        "--global",
        "--includes",
        "--null",
        "--get-regexp",
        _GIT_KEYS,
    ]
    listing = b""
    with suppress(OSError, subprocess.TimeoutExpired):
        listing = subprocess.run(query, cwd=root, stdin=subprocess.DEVNULL, capture_output=True, timeout=5).stdout
    settings = [*_GIT_DEFAULTS, ("core.excludesFile", str(scratch / _IGNORED))]
    ignore = home / ".config/git/ignore"
    for entry in filter(None, os.fsdecode(listing).split("\0")):
        key, has_value, value = entry.partition("\n")
        if key == "core.excludesfile":
            ignore = Path(os.path.expanduser(value))
        else:
            settings.append((key, value if has_value else "true"))
    _write(scratch / "home/.gitconfig", format_settings(settings))
    _write(scratch / _USER_IGNORED, _read(ignore))


def _link(private: Path, name: Path, target: Path) -> None:
    if not any((private / parent).is_symlink() for parent in name.parents) and not os.path.lexists(private / name):
        (private / name).parent.mkdir(parents=True, exist_ok=True)
        (private / name).symlink_to(target)


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _write(path: Path, text: str) -> None:
    if text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(text))
