"""The ways to confine a command, each a `Backend`: `landlock`, `bubblewrap`, `seatbelt` and `unconfined`.

- On Linux, a `listener` answers the calls that the `seccomp` filter passes up: `write_calls` logs those that change
  files, and `read_calls` serves twins.
- Landlock without namespaces also needs the `broker`, for the network, and `shared_tmp`.
- Seatbelt also needs `mac_programs`.
"""
