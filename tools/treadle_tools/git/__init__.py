"""Reads git's index, config and ignore rules without running git, which would run whatever its config names."""
