"""What a person sees and types. Events go in, and drawn lines or pages come out.

terminal/    the REPL, and the approval question that --task shares with it
acp/         the front end for editors
slash/       the slash commands, for any front end that is a `Console`
undo         previews, confirms and applies an undo, for a slash command and a subcommand alike
drafts       the same for drafts
dialog       what those two need of a front end
reports/     a regression suite's results
html/        web pages
trace/       turns events into lines
text/        escaping, styles, numbers and call titles, shared by all of these
"""
