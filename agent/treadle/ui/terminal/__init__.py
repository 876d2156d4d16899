"""The interactive front end. Start at `repl`.

It has a `status` line, `completion` and `own_command` (for "!"), asks through `approval`, and reads keys
with `widgets/`.
"""
