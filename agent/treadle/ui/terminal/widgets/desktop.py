"""The user's other programs: desktop notifications, the clipboard's images and their editor."""

import asyncio
import os
import re
import shlex
import sys
import tempfile
from pathlib import Path
from subprocess import DEVNULL, TimeoutExpired, run

from treadle_tools.disk.programs import find_program

_MAX_WORDS = 120
_PNG = b"\x89PNG"


def notification(words: str) -> str:
    """The escape sequence for one. A terminal that doesn't know it shows nothing."""
    words = re.sub(r"[\x00-\x1f\x7f-\x9f;]", " ", words)[:_MAX_WORDS]
    if os.environ.get("TERM", "").startswith(("foot", "rxvt")) or os.environ.get("VTE_VERSION"):
        sequence = f"\x1b]777;notify;Treadle;{words}\a"
    else:
        sequence = f"\x1b]9;Treadle: {words}\a"
    return f"\x1bPtmux;\x1b{sequence}\x1b\\" if os.environ.get("TMUX") else sequence


def clipboard_image(workspace: Path) -> bytes | None:
    """As a PNG. A terminal pastes only text, so this asks the desktop's own program. Blocking."""
    if sys.platform == "darwin":
        printed = _output(workspace, "osascript", "-e", "the clipboard as «class PNGf»")
        found = re.search(rb"PNGf([0-9A-F]+)", printed)
        return bytes.fromhex(found[1].decode()) if found else None
    programs = ("wl-paste", "--type", "image/png"), ("xclip", "-selection", "clipboard", "-target", "image/png", "-out")
    return next((data for argv in programs if (data := _output(workspace, *argv)).startswith(_PNG)), None)


def _output(workspace: Path, name: str, *arguments: str) -> bytes:
    if not (program := find_program(name, workspace)):
        return b""
    try:
        return run([program, *arguments], stdin=DEVNULL, capture_output=True, timeout=5, check=False).stdout
    except (OSError, TimeoutExpired):
        return b""


async def run_editor(text: str, suffix: str) -> str | None:
    """The text as it was saved, line ends and stray bytes included. None if the editor failed or was aborted."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory(prefix="treadle-") as folder:
        path = Path(folder, f"draft{suffix}")
        path.write_bytes(text.encode(errors="surrogateescape"))
        # Standard output may be a pipe that waits for the answer; standard error is the terminal.
        process = await asyncio.create_subprocess_shell(f"exec {editor} {shlex.quote(str(path))}", stdout=2)
        try:
            failed = await process.wait()
        except asyncio.CancelledError:
            process.terminate()
            await process.wait()
            raise
        return None if failed or not path.is_file() else path.read_bytes().decode(errors="surrogateescape")
