"""Private copies of a workspace, and merging their changes back. Start at `private_copy`.

private_copy   one copy on disk: makes it, opens it as a `Workspace`, and says what has changed in it
copying        copies the source, and finds the heavy trees that are shared instead
stand_ins      links to those trees, for the file tools and for tiers with no overlay
base           the source as it was copied, which a merge needs
layers         what has changed in the heavy trees
history        gives a copy a repository of its own, and carries commits back
merging        plans how changes go into a workspace that has moved on, and carries that out
swapping       puts other versions of some files in place for a while, as the second run of a check needs
versions       what one path holds, and a change from one version to another
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from treadle_tools.workspace import Workspace

SWAPS = "swaps"  # a folder in the checkpoint store
KEEP = "draft.json"  # a copy with this file in its folder is never swept


async def recover_swaps(workspace: Workspace) -> None:
    """Put back the files that a killed Treadle had set aside. Call it before reading the history or starting a turn."""
    if any(workspace.options.store.glob(f"{SWAPS}/*/*.json")):
        from treadle_tools.copies import swapping  # slow to import

        await swapping.recover(workspace)
