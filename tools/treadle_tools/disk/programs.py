"""Finds the programs that Treadle itself runs, outside the sandbox."""

import os
import shutil
from pathlib import Path


def find_program(name: str, *writable: Path) -> str | None:
    """The first on PATH that neither lies in nor links into these folders, where a command could have put it."""
    unsafe = [top for top in writable if not Path("/usr/bin").is_relative_to(top)]  # that leaves nowhere to look
    for folder in filter(os.path.isabs, os.get_exec_path()):
        if program := shutil.which(name, path=folder):
            names = (Path(program), Path(folder).resolve(), Path(program).resolve())
            if not any(path.is_relative_to(top) for path in names for top in unsafe):
                return program
    return None
