"""The parts behind list_files and search.

`browse` visits a folder's files, less what `gitignore` rules out. `listing` sums them up. `searching` gathers the lines
that `matching` finds in them, sooner if `ripgrep` can say which files to open. Every pattern runs on `linear_regex`.
"""
