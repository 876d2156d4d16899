"""Trust in a project's own files, by hash: any change to a file takes its trust away."""

import hashlib
import os
import sys
from pathlib import Path

from treadle.config.layers import PROJECT_CONFIG, PROJECT_MCP, read_bytes
from treadle.config.state_dirs import StateDirs
from treadle.errors import UsageError
from treadle.ui.text.escaping import escape_controls


def main(root: Path) -> int:
    if not (paths := [root / name for name in (PROJECT_CONFIG, PROJECT_MCP) if (root / name).is_file()]):
        raise UsageError(f"there is nothing to trust: {root} has no {PROJECT_CONFIG} or {PROJECT_MCP}")
    for path in paths:
        _trust(path, data := read_bytes(path))
        print(f"{_shown(data)}\n\nTrusted {escape_controls(str(path))} as it is above.")
    return 0


def warn(path: Path, data: bytes, wants: str) -> bool:
    """For a run with nobody to ask."""
    if not (trusted := _mark(path, data).exists()):
        advice = "Read the file, then run `treadle trust`."
        print(escape_controls(f"treadle: ignoring {wants} in {path}, which is not trusted. {advice}"), file=sys.stderr)
    return trusted


def ask(path: Path, data: bytes, wants: str) -> bool:
    if _mark(path, data).exists():
        return True
    import termios

    print(f"{escape_controls(str(path))} wants to set {wants}:\n\n{_shown(data)}\n", flush=True)
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # keys typed before the question don't answer it
    print("Trust this file? [y/N] ", end="", flush=True)
    if agreed := sys.stdin.readline().strip().lower() in ("y", "yes"):
        _trust(path, data)
    return agreed


def _shown(data: bytes) -> str:
    return "\n".join(f"    {escape_controls(line)}" for line in data.decode("utf-8-sig", "replace").splitlines())


def _trust(path: Path, data: bytes) -> None:
    mark = _mark(path, data)
    for folder in (mark.parent.parent, mark.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    mark.touch()


def _mark(path: Path, data: bytes) -> Path:
    return StateDirs(path.parent).trusted / hashlib.sha256(os.fsencode(path) + b"\0" + data).hexdigest()
