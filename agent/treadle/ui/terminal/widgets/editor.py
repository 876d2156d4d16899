"""Hands text to the user's editor."""

import asyncio
import os
import shlex
import tempfile
from pathlib import Path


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
