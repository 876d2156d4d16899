"""Regression tasks: `treadle eval` and `mine`, the pytest plug-in and `/save-task`. The manual is docs/eval.md.

A *task* is a folder, a *trial* is one try at it, a *spec* is a trial's settings, and a *suite* is a run's trials.

    Before a run    task        finds and reads the folders
                    specs       works out each trial's settings
    One trial       trial       the workspace, the agent's turn and the verdict: start here
                    stage       lays out the files, from a `checkout` by way of `git`, with their `dependencies`
                    script      runs the grader, the reference and the set-up, each in its own sandbox
                    hiding      what the agent must not see
                    portable    replaces the workspace's path with a placeholder
                    divergence  where a replay first differs from its recording
    Many trials     suite       runs them within a budget
                    journal     keeps them on disk, to resume from
                    cluster     sends them to Dask workers
    Results         results     the figures and their statistics, and the `remarks` that go with them
                    ladders     what `--compare` makes of them
    With pytest     plugin      adds the option that loads `collection`
    treadle mine    mining/     writes tasks from a repository's fixes
    /save-task      save/       writes a task from a session
"""
