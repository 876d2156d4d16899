"""The model's words, drawn as they arrive.

`lines` cuts them into lines, and is all that a plain log needs. `blocks` finds the blocks, `prose` draws the text
inside them and `highlight` colours code. Those three are slow to import.
"""
