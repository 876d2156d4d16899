"""Asks git about commits. It runs outside the sandbox, so no setting of the repository's may start a program."""

import mmap
import os
import re
import subprocess
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from treadle_tools.disk.programs import find_program
from treadle_tools.disk.safe_path import open_file
from treadle_tools.git.index import blob_name
from treadle_tools.git.refs import is_object_name

_SECONDS = 20
_MAX_VERSIONS = 200
_INDEX_HEAD = 8 + 256 * 4  # a version 2 pack index: its signature, then a count for each first byte


def commits_between(root: Path, git_dir: Path, old: str | None, new: str, limit: int) -> list[str]:
    """A line for each commit that `new` has and `old` lacks, newest first. With no `old`, just the newest."""
    span = [f"--max-count={limit}", new, f"^{old}"] if old else ["--max-count=1", new]
    listing = run_git(root, git_dir, "rev-list", "--oneline", *span, "--")
    return listing.decode(errors="replace").splitlines()


def commits_with(root: Path, git_dir: Path, path: str, content: bytes, mode: str) -> Iterator[str]:
    """The commits that gave this content and mode to this path. A merge that only passed it on is not one of them."""
    commits = run_git(root, git_dir, "rev-list", "--all", "--full-history", f"--max-count={_MAX_VERSIONS}", "--", path)
    options = ("--stdin", "-r", "-c", "--root", "--raw", "--no-abbrev", "--no-renames")
    names = {blob_name(content, kind) for kind in ("sha1", "sha256")}
    commit = ""
    for line in os.fsdecode(run_git(root, git_dir, "diff-tree", *options, "--", path, given=commits)).splitlines():
        if not line.startswith(":"):
            commit = line
            continue
        fields = line.partition("\t")[0].split()  # a mode for each parent and the commit, their blobs, and a status
        if fields[-2] in names and fields[len(fields) // 2 - 1] == mode:
            yield commit


def is_reachable(root: Path, git_dir: Path, commit: str, tips: Iterable[str]) -> bool:
    """Whether a commit is in the history of any of these, as far as the repository has them."""
    given = "".join(f"^{tip}\n" for tip in tips).encode()
    return run_git(root, git_dir, "rev-list", "--count", "--ignore-missing", commit, "--stdin", given=given) == b"0\n"


def remote_on_disk(address: str, top: Path) -> Path | None:
    """The folder that an address names, for the working tree at `top`. None if it is on a server."""
    if address.startswith("file://"):
        return Path(unquote(address.removeprefix("file://")))
    return None if re.match(r"[^/]+:", address) else top / os.path.expanduser(address)


def remote_tips(root: Path, address: str) -> list[str]:
    """What a remote's branches and tags point to, or nothing if it doesn't answer.

    The user's own settings and logins apply, but no repository's, and nobody is asked for a password.
    """
    elsewhere = {"GIT_DIR": os.devnull, "GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never"}
    folders = [folder for folder in os.get_exec_path() if not Path(root, folder).resolve().is_relative_to(root)]
    env = os.environ | elsewhere | {"PATH": os.pathsep.join(folders)}  # git goes on to start ssh and others
    listing = _run(root, ["ls-remote", "--heads", "--tags", "--", address], env)
    return [word for word in os.fsdecode(listing).split() if is_object_name(word)]


def loose_file(git_dir: Path, name: str) -> Path:
    return git_dir / "objects" / name[:2] / name[2:]


def files_holding(git_dir: Path, name: str) -> Iterator[Path]:
    """The loose object, and the index of each pack, that hold the object with this name."""
    if (loose := loose_file(git_dir, name)).exists():
        yield loose
    for index in (git_dir / "objects/pack").glob("*.idx"):
        with suppress(OSError, ValueError), open_file(index.parent, index.name) as file:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                found = is_listed(data, name)
            if found:
                yield index


def is_listed(index: mmap.mmap | bytes, name: str) -> bool:
    """Whether a pack's index has the object with this name."""
    wanted = bytes.fromhex(name)

    def name_at(position: int) -> bytes:
        start = _INDEX_HEAD + position * len(wanted)
        return index[start : start + len(wanted)]

    count = int.from_bytes(index[_INDEX_HEAD - 4 : _INDEX_HEAD])
    position = bisect_left(range(count), wanted, key=name_at)
    return position < count and name_at(position) == wanted


def run_git(root: Path, git_dir: Path, *arguments: str, given: bytes = b"") -> bytes:
    env = {
        "GIT_DIR": str(git_dir),
        "GIT_ALLOW_PROTOCOL": "",  # or a partial clone would fetch what it lacks
        "GIT_NO_REPLACE_OBJECTS": "1",
        "GIT_GRAFT_FILE": os.devnull,  # like a replacement or a commit graph, it could make up a history
        "GIT_LITERAL_PATHSPECS": "1",
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    return _run(
        root, ["--no-pager", "-c", "core.fsmonitor=false", "-c", "core.commitGraph=false", *arguments], env, given
    )


def _run(root: Path, arguments: list[str], env: dict[str, str], given: bytes = b"") -> bytes:
    """What git printed, which is nothing if it failed. It has no terminal to ask anything on."""
    if git := find_program("git", root):
        with suppress(OSError, subprocess.TimeoutExpired):
            command = [git, *arguments]
            return subprocess.run(
                command, env=env, cwd="/", input=given, capture_output=True, timeout=_SECONDS, start_new_session=True
            ).stdout
    return b""
