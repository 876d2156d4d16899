"""`--race` and `--escalate`: several tries at one turn, of which the first to pass the check is kept.

hook      takes the turn over, and goes up the rungs
attempt   one try: an agent with the conversation so far, and a model of its own
arenas    where tries run, each from a clean tree: in private copies, or one after another in place
"""
