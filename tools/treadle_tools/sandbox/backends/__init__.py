"""The ways to confine a command, each a `Backend`.

They are `bubblewrap`, `landlock` (with `broker` where it has no namespaces), `seatbelt` and `unconfined`.
`launch`, `seccomp` and `throwaway` are parts that they share.
"""
