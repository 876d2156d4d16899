"""Talks to the model.

`client` has the one retry loop, over the `provider` protocol that each of the `providers` implements. `names` resolves
and checks what the user typed, `catalog` and `price_table` know windows and prices, `images` shrinks what is sent,
`cache_sharing` keeps parallel requests from each writing the same prefix, and `recording`
is the file that a replay plays.
"""
