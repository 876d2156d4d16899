"""What the user has chosen, and where things are kept.

`settings` declares every option once, and `layers` fills them from flags, variables and files. `modes` says what each
mode allows, `trust` whether a project's own files count, and `state_dirs` where sessions and checkpoints live.
`roots` finds the workspace, and `state_folders` follows it through a rename.
`providers` says where each provider is, and reads a choice of model and effort.
`kept_grants` stores what the user allows for one project.
"""
