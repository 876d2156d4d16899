"""Reads git's index, config and ignore rules without running git, which would run whatever its config names.

Only `status` runs git, with all such settings turned off.
"""
