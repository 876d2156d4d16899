"""`/init`: has the model draft the project's AGENTS.md, and propose a `verify` command."""

from collections.abc import Mapping

from treadle.core.command_line import split_command
from treadle.core.hooks import Hook, PromptCommand, TurnState

PROMPT = """\
Set this project up for coding agents.

1. Learn how it is built, tested and linted, from its README, manifests and CI files. Run the commands that you find, \
to see that they work.
2. Write AGENTS.md at its root, in under 60 lines: those commands, how to run one test, the layout in brief, and the \
conventions and traps that the code doesn't show. Leave out general advice. If there is an AGENTS.md or a CLAUDE.md \
already, improve that one, and keep what its authors wrote.
3. Propose the one command that shows a change to be sound. It must end by itself, and pass now. Set it as \
`verify = "COMMAND"` in .treadle/config.toml, keeping whatever else is there. The user is asked before that file \
changes; if nobody can be asked, only name the command. It counts from their next session."""


class Init(Hook):
    """Offers the `/init` command."""

    def commands(self) -> Mapping[str, PromptCommand]:
        summary = "draft AGENTS.md, and propose a verify command"
        return {"init": PromptCommand(summary)}

    async def before_turn(self, turn: TurnState) -> None:
        name, arguments = split_command(turn.prompt)
        if name == "init":
            turn.prompt = f"{PROMPT}\n\n{arguments}".rstrip()
