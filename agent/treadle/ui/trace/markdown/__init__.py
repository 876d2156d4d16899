"""The model's words, drawn as they arrive.

`lines` cuts them into lines, and is all that a plain log needs. `blocks` finds the blocks, and `prose` draws the text
inside them. Those two are slow to import.
"""
