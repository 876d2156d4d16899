"""Keeps secrets from the model. Start at `secrets`.

`names` says which files look secret, `patterns` which the user hides, and `untracked` keeps one secret after a command
has staged it. `values` finds the secrets in a text, less those that are `public`. `twins` puts placeholders in their
place for commands, and `redactor` a marker for the model.
"""
