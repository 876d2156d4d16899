"""Private copies of a workspace, and merging their changes back. Start at `private_copy`.

private_copy   one copy on disk: makes it, opens it as a `Workspace`, and says what has changed in it
copying        copies the source, and finds the heavy trees that are shared instead
stand_ins      links to those trees, for the file tools and for tiers with no overlay
base           the source as it was copied, which a merge needs
layers         what has changed in the heavy trees
history        gives a copy a repository of its own, and carries commits back
merging        plans how changes go into a workspace that has moved on, and carries that out
versions       what one path holds, and a change from one version to another
"""

KEEP = "draft.json"  # a copy with this file in its folder is never swept
