"""The parts behind `Checkpoints`. All of it blocks, so `Checkpoints` runs it off the loop.

`recorder` drives the saving, before and after each step:
    tree, watch    which folders may have changed; `rebuildable` names those not worth saving
    snapshot       compares them with the `store`, which `prune` keeps small
    log            gets each difference, under the turn that `claims` it
    effect         puts a step's changes into words

It also keeps commands from leaving orders behind:
    layout         the paths that git or Treadle obeys, found with `git_dirs` and `git_config`
    rules          makes them read-only to the next command
    git_guard      finds what got through all the same
    untracked      keeps a secret file secret after a command has staged it

`history` reads the log back:
    planner        works out a `plan` that spares the user's own edits
    restore        writes it to disk
    notices        tells the model

Throughout, a path is a string from `keys`, and what it holds is a `state`.
"""
