"""`treadle trust`, and what the other commands do about a file that is not trusted."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from treadle.cli.arguments import Parser
from treadle.config.layers import PROJECT_CONFIG, load
from treadle.config.reading import read_bytes
from treadle.config.settings import Settings
from treadle.config.setups import setup_of
from treadle.config.state_dirs import StateDirs
from treadle.config.trust import allow_reading_outside, decline, is_declined, is_trusted, may_read_outside, trust
from treadle.errors import UsageError
from treadle.ui.text.escaping import escape_controls

if TYPE_CHECKING:
    from treadle.setup.findings import Finding


def main(parser: Parser, argv: list[str]) -> int:
    import asyncio

    from treadle_tools.mcp.approval import Approval

    parser.add_workspace()
    files: dict[tuple[Path, bytes], bytes] = {}  # by path and content, the part of each that is shown
    outside: list[Path] = []

    def accept(path: Path, data: bytes, shown: bytes) -> bool:
        files[path, data] = shown
        return True

    def accept_skill(path: Path, text: str) -> bool:
        return accept(path, text.encode(), text.partition("\n---")[0].encode() + b"\n---")

    def accept_outside(path: Path) -> bool:
        if not may_read_outside(places, path):
            allow_reading_outside(places, path)
            outside.append(path)
            print(f"This project's files may bring in {escape_controls(str(path))}.")
        return True

    settings = load(parser.parse_args(argv).workspace, {}, lambda path, data, _: accept(path, data, data))
    for path in filter(Path.is_file, (settings.workspace / PROJECT_CONFIG, settings.cwd / PROJECT_CONFIG)):
        accept(path, data := read_bytes(path), data)
    places = setup_of(settings, StateDirs(settings.workspace)).places
    asyncio.run(read_text_files(settings, accept_outside, accept_skill))
    for (path, data), shown in files.items():
        trust(path, data)
        print(f"{_shown(shown)}\n\nTrusted {escape_controls(str(path))} as it is above.")
    servers = [Approval(record) for record in sorted(StateDirs(settings.workspace).servers.glob("*.json"))]
    for server in servers:
        server.renew()
        print(f"The MCP server {escape_controls(server.name)} may run the project's files as they are now.")
    if not (files or outside or servers):
        raise UsageError(f"there is nothing to trust in {settings.workspace}: no config, hooks, allow rules or servers")
    return 0


async def read_text_files(
    settings: Settings, approved: Callable[[Path], bool], trusts: Callable[[Path, str], bool]
) -> list[Finding]:
    """Read the instructions, skills and agents as a session would, and start nothing that they name."""
    from treadle.core.workspaces import build_workspace
    from treadle.setup.agents import find_agents
    from treadle.setup.instructions import InstructionFiles
    from treadle.setup.reader import Reader
    from treadle.setup.skills import find_skills

    dirs = StateDirs(settings.workspace)
    async with build_workspace(settings, dirs) as workspace:
        reader = Reader(setup_of(settings, dirs).places, workspace.files.guard, approved)
        InstructionFiles(reader).at_start()
        find_skills(reader, trusts)
        find_agents(reader)
    return reader.findings


def warn(path: Path, data: bytes, wants: str) -> bool:
    """For a run with nobody to ask."""
    if not (trusted := is_trusted(path, data)) and not is_declined(path, data):
        advice = "Read the file, then run `treadle trust`."
        print(escape_controls(f"treadle: ignoring {wants} in {path}, which is not trusted. {advice}"), file=sys.stderr)
    return trusted


def ask(path: Path, data: bytes, wants: str) -> bool:
    if (trusted := is_trusted(path, data)) or is_declined(path, data):
        return trusted
    import termios

    print(f"{escape_controls(str(path))} wants to set {wants}:\n\n{_shown(data)}\n", flush=True)
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # keys typed before the question don't answer it
    print("Trust this file? [y/N/never] ", end="", flush=True)
    answer = sys.stdin.readline().strip().lower()
    if agreed := answer in ("y", "yes"):
        trust(path, data)
    elif answer == "never":
        decline(path, data)
    return agreed


def _shown(data: bytes) -> str:
    return "\n".join(f"    {escape_controls(line)}" for line in data.decode("utf-8-sig", "replace").splitlines())
