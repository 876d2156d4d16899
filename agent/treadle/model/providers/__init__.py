"""One `Provider` for each wire protocol. `registry` picks one by the settings; `replay` plays a recording.

`anthropic` and `openai` only build requests and read events. They share the rest: `sdk` connects and sends, `reader`
makes a whole reply, `failures` sorts errors, and `optional` learns what a server refuses.
"""
