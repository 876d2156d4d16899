"""Regression tasks: `treadle eval`, the pytest plug-in and `/save-task`. The manual is docs/eval.md.

A *task* is a folder, a *job* is the order to try it once, a *trial* is how that went, and a *suite* is a run's jobs.

    Before a run    task        finds and reads the folders
                    plan        makes jobs of them
    One trial       trial       the workspace, the agent's turn and the verdict: start here
                    script      runs the grader, the reference and the set-up, each in its own sandbox
                    hiding      what the agent must not see
                    portable    stands a placeholder in for the workspace's path
                    divergence  where a replay first differs from its recording
    Many trials     suite       runs them within a budget
                    journal     keeps them on disk, to resume from
                    cluster     sends them to Dask workers
    Results         results     the figures, by way of `statistics`, and the `remarks` that go with them
                    report, junit and page show them in the terminal, to CI and in a browser
    With pytest     plugin      adds the option that loads `collection`
    /save-task      save        writes the folder: `retell` makes its recording, and `graders` its scripts
"""
