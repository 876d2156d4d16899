"""What touches the world. It knows nothing of the agent.

builtin/, mcp/                   the tools
tool, context, output, grants    what a tool is written against
web/                             fetches a page, and makes it text
workspace                        owns one of each of the next four
checkpoints/                     undo, and the guard on git's hooks and config
sandbox/                         runs commands
files/                           the path guard, reading and searching
secrets/                         which files are secret, and redaction
git/, disk/                      git's file formats; safe ways to open, write and compare files
isolated                         parses a stranger's document under limits
text, tasks                      helpers for strings and for asyncio
frozen                           frozen dataclasses that are quick to import
"""
