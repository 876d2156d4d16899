"""The slash commands. One table feeds dispatch, help and completion."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal, get_args

from treadle.config.modes import Mode
from treadle.core.command_line import split_command
from treadle.core.gate import GRANTABLE
from treadle.errors import UsageError
from treadle.ui.slash import changes, drafts, grants, options, reports, sessions
from treadle.ui.slash.console import Console
from treadle.ui.text.escaping import one_line
from treadle.ui.text.style import fit


@dataclass(frozen=True)
class Command:
    name: str
    arguments: str
    summary: str
    run: Callable[[Console, str], Awaitable[None]]
    at_once: Literal["always", "when ready", "never"] = "never"  # whether it runs during a turn
    choices: tuple[str, ...] = ()


async def _help(console: Console, _: str) -> None:
    commands = {f"/{command.name} {command.arguments}".strip(): command.summary for command in _offered(console)}
    prompts = {f"/{name}": fit(words, 200) for name, words in _prompt_summaries(console).items()}
    for table in filter(None, (commands | prompts, console.keys)):
        console.tell(*reports.two_columns(table, console.style))


async def _exit(console: Console, _: str) -> None:
    console.quit()


COMMANDS = (
    Command("help", "", "commands and keys", _help, "always"),
    Command("mode", "[MODE]", "what may happen without asking", options.mode, "when ready", get_args(Mode)),
    Command("model", "[NAME]", "change the model", options.model),
    Command("effort", "[LEVEL]", "how hard the model thinks", options.effort, choices=tuple(options.EFFORTS)),
    Command("allow", "[KIND VALUE]", "list the grants, or add one", grants.allow, "when ready", GRANTABLE),
    Command("grants", "", "keep a grant for this project, or take one back", grants.manage, "when ready"),
    Command("diff", "[all|ID]", "what the last turn, the session or a draft changed", changes.diff, choices=("all",)),
    Command("undo", "[PATH…] [--patch]", "put back what the last turn changed", changes.undo),
    Command("redo", "", "take back an undo", changes.redo),
    Command("rewind", "[TURN]", "go back in the conversation, the files or both", changes.rewind),
    Command("drafts", "", "work that is kept for review", drafts.list_drafts),
    Command("apply", "ID [PATH…]", "merge a draft into the workspace; --patch picks hunks", drafts.apply),
    Command("drop", "ID", "delete a draft", drafts.drop),
    Command("output", "[[TURN.]STEP]", "a step's calls and output in full", reports.output, "when ready"),
    Command("cost", "", "tokens and cost so far", reports.cost, "when ready"),
    Command("context", "", "what fills the context window, and which set-up is loaded", reports.context, "when ready"),
    Command("jobs", "[stop ID]", "background commands", reports.jobs, "when ready", ("stop",)),
    Command("compact", "[FOCUS]", "summarise the conversation to free the window", sessions.compact),
    Command("memory", "[edit|delete ID]", "the workspace's notes", sessions.memory, choices=("edit", "delete")),
    Command("resume", "[ID]", "go on with an earlier session", sessions.resume),
    Command("fork", "[NAME]", "go on in a copy of this conversation", sessions.fork),
    Command("name", "[NAME]", "name this session, for the list and for --resume", sessions.name, "when ready"),
    Command("clear", "", "start a new session", sessions.clear),
    Command("save-task", "NAME", "save this session as a regression task", sessions.save_task),
    Command("exit", "", "quit", _exit, "always"),
)
_BY_NAME = {command.name: command for command in COMMANDS}


def name_in(text: str) -> str:
    """Empty unless the text is a command."""
    return split_command(text)[0]


def find(text: str) -> Command | None:
    name = name_in(text)
    return _BY_NAME.get("exit" if name == "quit" else name)


def summaries(console: Console) -> dict[str, str]:
    return {command.name: command.summary for command in _offered(console)} | _prompt_summaries(console)


async def dispatch(console: Console, text: str) -> None:
    name, arguments = split_command(text)
    if (command := find(text)) and command.name not in console.omitted:
        if arguments and not command.arguments:
            raise UsageError(f"/{name} takes no arguments.")
        await command.run(console, arguments)
    elif name in console.prompt_commands() or name.startswith("mcp__"):  # a server may still be starting
        await console.run_turn(text)
    else:
        from difflib import get_close_matches

        near = "".join(f" Did you mean /{match}?" for match in get_close_matches(name, summaries(console), n=1))
        raise UsageError(f"There is no /{name}.{near or ' /help lists the commands.'}")


def _offered(console: Console) -> list[Command]:
    return [command for command in COMMANDS if command.name not in console.omitted]


def _prompt_summaries(console: Console) -> dict[str, str]:
    prompts = console.prompt_commands()
    return {
        one_line(name): one_line(f"{prompt.hint} {prompt.summary}".strip())
        for name, prompt in prompts.items()
        if name not in _BY_NAME
    }
