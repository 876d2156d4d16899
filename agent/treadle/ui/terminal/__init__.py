"""What a person sees and types.

Events go in and drawn lines come out. Start with `narrator`, then `repl`.

    Front ends    repl      the REPL, with its `status` line, `completion` and `slash/` commands
                  trace     the same lines on a stream, for --task and `treadle show`
                  approval  the question about a proposal, for both
    Events        narrator  turns each into lines, with `reply/`, `calls`, `diffs` and `closing`
    Keys          screen/   the input, questions, and the live area under the scrollback
    Text          plain     makes outside text harmless; all of it passes through here before it is drawn
                  look      styles and widths
                  figures   numbers as people read them
"""
