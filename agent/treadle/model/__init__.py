"""Talks to the model.

`client` has the one retry loop, over the `provider` protocol that each of the `providers` implements. `names` resolves
and checks what the user typed, `catalog` and `price_table` know windows and prices, `images` shrinks what is sent,
`cache` marks and shares Claude's cache, and `recording` is the file that a replay plays.
"""
