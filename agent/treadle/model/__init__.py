"""Talks to the model.

`client` has the one retry loop, over the `provider` protocol that each of the `providers` implements. `catalog` knows
windows and prices, and `recording` is the file that a replay plays.
"""
