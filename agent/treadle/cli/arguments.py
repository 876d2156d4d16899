"""The command line's grammar. The options for settings come from their table."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any, Literal, NoReturn, get_args, get_origin

from treadle.config.layers import GRANTS, LISTS, OPTIONS, SWITCHES, checked, flag_name, load, split_list
from treadle.config.settings import LATEST, Settings
from treadle.errors import UsageError
from treadle.setup.places import Trusts

# Each subcommand's "module:function", which is given a parser and the arguments, and its summary.
COMMANDS = {
    "demo": ("demo:main", "watch a scripted story run with real tools; needs no key"),
    "diff": ("undo:diff", "show what the last turn changed in this workspace"),
    "undo": ("undo:undo", "put back what the last turn changed"),
    "redo": ("undo:redo", "make again the changes that undo put back"),
    "recover": ("undo:recover", "get back files that an undo overwrote in the last 30 days"),
    "drafts": ("drafts:list_drafts", "list this workspace's drafts; `treadle diff ID` shows one"),
    "apply": ("drafts:apply", "merge a draft into the workspace"),
    "drop": ("drafts:drop", "delete a draft"),
    "sessions": ("sessions:list_sessions", "list this workspace's sessions"),
    "show": ("sessions:show", "print a session's trace, or write it as a web page"),
    "eval": ("evaluate:main", "run regression tasks"),
    "acp": ("acp:main", "serve an editor over the Agent Client Protocol"),
    "mine": ("mine:main", "make regression tasks from this repository's fixes"),
    "trust": ("trust:main", "trust the config, hooks and MCP servers that apply here, as they are now"),
    "login": ("login:login", "sign in to an MCP server"),
    "logout": ("login:logout", "sign out of an MCP server"),
    "doctor": ("doctor:main", "check the credentials and the sandbox, and list the set-up"),
}

BARE = object()  # the value of an option that was given without one
_FORMATTER = partial(argparse.RawDescriptionHelpFormatter, max_help_position=30)


class Parser(argparse.ArgumentParser):
    """An argument parser that raises UsageError, and can add the options for settings."""

    def __init__(self, prog: str, description: str, epilog: str | None = None) -> None:
        super().__init__(
            prog,
            usage="%(prog)s [OPTIONS] [TEXT]" if epilog else None,
            description=description,
            epilog=epilog,
            allow_abbrev=False,
            formatter_class=partial(_FORMATTER, width=80),  # until help is shown: asking for the width is slow
        )

    def format_usage(self, *args: Any, **kwargs: Any) -> str:
        self.formatter_class = _FORMATTER
        return super().format_usage(*args, **kwargs)

    def format_help(self, *args: Any, **kwargs: Any) -> str:
        self.formatter_class = _FORMATTER
        return super().format_help(*args, **kwargs)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")

    def add_workspace(self) -> None:
        where = "work in exactly this folder (default: the repository that you are in)"
        self.add_argument("-C", "--workspace", type=Path, metavar="DIR", help=where)

    def add_settings(self, *names: str) -> None:
        """A setting that isn't given stays out of the result, so that it hides no lower layer."""
        groups: dict[str, Any] = {}
        for name in names or OPTIONS:
            option = OPTIONS[name]
            title, metavar, help = (option.metadata[key] for key in ("group", "metavar", "help"))
            group = groups[title] = groups.get(title) or self.add_argument_group(title)
            if name in SWITCHES:
                action = argparse.BooleanOptionalAction
                group.add_argument(f"--{flag_name(name)}", action=action, default=argparse.SUPPRESS, help=help)
                continue
            default = f" (default: {option.default})" if option.default else ""
            group.add_argument(
                f"--{flag_name(name)}",
                default=argparse.SUPPRESS,
                action="append" if name in GRANTS else "extend" if name in LISTS else "store",
                metavar=metavar,
                help=help + default + ("; repeatable" if name in GRANTS else ""),
                **({"type": split_list} if name in LISTS else _reading(option.type)),
            )


def main_parser(*, commands_too: bool = True) -> Parser:
    """The words that are no options are a subcommand with its arguments, or else the `text` of a message."""
    commands = "\n".join(f"  treadle {name:<10}{help}" for name, (_, help) in COMMANDS.items())
    about = (
        "A coding agent that you can leave alone. With no --task, it opens the REPL, with TEXT as the first message."
    )
    parser = Parser("treadle", about, f"commands:\n{commands}")
    parser.add_argument("--version", action="store_true", help="print the version")
    one_turn = 'run one turn and exit; piped text is appended, and "-" reads the task itself from stdin'
    parser.add_argument("-p", "--task", nargs="?", const=BARE, metavar="TEXT", help=one_turn)
    parser.add_workspace()
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument(
        "-c", "--continue", dest="resume", action="store_const", const=LATEST, help="resume the last session"
    )
    earlier.add_argument("--resume", nargs="?", const=BARE, metavar="ID", help="resume this session, or pick one")
    parser.add_settings()
    if commands_too:
        parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    else:
        parser.add_argument("text", nargs="*", help=argparse.SUPPRESS)
    return parser


def settings_from(given: argparse.Namespace, trusts: Trusts | None, start: Path = Path()) -> Settings:
    flags = {name: value for name, value in vars(given).items() if name in OPTIONS or name == "resume"}
    flags |= {name: tuple(flags[name]) for name in LISTS if name in flags}
    return load(given.workspace, checked(flags), trusts, start)


def _reading(kind: Any) -> dict[str, Any]:
    """How argparse reads one value of a setting's type."""
    if get_origin(kind) is Literal:
        return {"choices": get_args(kind)}
    return _reading(get_args(kind)[0]) if get_args(kind) else {"type": kind}
