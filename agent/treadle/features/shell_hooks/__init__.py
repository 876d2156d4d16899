"""The user's and the project's own commands, run on a turn's events in the way that Claude Code runs them.

`feature` fires the events, `payloads` words a call as Claude Code does, `placement` decides whether a command may
leave the sandbox, `running` runs it, and `verdict` reads what it said.
"""
