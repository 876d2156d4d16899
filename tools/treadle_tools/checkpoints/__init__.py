"""Saves the workspace around each step, and takes turns back. Start at `checkpoints`; all the rest blocks.

`recorder` drives the saving, before and after each step:
    tree, watch    which folders may have changed; `rebuildable` names those not worth saving
    snapshot       compares them with the `store`, which `prune` keeps small and `peek` reads from outside
    changes        logs each difference, under the turn (a `turn_ref`) that `claims` it
    effect         puts a step's changes into words

On Linux, the kernel says who wrote:
    monitor        sees each write of the running `commands` first
    saver          saves what is about to change and no snapshot holds
    journal        keeps those paths until they are recorded

Commands are kept from changing what git or an agent would run:
    layout         those paths, found with `git_dirs` and `agent_files`
    rules          makes them read-only to the next command
    git_writes     lets git save harmless settings all the same
    git_guard      finds what got through, and `provenance` says whether a hook is a teammate's

`undo` reads the log back:
    planner        works out a `plan` that spares the user's work, from `units`; `git_planner` does so for git
    diffs, hunks   show it, and split it up
    restore        writes it to disk, and `recovery` keeps what that overwrites
    notices        tells the model

Throughout, a path is a string from `keys`, and what it holds is a `state`.
"""
