"""The ways to confine a command, each a `Backend`.

They are `bubblewrap`, `landlock` (with `broker` where it has no namespaces), `seatbelt` (with `mac_programs`) and
`unconfined`. `launch`, `seccomp` and `throwaway` are parts that they share. On Linux, a `listener` answers what
the filter passes up, and `read_calls` serves twins, and `write_calls` puts those that change files in the write log.
"""
