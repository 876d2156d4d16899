"""Runs turns. It knows no feature and no front end by name. Start at `executor`, which is the loop.

harness        holds a workspace, a model and a session, and runs a `turn` for each request
drafting       puts a session in a draft
subagent       runs the same loop with a transcript of its own
conversation   asks the model, under the system prompt, compacting and repairing as needed
dispatch       runs a step's calls, with the tools from the `toolbox`
gate           decides what a call may do
budget         limits a turn
inbox          what waits to be said to the model
hooks          how a feature takes part in a turn
frontend       how a person does
command_line   tells a slash command from a message
workspaces     builds a `Workspace` from the settings
"""
