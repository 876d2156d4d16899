"""Asks a remote which commits it has, from outside the sandbox."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from treadle_tools.disk.programs import find_program
from treadle_tools.git.refs import is_object_name

_SECONDS = 20


def on_disk(address: str, top: Path) -> Path | None:
    """The folder that an address names, for the working tree at `top`. None if it is on a server."""
    if address.startswith("file://"):
        return Path(unquote(address.removeprefix("file://")))
    return None if re.match(r"[^/]+:", address) else top / os.path.expanduser(address)


def tips(root: Path, address: str) -> list[str]:
    """What its branches and tags point to, or nothing if it doesn't answer.

    The user's own settings and logins apply, but no repository's, and nobody is asked for a password.
    """
    elsewhere = {"GIT_DIR": os.devnull, "GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never"}
    folders = [folder for folder in os.get_exec_path() if not Path(root, folder).resolve().is_relative_to(root)]
    env = os.environ | elsewhere | {"PATH": os.pathsep.join(folders)}  # git goes on to start ssh and others
    if git := find_program("git", root):
        command = [git, "ls-remote", "--heads", "--tags", "--", address]
        with suppress(OSError, subprocess.TimeoutExpired):
            done = subprocess.run(
                command, env=env, cwd="/", input=b"", capture_output=True, timeout=_SECONDS, start_new_session=True
            )
            return [word for word in os.fsdecode(done.stdout).split() if is_object_name(word)]
    return []
