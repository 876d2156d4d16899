"""Saves the workspace around each step, and takes turns back. Start at `checkpoints`; all the rest blocks.

`recorder` drives the saving, before and after each step:
    tree, watch    which folders may have changed; `rebuildable` names those not worth saving
    snapshot       compares them with the `store`, which `prune` keeps small
    changes        logs each difference, under the turn that `claims` it
    effect         puts a step's changes into words

It also keeps commands from changing what git or Treadle would run:
    layout         those paths, found with `git_dirs`
    rules          makes them read-only to the next command
    git_guard      finds what got through all the same

`undo` reads the log back:
    planner        works out a `plan` that spares the user's own edits
    restore        writes it to disk
    notices        tells the model

Throughout, a path is a string from `keys`, and what it holds is a `state`.
"""
