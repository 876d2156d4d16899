"""The front end for editors, which speak the Agent Client Protocol. Start at `server`.

server      the protocol's methods, and the sessions that are open
thread      one open session: runs its prompts and slash commands, as a `Console`
questions   approvals and questions, as the editor's buttons and forms
updates     turns events into the updates that an editor draws
content     Markdown and diffs for those updates, in which outside text stays text
markdown    rewrites Markdown so that an editor fetches nothing to draw it
menus       the mode, the model and the effort, as the editor's menus
prompts     what the editor sends: a prompt's blocks, and its MCP servers
wire        JSON lines on standard input and output, which nothing else can write to
"""
