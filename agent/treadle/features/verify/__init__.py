"""`--verify`: the user's check, run so that the agent's work is judged and the judge is left as it was.

hook          decides whether a turn may end
check         runs the command in a fresh sandbox, and again with the user's own tests
check_files   says which files are tests, or define what the command does
installed     says which changes to installed packages are the agent's own edits
"""
