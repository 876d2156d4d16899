"""The temporary folder of a command on a tier that can't mount one over /tmp."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from treadle_tools.sandbox.backend import ProcessTree
from treadle_tools.sandbox.policy import Policy


def with_tmpdir(policy: Policy, launch: Callable[[Path], ProcessTree]) -> ProcessTree:
    """Launch with the session's folder or, for a command that only reads, with one that goes when it ends."""
    if policy.writes:
        return launch(policy.scratch / "tmp")
    folder = Path(tempfile.mkdtemp(prefix="tmp", dir=policy.scratch))
    for name in policy.session_files():
        (folder / name).symlink_to(policy.scratch / "tmp" / name)
    tree = launch(folder)
    tree.exited.add_done_callback(lambda _: shutil.rmtree(folder, ignore_errors=True))
    return tree
