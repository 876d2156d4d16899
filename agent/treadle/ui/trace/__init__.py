"""Turns events into lines. Start at `narrator`, which draws with `markdown/`, `call_view` and `closing`.

`printer` writes those lines to a stream, for --task and `treadle show`.
"""
