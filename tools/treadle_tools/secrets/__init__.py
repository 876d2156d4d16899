"""Keeps secrets from the model. Start at `secrets`.

`names` says which files look secret, `untracked` keeps one secret after a command has staged it, and `redactor` finds
the values and replaces them.
"""
