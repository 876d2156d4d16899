"""`treadle trust`, and what the other commands do about a project's file that is not trusted."""

import sys
from pathlib import Path

from treadle.cli.arguments import Parser
from treadle.config.layers import PROJECT_CONFIG, PROJECT_MCP, workspace_root
from treadle.config.reading import read_bytes
from treadle.config.trust import is_trusted, trust
from treadle.errors import UsageError
from treadle.ui.text.escaping import escape_controls


def main(parser: Parser, argv: list[str]) -> int:
    parser.add_workspace()
    root = workspace_root(parser.parse_args(argv).workspace)
    if not (paths := [root / name for name in (PROJECT_CONFIG, PROJECT_MCP) if (root / name).is_file()]):
        raise UsageError(f"there is nothing to trust: {root} has no {PROJECT_CONFIG} or {PROJECT_MCP}")
    for path in paths:
        trust(path, data := read_bytes(path))
        print(f"{_shown(data)}\n\nTrusted {escape_controls(str(path))} as it is above.")
    return 0


def warn(path: Path, data: bytes, wants: str) -> bool:
    """For a run with nobody to ask."""
    if not (trusted := is_trusted(path, data)):
        advice = "Read the file, then run `treadle trust`."
        print(escape_controls(f"treadle: ignoring {wants} in {path}, which is not trusted. {advice}"), file=sys.stderr)
    return trusted


def ask(path: Path, data: bytes, wants: str) -> bool:
    if is_trusted(path, data):
        return True
    import termios

    print(f"{escape_controls(str(path))} wants to set {wants}:\n\n{_shown(data)}\n", flush=True)
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # keys typed before the question don't answer it
    print("Trust this file? [y/N] ", end="", flush=True)
    if agreed := sys.stdin.readline().strip().lower() in ("y", "yes"):
        trust(path, data)
    return agreed


def _shown(data: bytes) -> str:
    return "\n".join(f"    {escape_controls(line)}" for line in data.decode("utf-8-sig", "replace").splitlines())
