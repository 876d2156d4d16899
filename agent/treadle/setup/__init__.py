"""Reads the set-up that people bring, in Treadle's files and in those of Claude Code and Codex. Nothing here runs any.

`places` says where to look, and `findings` is the record of what was found. `reader` opens text that is meant for the
model: `instructions`, `skills` (with commands) and named `agents`, all with `front_matter`. `gathering` takes the
`hooks`, the `rules` and the MCP `servers` from the settings files, and asks for trust. `guards` keeps the agent from
removing a hook or a rule. `tool_names` maps Claude Code's tools to Treadle's, and `build_paths` names the denied paths
that commands still get.
"""
