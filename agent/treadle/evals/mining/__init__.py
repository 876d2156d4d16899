"""`treadle mine`: turns a repository's fix commits into tasks, with no model.

commits     lists the history, rules out what can't be a fix, and writes a fix as a task
miner       runs the check before and after each of the rest: start here
ledger      remembers each verdict, to resume from
"""
