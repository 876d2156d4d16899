"""The user's and the project's own commands, run on a turn's events in the way that Claude Code runs them.

`feature` fires the events. `payloads` words a call as Claude Code does, and `transcript` the conversation. `placement`
runs a hook in the sandbox or outside it, by way of `running`, and `verdict` reads what it said.
"""
