"""Runs commands under one policy, which each back end hands to the kernel in its own way.

Start at `shell`, which is all that most callers need. The rest follows a command's life:

- What it may reach: `policy` gives each path a level, from the workspace's `protected` paths and the toolchains and
  credentials that `home` finds by the table in `toolchains`. `mounts` spells that out for a mount namespace.
  `environment` makes its variables, and `private_home` its `~`, with `git_settings` and `overlays` of the caches.
- What holds it to that: a `backend`, which `tiers` picks from the `backends`. Most `launch` commands through
  the small `launcher` process.
- Its way out: `network`.
- Running it: a `process` is a shell that waits in its sandbox for a `script`. `spares` keeps some ready, and `jobs`
  follows those that stay. `writes` logs the paths that it tries to change.
  `capture` bounds the output, and `denials` explains a failure that was the sandbox's doing,
  with the help of what the project needs from `outside`.

`tripwire` is for the user's own programs, which run with no sandbox. It keeps them off the agent's files.
"""
