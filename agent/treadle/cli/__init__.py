"""The command. `launch` is its entry point, `main` picks what runs, and `arguments` is the grammar.
`lazy_sdk` is how it imports an SDK. `stdin` reads what is piped in, `asking` puts a subcommand's questions,
and `demo_story` is what `demo` plays.

Each other module is `--task` or a few related subcommands, and is imported only if it runs.
"""
