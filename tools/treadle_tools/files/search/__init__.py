"""The parts behind list_files and search.

`browse` visits a folder's files, less what git ignores. `listing` sums them up. `searching` finds lines in them.
"""
