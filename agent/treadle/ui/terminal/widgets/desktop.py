"""What reaches past the terminal to the desktop: notifications, and images on the clipboard."""

import os
import re
import sys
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
    """As a PNG. A terminal pastes only text, so this asks the desktop's own program. Blocks."""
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
