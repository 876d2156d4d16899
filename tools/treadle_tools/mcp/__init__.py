"""MCP servers as tools: `config` reads which servers there are, and `client` talks to one."""
