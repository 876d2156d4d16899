"""The interactive front end. Start at `repl`.

It has a `status` line and `completion`, asks through `approval`, and reads keys with `widgets/`.
"""
