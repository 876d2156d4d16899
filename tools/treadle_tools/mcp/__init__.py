"""MCP servers as tools.

`config` checks a server's entry, `client` holds the connection to it, and `oauth` signs in. `stdio` runs a local one,
which `approval` keeps from the agent's code. `tools` makes Treadle's tools of what a server offers, with `schemas`
mended for the model's API. `search` finds them when they are too many to list.
"""
