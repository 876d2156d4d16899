"""`treadle sessions`: this workspace's sessions, newest first."""

import sys
import time
from pathlib import Path

from treadle.config.state_dirs import StateDirs
from treadle.session import index
from treadle.ui.text.escaping import escape_controls


def main(root: Path, limit: int) -> int:
    entries = index.recent(StateDirs(root), limit)
    for entry in entries:
        updated = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.updated))
        print(f"{entry.id}  {updated}  {escape_controls(entry.title)}")
    if not entries:
        print("This workspace has no sessions yet.", file=sys.stderr)
    return 0
