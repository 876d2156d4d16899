"""Private copies of a workspace, and merging their changes back.

versions       what one path holds, and a change from one version to another
merging        plans how changes go into a workspace that has moved on, and carries that out
"""
