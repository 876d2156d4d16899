"""`treadle mine`: turns a repository's fix commits into tasks, with no model.

commits     lists the history, and rules out what can't be a fix
miner       runs the check before and after each of the rest: start here
fix         writes a task's folder, and its instruction
ledger      remembers each verdict, to resume from
"""
