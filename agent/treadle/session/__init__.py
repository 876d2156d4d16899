"""A conversation, in memory and on disk.

A `session` keeps its `transcript` (what the model sees) in step with its `log` (the events). `compaction` and `repair`
rewrite a transcript, `timeline` groups events into turns and steps for a reader, and `index` finds stored sessions.
"""
